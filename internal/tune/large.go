package tune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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

// Held returns how many bytes the runtime has taken from the system, and not given back.
func Held() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
