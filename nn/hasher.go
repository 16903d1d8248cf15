package nn

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"sync"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
)

// hash returns a SHA-256 of the whole state. It fails only if ctx ends.
func (i image) hash(ctx context.Context) ([]byte, error) {
	sum := sha256.New()
	w := interruptible{ctx, sum}
	if err := i.state.WriteCanonical(w); err != nil {
		return nil, err
	}
	if i.upgrade != nil {
		sum.Write(binary.BigEndian.AppendUint64(upgradeMagic[:], uint64(i.upgrade.started)))
		if err := i.upgrade.before.WriteCanonical(w); err != nil {
			return nil, err
		}
	}
	return sum.Sum(nil), nil
}

// interruptible is a writer that fails once its context has ended.
type interruptible struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptible) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(data)
}

// hasher hashes copies of this namenode's state in the background. Only the newest
// copy that it was given counts.
type hasher struct {
	wake wake.Signal

	mu         sync.Mutex
	job        *hashJob // nil unless one is waiting or running
	known      hashed
	imageIndex uint64 // as in rpc.NamenodeReport
}

type hashJob struct {
	index uint64
	state image
}

// hashed is what a hasher has done. It is the zero value before the first hash.
type hashed struct {
	*rpc.StateHash
	finished time.Time
	took     time.Duration
}

// start asks for the hash of the state after an entry.
func (h *hasher) start(index uint64, state image) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.job = &hashJob{index, state}
	h.wake.Raise()
}

// replaced says that the state is now a leader's image, up to an entry.
func (h *hasher) replaced(index uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.job, h.known, h.imageIndex = nil, hashed{}, index
}

// describe adds the state's hash and its origin to a report.
func (h *hasher) describe(report *rpc.NamenodeReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	report.State, report.ImageIndex = h.known.StateHash, h.imageIndex
}

// latest returns the newest hash, and whether a newer one is on its way.
func (h *hasher) latest() (known hashed, busy bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.known, h.job != nil
}

func (h *hasher) run(ctx context.Context) {
	for {
		select {
		case <-h.wake:
			h.work(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (h *hasher) work(ctx context.Context) {
	h.mu.Lock()
	job := h.job
	h.mu.Unlock()
	if job == nil {
		return
	}
	began := time.Now()
	sum, err := job.state.hash(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && h.job == job {
		h.job, h.known = nil, hashed{&rpc.StateHash{Index: job.index, Hash: sum}, time.Now(), time.Since(began)}
	}
}
