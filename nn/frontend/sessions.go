package frontend

import (
	"sync"
	"time"
)

// maxStep bounds what one tick adds to a sessionTimer. A pause of the namenode
// itself must not count as silence of its clients.
const maxStep = time.Second

// sessionTimer times the silence of sessions. Each term has its own, so a new
// leader gives every client a whole lease_timeout.
type sessionTimer struct {
	mu      sync.Mutex // guards the rest
	ticked  time.Time
	elapsed time.Duration
	timeout time.Duration
	stopped bool
	renewed map[uint64]time.Duration // by session, the value of elapsed at its last renewal
}

func (c *sessionTimer) renew(session uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.renewed, session) // the next tick adds it again
}

// setStopped stops the timer while the namenode waits for its log, and so may not hear its clients.
func (c *sessionTimer) setStopped(stopped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped && !stopped {
		c.ticked = time.Now() // the ticks may have waited too
	}
	c.stopped = stopped
}

// tick returns those of the live sessions that have been silent for the timeout.
func (c *sessionTimer) tick(now time.Time, live []uint64, timeout time.Duration) (expired []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		c.elapsed += min(max(0, now.Sub(c.ticked)), maxStep)
	}
	c.ticked = now
	if timeout < c.timeout {
		clear(c.renewed) // the clients have been renewing at the pace of the longer timeout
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
