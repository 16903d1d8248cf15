package hdfs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"dfs/client"
	"dfs/internal/retry"
	"dfs/internal/wake"
	"dfs/rpc"
)

const (
	reportInterval = 500 * time.Millisecond
	// maxReported bounds one report. The work of further programs shows only in the gateway's own line.
	maxReported = 256
)

// programs counts what each program does, and tells the namenode, for dfs top. Its methods may be called concurrently.
type programs struct {
	counted wake.Signal

	mu         sync.Mutex
	unreported map[uint64]*rpc.ReportPrograms_Program
}

func newPrograms() *programs {
	return &programs{counted: wake.New(), unreported: map[uint64]*rpc.ReportPrograms_Program{}}
}

func (p *programs) count(user *account, program uint64, add func(*rpc.ReportPrograms_Program)) {
	id := program + uint64(user.Uid) // one program may act for several users
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := p.unreported[id]
	if counts == nil {
		if len(p.unreported) >= maxReported {
			return
		}
		counts = &rpc.ReportPrograms_Program{Id: id, Name: fmt.Sprintf("hdfs client %08x", uint32(program)), User: user.Name}
		p.unreported[id] = counts
		p.counted.Raise()
	}
	add(counts)
}

func (p *programs) countCall(user *account, program uint64, changes bool) {
	p.count(user, program, func(counts *rpc.ReportPrograms_Program) {
		if changes {
			counts.Changes++
		} else {
			counts.Queries++
		}
	})
}

func (p *programs) countBytes(user *account, program uint64, read, written int) {
	p.count(user, program, func(counts *rpc.ReportPrograms_Program) {
		counts.ReadBytes += uint64(read)
		counts.WrittenBytes += uint64(written)
	})
}

// report sends the counts until ctx ends. It sleeps while there are none.
func (p *programs) report(ctx context.Context, dfs *client.Client) {
	for {
		select {
		case <-p.counted:
		case <-ctx.Done():
		}
		if retry.Sleep(ctx, reportInterval) != nil {
			return
		}
		p.mu.Lock()
		report := &rpc.ReportPrograms{Programs: slices.Collect(maps.Values(p.unreported))}
		clear(p.unreported)
		p.mu.Unlock()
		_, _ = dfs.Do(ctx, &rpc.Request{Op: &rpc.Request_ReportPrograms{ReportPrograms: report}}) // nothing depends on it
	}
}
