package mount

import (
	"os"
	"runtime/debug"
)

// tuneRuntime leaves alone what the environment sets. Its result must be kept alive.
func tuneRuntime() (ballast []byte) {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	// A mount that has walked millions of files has a large heap that hardly changes,
	// and need not double it. The ballast is never touched, so it takes no memory. It
	// keeps collections rare in a small heap, where they cost the pooled buffers.
	debug.SetGCPercent(50)
	return make([]byte, 32<<20)
}
