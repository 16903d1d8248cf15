package eager

import (
	"sync/atomic"
	"time"
)

// Poller learns how long the waits at one place are. It begins by expecting short ones.
type Poller struct {
	// Moment is how long to poll: ForReply, ForRequest, or 0 for not at all.
	Moment time.Duration

	// How many waits in a row have outlasted polling, and lingering.
	long, longer atomic.Int32
}

const longWaits = 3

func (h *Poller) polls() bool { return h.Moment > 0 && h.long.Load() < longWaits }

// Lingers says whether the next wait is worth more than a sleep.
func (h *Poller) Lingers() bool { return h.longer.Load() < longWaits }

// Poll calls ready until it says yes, for a moment if that has been enough of late,
// and returns its last word. A goroutine that the caller has just woken may be left
// waiting behind it.
func (h *Poller) Poll(ready func() bool) bool {
	if !h.polls() {
		return ready()
	}
	return poll(h.Moment, ready)
}

// Learn notes a wait that has just ended, however it was spent.
func (h *Poller) Learn(began time.Time) {
	took := time.Since(began)
	count(&h.long, took > h.Moment)
	count(&h.longer, took > lingering)
}

func count(run *atomic.Int32, goesOn bool) {
	if !goesOn {
		run.Store(0)
	} else if run.Load() < longWaits {
		run.Add(1)
	}
}
