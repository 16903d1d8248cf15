// Package tune fits Go's runtime to a daemon whose requests each take tens of
// microseconds, and whose heap is large and has few pointers. It leaves alone what
// GOGC sets.
package tune

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Runtime tunes this process. Call it once.
func Runtime() {
	if os.Getenv("GOGC") == "" {
		tuneCollector()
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
