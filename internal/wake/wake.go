// Package wake lets one goroutine tell another that there is something to look at.
package wake

// Signal wakes one waiter, or else the next to wait. Raises that nobody has yet
// received count as one, so a waiter must look at everything that it watches.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Closed says whether a channel that is only ever closed has been.
func Closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
