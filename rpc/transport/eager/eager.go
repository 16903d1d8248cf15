// Package eager makes short waits cheap. Waking a sleeping thread takes longer than
// a small request does, and on a virtual machine several times as long. So a wait
// goes through up to three stages, and skips those that it has been outlasting:
//
//   - It polls, for a moment, giving way to every other thread.
//   - It lingers in the kernel, on its own thread, for a few milliseconds.
//   - It sleeps in Go's poller, which ties up no thread but wakes two.
//
// A process does not poll while it is idle, serves several parties at once, or
// finds the processors busy.
package eager

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Moments to poll for.
const (
	// ForReply outlasts a round trip in a rack, with a sync of a fast disk.
	ForReply = 750 * time.Microsecond
	// ForRequest covers a caller who asks again at once. One who takes longer is
	// busy elsewhere, and may need the processor for that.
	ForRequest = 120 * time.Microsecond
)

const (
	lingering = 4 * time.Millisecond
	// maxHolders bounds the goroutines that poll or linger, each of which holds one of Go's processors.
	maxHolders = 4

	// A poller that gives way to a busy thread waits out that thread's whole turn,
	// where a sleeper would have been let in at once. So after being kept off its
	// processor for lateness, the process rests from polling, restFactor times as long.
	lateness   = time.Millisecond
	restFactor = 16
	maxRest    = 250 * time.Millisecond
	// forgiven is how much of that may happen now and then, as when a host takes a processor away.
	forgiven = 8 * time.Millisecond
	// crowdRest follows two polls at once: with that much to do, threads seldom sleep.
	crowdRest = 10 * time.Millisecond
)

var (
	holders, pollers atomic.Int32
	restUntil        atomic.Int64 // on clock
)

// clock is the kernel's own, as a test's fake one stands still while a goroutine polls.
func clock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

func poll(moment time.Duration, ready func() bool) bool {
	now := clock()
	defer pollers.Add(-1)
	if pollers.Add(1) > 1 {
		restUntil.Store(max(restUntil.Load(), int64(now+crowdRest)))
	}
	defer holders.Add(-1)
	if !joinHolders() || int64(now) < restUntil.Load() {
		return ready()
	}
	for end := now + moment; !ready(); {
		before := clock()
		if before > end {
			return false
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if now = clock(); now-before > lateness {
			from := max(time.Duration(restUntil.Load()), now-restFactor*forgiven)
			restUntil.Store(int64(min(from+restFactor*(now-before), now+maxRest)))
		}
	}
	return true
}

// joinHolders counts a goroutine that keeps its thread while it waits, and says
// whether that leaves enough for the others.
func joinHolders() bool { return int(holders.Add(1)) <= min(maxHolders, runtime.GOMAXPROCS(0)/2) }
