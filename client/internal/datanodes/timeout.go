package datanodes

import (
	"sync"
	"time"
)

const (
	// baseTimeout lets a writer give up on a chain of three within two seconds.
	baseTimeout = 500 * time.Millisecond
	maxTimeout  = 32 * time.Second
	// After resetTime in which no node timed out, baseTimeout applies again.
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

func (a *adaptiveTimeout) current() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.doubled == 0 || time.Since(a.changed) > resetTime {
		return baseTimeout
	}
	return a.doubled
}

// timedOut notes that an exchange with a node timed out. A last resort is a
// node that was used although it had just failed.
func (a *adaptiveTimeout) timedOut(node string, began time.Time, lastResort bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, known := a.slow[node]
	switch {
	case time.Since(a.changed) > resetTime+3*a.doubled:
		a.doubled, a.changed, a.slow = baseTimeout, time.Now(), map[string]time.Time{}
	case began.After(a.changed) && (lastResort || !known):
		a.doubled, a.changed = min(2*a.doubled, maxTimeout), time.Now()
	}
	a.slow[node] = time.Now()
}

func (a *adaptiveTimeout) timedOutWithin(node string, period time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	when, ok := a.slow[node]
	return ok && time.Since(when) <= period
}
