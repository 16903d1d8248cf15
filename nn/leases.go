package nn

import (
	"sync"
	"time"
)

// maxStep bounds what one tick adds to a leaseClock. If the namenode itself was
// paused, its clients were not silent, only unheard.
const maxStep = time.Second

// leaseClock times the silence of sessions. Each term has its own, so a new
// leader gives every client a whole lease_timeout.
type leaseClock struct {
	mu      sync.Mutex
	ticked  time.Time
	elapsed time.Duration
	timeout time.Duration
	stopped bool
	renewed map[uint64]time.Duration
}

func (c *leaseClock) renew(session uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.renewed, session) // the next tick finds it new
}

// setStopped stops the clock while the namenode waits for its log, and so may not hear its clients.
func (c *leaseClock) setStopped(stopped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped && !stopped {
		c.ticked = time.Now() // the ticks may have waited too
	}
	c.stopped = stopped
}

// tick returns those of the live sessions that have been silent for the timeout.
func (c *leaseClock) tick(now time.Time, live []uint64, timeout time.Duration) (expired []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		c.elapsed += min(max(0, now.Sub(c.ticked)), maxStep)
	}
	c.ticked = now
	if timeout < c.timeout {
		clear(c.renewed) // the clients kept to the longer one
	}
	c.timeout = timeout
	renewed := make(map[uint64]time.Duration, len(live))
	for _, session := range live {
		last, known := c.renewed[session]
		if !known {
			last = c.elapsed
		}
		renewed[session] = last
		if c.elapsed-last >= timeout {
			expired = append(expired, session)
		}
	}
	c.renewed = renewed
	return expired
}
