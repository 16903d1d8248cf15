package datanodes

import (
	"context"
	"sync"
	"time"

	"dfs/client/internal/memory"
	"dfs/rpc"
)

// upgradeTime is how long a datanode that has refused a new kind of request is sent none.
const upgradeTime = 10 * time.Minute

// oldNodes remembers the datanodes that lack READ_RANGES, SUM_RANGES and WRITE_BATCH, which came in one version.
type oldNodes struct {
	mu      sync.Mutex
	refused map[string]time.Time
}

func (o *oldNodes) add(node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.refused == nil || len(o.refused) >= maxSuspects {
		o.refused = map[string]time.Time{}
	}
	o.refused[node] = time.Now()
}

func (o *oldNodes) has(node string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	when, ok := o.refused[node]
	return ok && time.Since(when) < upgradeTime
}

// RangeHolder returns the best node to ask for a block with ReadRanges. It returns nil
// if no node that knows that request, and has not failed lately, holds a whole replica.
func (s *Set) RangeHolder(block uint64, location *rpc.Location) *rpc.Datanode {
	for _, holder := range location.GetHolders() {
		name := holder.Node.GetName()
		if holder.Shard == 0 && !holder.Stale && s.failedAt(name, block).IsZero() && !s.old.has(name) {
			return holder.Node
		}
	}
	return nil
}

// ReadRanges asks one node for ranges of at most memory.MaxBuffer bytes each, in one request. It passes
// those that it gets to receive, verified and in order. The data lasts until receive returns. It tries
// nothing again, but remembers and reports failures as Read does.
func (s *Set) ReadRanges(ctx context.Context, node *rpc.Datanode, ranges []*rpc.BlockRange, receive func(i int, data []byte)) {
	var longest uint64
	for _, r := range ranges {
		longest = max(longest, r.Length)
	}
	// The budget does not count this buffer, so that no writer ever waits for a slow node's answer.
	buffer := memory.Unlimited(int(longest))
	defer buffer.Free()
	request := &rpc.BlockRequest{Ranges: ranges, Reader: s.reader}
	s.meter.Requests.Add(1)
	err := s.pool.ReadRanges(ctx, node, request, buffer.Bytes, 2*s.timeout.current(), func(i int, data []byte, err error) {
		if err != nil {
			s.noteFailure(node.GetName(), ranges[i].Block, 0, err)
			return
		}
		s.meter.Read.Add(uint64(len(data)))
		receive(i, data)
	})
	s.noteRangesFailure(ctx, node, err)
}

// noteRangesFailure remembers why a whole request failed, if it did.
func (s *Set) noteRangesFailure(ctx context.Context, node *rpc.Datanode, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
	case rpc.CodeOf(err) == rpc.Code_UNSUPPORTED:
		s.old.add(node.GetName())
	default:
		s.addSuspect(suspect{node: node.GetName()})
	}
}
