package eager

import (
	"sync/atomic"
	"time"
)

// Poller polls at one place in the code, and learns how long the waits there are. It
// begins by expecting short ones.
type Poller struct {
	// Moment is how long to poll: ForReply, ForRequest, or 0 for not at all.
	Moment time.Duration

	// How many waits in a row have outlasted polling, and lingering.
	long, longer atomic.Int32
}

// longWaits is how many waits in a row must outlast a stage before it is skipped.
const longWaits = 3

func (p *Poller) polls() bool {
	return current.Load().polls && p.Moment > 0 && p.long.Load() < longWaits
}

// Lingers says whether the next wait should use the stages before sleeping.
func (p *Poller) Lingers() bool { return current.Load().lingers && p.longer.Load() < longWaits }

// Poll calls ready until it returns true, for at most Moment, and returns its last result.
// If the last few waits were long, it calls ready only once. A goroutine that the caller
// has just woken may have to wait until Poll returns.
func (p *Poller) Poll(ready func() bool) bool {
	if !p.polls() {
		return ready()
	}
	return poll(p.Moment, ready)
}

// Learn notes a wait that has just ended, however it was spent.
func (p *Poller) Learn(began time.Time) {
	took := time.Since(began)
	count(&p.long, took > p.Moment)
	count(&p.longer, took > lingering)
}

func count(run *atomic.Int32, goesOn bool) {
	if !goesOn {
		run.Store(0)
	} else if run.Load() < longWaits {
		run.Add(1)
	}
}
