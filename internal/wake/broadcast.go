package wake

import "sync"

// Broadcast wakes every goroutine that waits for something to change. A waiter misses no
// change if it calls Next before it looks at that thing. The zero value is ready for use.
type Broadcast struct {
	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// Next returns a channel that the next Raise closes.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

// Raise never waits.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
