package tune

import (
	"os"
	"runtime"
	"runtime/debug"
)

// LargeHeap is for a process that keeps hundreds of megabytes, with few pointers. A tenth of
// that is room enough for garbage.
func LargeHeap() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(10)
	}
}

// GiveBack returns unused memory to the system, which the runtime would take minutes over.
func GiveBack() {
	runtime.GC() // it takes two collections to empty a sync.Pool
	debug.FreeOSMemory()
}
