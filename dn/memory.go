package dn

import (
	"context"
	"time"

	"dfs/internal/retry"
	"dfs/internal/tune"
)

const (
	// memoryInterval is how long memory must go unused before the system gets it back.
	memoryInterval = 5 * time.Second
	// quietTraffic is the most that a datanode reads and writes in an interval that counts as quiet.
	quietTraffic = 16 << 20
)

// giveBackMemory returns to the system what a burst of work has left behind, until ctx ends.
// A busy datanode keeps its garbage, because it would take the same memory again at once.
func (n *node) giveBackMemory(ctx context.Context) {
	var kept, traffic uint64 // the heap after the last time, and the bytes moved up to this interval
	for retry.Sleep(ctx, memoryInterval) == nil {
		before := traffic
		traffic = n.readBytes.Load() + n.writtenBytes.Load()
		if n.buffers.Trim() || traffic-before <= quietTraffic && tune.Held() > kept+kept/4 {
			tune.GiveBack()
			kept = tune.Held()
		}
	}
}
