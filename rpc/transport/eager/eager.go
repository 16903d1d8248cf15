// Package eager makes short waits cheap. Waking a sleeping thread takes longer than serving
// a small request, and on a virtual machine several times as long. So a wait has up to
// three stages:
//
//  1. It polls for a moment, and lets any other thread run meanwhile.
//  2. It lingers: it blocks its own thread in the kernel, for a few milliseconds.
//  3. It sleeps in Go's poller. That holds no thread, but wakes two at the end.
//
// A wait skips a stage that the last few waits at the same place have outlasted. A process
// does not poll while it serves several parties at once, or while the processors are busy.
//
// Code outside package transport needs only Enable, Poller and Takeover. Until Enable is
// called, every wait is a plain sleep in Go's poller.
package eager

import (
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// mode says which stages this process uses before it sleeps.
type mode struct{ polls, lingers bool }

var current atomic.Pointer[mode]

func init() { current.Store(new(mode)) }

// Enable turns the first two stages on for the whole process, and for the connections that
// it makes from now on. Under a CPU quota, polling stays off. The dfs program calls it. A
// library must not: the CPU time is that of the program which imports it.
func Enable() { current.Store(&mode{polls: !hasCPUQuota(os.DirFS("/")), lingers: true}) }

// How long to poll.
const (
	// ForReply covers a round trip within a rack, with a sync of a fast disk.
	ForReply = 750 * time.Microsecond
	// ForRequest covers a caller who asks again at once. A caller who takes longer is
	// busy with other work, and may need the processor for it.
	ForRequest = 120 * time.Microsecond
)

const (
	lingering = 4 * time.Millisecond
	// maxHolders bounds the goroutines that poll or linger, each of which holds one of Go's processors.
	maxHolders = 4

	// When a poller yields to a busy thread, it waits for that thread's whole time slice.
	// A sleeper would have been woken at once. So if a poller is kept off its processor for
	// longer than lateness, the process does not poll for restFactor times as long as that took.
	lateness   = time.Millisecond
	restFactor = 16
	maxRest    = 250 * time.Millisecond
	// forgiven is how much lateness may come now and then without a rest, as when a hypervisor takes the processor.
	forgiven = 8 * time.Millisecond
	// overlapRest is the rest after two polls at once. With that much work, threads seldom sleep anyway.
	overlapRest = 10 * time.Millisecond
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
		restUntil.Store(max(restUntil.Load(), int64(now+overlapRest)))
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
