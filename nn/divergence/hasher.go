package divergence

import (
	"context"
	"sync"
	"time"

	"dfs/internal/wake"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// Hasher hashes copies of this namenode's state in the background. Only the newest
// copy that it was given counts.
type Hasher struct {
	wake wake.Signal

	mu         sync.Mutex // guards the rest
	job        *hashJob   // nil unless one is waiting or running
	known      hashResult
	imageIndex uint64 // as in rpc.NamenodeReport
}

type hashJob struct {
	index uint64
	state replicated.Image
}

// hashResult is a Hasher's newest hash. It is the zero value before the first hash.
type hashResult struct {
	*rpc.StateHash
	finished time.Time
	took     time.Duration
}

// NewHasher returns a hasher that does nothing until Run is called.
func NewHasher() *Hasher { return &Hasher{wake: wake.New()} }

// Start asks for the hash of the state after an entry.
func (h *Hasher) Start(index uint64, state replicated.Image) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.job = &hashJob{index, state}
	h.wake.Raise()
}

// Replaced says that the state is now a leader's image, up to an entry.
func (h *Hasher) Replaced(index uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.job, h.known, h.imageIndex = nil, hashResult{}, index
}

// Describe adds the state's hash and its origin to a report.
func (h *Hasher) Describe(report *rpc.NamenodeReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	report.State, report.ImageIndex = h.known.StateHash, h.imageIndex
}

// latest returns the newest hash, and whether a newer one is on its way.
func (h *Hasher) latest() (known hashResult, busy bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.known, h.job != nil
}

// Run hashes until ctx ends.
func (h *Hasher) Run(ctx context.Context) {
	for {
		select {
		case <-h.wake:
			h.work(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (h *Hasher) work(ctx context.Context) {
	h.mu.Lock()
	job := h.job
	h.mu.Unlock()
	if job == nil {
		return
	}
	began := time.Now()
	sum, err := job.state.Hash(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && h.job == job {
		h.job, h.known = nil, hashResult{&rpc.StateHash{Index: job.index, Hash: sum}, time.Now(), time.Since(began)}
	}
}
