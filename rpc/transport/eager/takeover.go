package eager

import (
	"sync/atomic"
	"time"
)

// takeoverInterval is how long the work may take before a takeover, or at worst twice that.
const takeoverInterval = 3 * time.Millisecond

// Takeover is for a goroutine that reads requests, and serves them itself because that is
// quicker than waking another. If a request takes long, Due says that another goroutine
// must take over the reading.
type Takeover struct {
	// Due receives when a new reader is needed.
	Due chan struct{}

	started  atomic.Uint64 // how many pieces of work have begun
	running  atomic.Uint64 // the number of the one under way, or 0
	seen     atomic.Uint64 // started, at the last check
	checking atomic.Bool   // the timer is set
	timer    *time.Timer
}

// NewTakeover returns a Takeover, which costs nothing while there is no work.
func NewTakeover() *Takeover {
	t := &Takeover{Due: make(chan struct{}, 1)}
	t.timer = time.AfterFunc(time.Hour, t.check)
	t.timer.Stop()
	return t
}

// During runs work, and says whether the caller is still the reader. If several
// goroutines call it at once, it watches the last of them.
func (t *Takeover) During(work func()) (kept bool) {
	number := t.started.Add(1)
	t.running.Store(number)
	t.keepChecking()
	work()
	return t.running.CompareAndSwap(number, 0)
}

// keepChecking sets the timer once an interval. Setting it for each piece of work could wake a thread each time.
func (t *Takeover) keepChecking() {
	if !t.checking.Swap(true) {
		t.timer.Reset(takeoverInterval)
	}
}

func (t *Takeover) check() {
	t.checking.Store(false)
	switch latest := t.started.Load(); {
	case t.seen.Swap(latest) != latest:
		t.keepChecking()
	case t.running.Swap(0) != 0: // of two that began at once, it may hold the earlier number
		select {
		case t.Due <- struct{}{}:
		default:
		}
	}
}
