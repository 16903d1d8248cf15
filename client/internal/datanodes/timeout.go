package datanodes

import (
	"sync"
	"time"
)

const (
	// baseTimeout lets a writer give up on a chain of three within two seconds.
	baseTimeout = 500 * time.Millisecond
	maxTimeout  = 32 * time.Second
	// resetTime without a timeout brings the timeout back to baseTimeout.
	resetTime = time.Minute
)

// adaptiveTimeout is how long a client waits for one datanode. It doubles when timeouts show
// that the cluster is slow. It does not for one slow node that can be avoided.
type adaptiveTimeout struct {
	mu      sync.Mutex
	doubled time.Duration
	changed time.Time            // when a timeout last set doubled
	slow    map[string]time.Time // when each node last timed out, since the last reset
}

func (p *adaptiveTimeout) current() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.doubled == 0 || time.Since(p.changed) > resetTime {
		return baseTimeout
	}
	return p.doubled
}

// timedOut notes that an exchange with a node timed out. A last resort is a
// node that was used although it had just failed.
func (p *adaptiveTimeout) timedOut(node string, began time.Time, lastResort bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.slow[node]
	switch {
	case time.Since(p.changed) > resetTime+3*p.doubled:
		p.doubled, p.changed, p.slow = baseTimeout, time.Now(), map[string]time.Time{}
	case began.After(p.changed) && (lastResort || !known):
		p.doubled, p.changed = min(2*p.doubled, maxTimeout), time.Now()
	}
	p.slow[node] = time.Now()
}

func (p *adaptiveTimeout) timedOutWithin(node string, period time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	when, ok := p.slow[node]
	return ok && time.Since(when) <= period
}
