package openfile

import (
	"context"
	"sync"
	"time"
)

// commitProgress tells those who wait for a writer of its commits and its failure. inode.mu guards it.
type commitProgress struct {
	lastCommit time.Time     // or when the writer started
	err        error         // why the writer failed, or nil
	firstLost  uint64        // the first batch that it did not commit, if it failed
	changed    chan struct{} // made by a waiter, and closed by the next commit or failure
}

func (p *commitProgress) noteCommit() {
	p.lastCommit = time.Now()
	p.wakeWaiters()
}

func (p *commitProgress) noteFailure(err error, firstLost uint64) {
	p.err, p.firstLost = err, firstLost
	p.wakeWaiters()
}

// failureOf returns why a batch was lost, or nil if it was not.
func (p *commitProgress) failureOf(batch uint64) error {
	if batch >= p.firstLost {
		return p.err
	}
	return nil
}

func (p *commitProgress) wakeWaiters() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// wait waits for the next commit or failure. Like sync.Cond, it unlocks mu meanwhile.
func (p *commitProgress) wait(ctx context.Context, mu *sync.Mutex) error {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
