package eager

import (
	"sync/atomic"
	"time"
)

// takeoverInterval is how long a post may be left, or at worst twice that.
const takeoverInterval = 3 * time.Millisecond

// Takeover lets a goroutine leave its post to do a piece of work itself, which is
// quicker than waking another, without leaving the post empty if the work drags on.
type Takeover struct {
	// Due receives when somebody must take over the post.
	Due chan struct{}

	absences atomic.Uint64 // how many there have been
	absence  atomic.Uint64 // the one under way, or 0
	seen     atomic.Uint64 // absences at the last look
	looking  atomic.Bool
	timer    *time.Timer
}

// NewTakeover returns a takeover, which does nothing while the post is never left.
func NewTakeover() *Takeover {
	r := &Takeover{Due: make(chan struct{}, 1)}
	r.timer = time.AfterFunc(time.Hour, r.look)
	r.timer.Stop()
	return r
}

// During runs work away from the post, and says whether the post is still the caller's.
// Where several take turns at a post, it watches for the last to have left.
func (r *Takeover) During(work func()) (kept bool) {
	absence := r.absences.Add(1)
	r.absence.Store(absence)
	r.keepLooking()
	work()
	return r.absence.CompareAndSwap(absence, 0)
}

// keepLooking sets the timer once an interval, and not for each absence: that can wake a thread.
func (r *Takeover) keepLooking() {
	if !r.looking.Swap(true) {
		r.timer.Reset(takeoverInterval)
	}
}

func (r *Takeover) look() {
	r.looking.Store(false)
	switch latest := r.absences.Load(); {
	case r.seen.Swap(latest) != latest:
		r.keepLooking()
	case r.absence.Swap(0) != 0: // of two that began at once, it may hold the earlier
		select {
		case r.Due <- struct{}{}:
		default:
		}
	}
}
