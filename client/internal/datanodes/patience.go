package datanodes

import (
	"sync"
	"time"
)

const (
	// basePatience lets a writer give up on a chain of three within two seconds.
	basePatience = 500 * time.Millisecond
	maxPatience  = 32 * time.Second
	// calmTime without a timeout brings the patience back to basePatience.
	calmTime = time.Minute
)

// patience is how long a client waits for one datanode. It doubles when timeouts show
// that the cluster is slow. It does not for one slow node that can be avoided.
type patience struct {
	mu      sync.Mutex
	doubled time.Duration
	changed time.Time            // when a timeout last set doubled
	slow    map[string]time.Time // when each node last timed out, since the last calm
}

func (p *patience) current() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.doubled == 0 || time.Since(p.changed) > calmTime {
		return basePatience
	}
	return p.doubled
}

// timedOut notes that an exchange with a node ran out of patience. A last resort is a
// node that was used although it had just failed.
func (p *patience) timedOut(node string, began time.Time, lastResort bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.slow[node]
	switch {
	case time.Since(p.changed) > calmTime+3*p.doubled:
		p.doubled, p.changed, p.slow = basePatience, time.Now(), map[string]time.Time{}
	case began.After(p.changed) && (lastResort || !known):
		p.doubled, p.changed = min(2*p.doubled, maxPatience), time.Now()
	}
	p.slow[node] = time.Now()
}

func (p *patience) timedOutWithin(node string, period time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	when, ok := p.slow[node]
	return ok && time.Since(when) <= period
}
