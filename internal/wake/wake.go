// Package wake lets one goroutine tell another that there is something to look at.
package wake

// Signal wakes one waiter, or else the next to wait. Several calls of Raise before
// a receive count as one, so a waiter must check all its conditions each time.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise sets the signal. It never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Closed says whether a channel is closed. Nothing may be sent on that channel.
func Closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
