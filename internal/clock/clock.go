// Package clock keeps a cluster working when the wall clock of a machine is wrong.
//
// It relies only on monotonic clocks, which setting the date does not move. A Reading
// follows another node's clock, and an Agreement finds the time that most nodes show.
package clock

import "time"

// Tolerance is how far apart two clocks may be, and still agree.
const Tolerance = time.Minute

// Reading is what some clock showed at one moment. It advances from there with this
// machine's monotonic clock. Times are nanoseconds since 1970.
type Reading struct {
	shown int64
	taken time.Time
}

// Read notes what a clock shows now.
func Read(shown int64) Reading { return Reading{shown, time.Now()} }

// Now returns what the clock shows by now, unless it has been set since.
func (r Reading) Now() int64 { return r.shown + int64(time.Since(r.taken)) }

// Offset returns how far the clock is ahead of this machine's. The argument must come from time.Now.
func (r Reading) Offset(now time.Time) time.Duration {
	return time.Duration(r.shown-now.UnixNano()) + now.Sub(r.taken)
}

// Agrees says whether two readings are of clocks that agree.
func (r Reading) Agrees(other Reading) bool {
	return (time.Duration(r.shown-other.shown) - r.taken.Sub(other.taken)).Abs() <= Tolerance
}
