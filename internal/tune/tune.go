// Package tune fits Go's runtime to a daemon whose requests each take tens of
// microseconds, and whose heap is large and has few pointers. It leaves alone what
// GOGC and GOMAXPROCS set.
package tune

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"
)

// Runtime tunes this process. Call it once.
func Runtime() {
	if os.Getenv("GOGC") == "" {
		tuneCollector()
	}
	if os.Getenv("GOMAXPROCS") == "" {
		tuneScheduler()
	}
}

// ballast is never touched, so it takes no memory. It keeps collections rare in a
// small heap, where they would cost the pooled buffers.
var ballast []byte

// tuneCollector keeps a large heap from doubling. Collecting often is cheap, as
// pages and buffers hold no pointers.
func tuneCollector() {
	ballast = make([]byte, 64<<20)
	runtime.KeepAlive(ballast)
	debug.SetGCPercent(20)
}

const (
	monitorSlack = 2 * time.Millisecond
	// spareProcessors stand in for those that are held by threads in system calls.
	spareProcessors = 6
)

// tuneScheduler slows the runtime's monitor thread. Each time a process that was
// idle makes a system call, the monitor wakes and then polls every 20 µs, to take
// processors back from threads that block. For a daemon that idles between small
// requests that is half of all its context switches. With timer slack it polls
// seldom, and spare processors make its work less urgent.
//
// The monitor is the first thread that the runtime starts. Setting another
// thread's slack needs CAP_SYS_NICE; without that, nothing is changed.
func tuneScheduler() {
	tasks, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer tasks.Close()
	threads, _ := tasks.Readdirnames(2) // in order of creation
	if len(threads) < 2 {
		return
	}
	slack := strconv.AppendInt(nil, monitorSlack.Nanoseconds(), 10)
	if os.WriteFile(fmt.Sprintf("/proc/%s/timerslack_ns", threads[1]), slack, 0) == nil {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcessors)
	}
}
