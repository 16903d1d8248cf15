package fuseops

import (
	"maps"
	"slices"
	"sync"
)

// handleTable gives ids to the files or directories that the kernel has open. Its zero value is empty.
type handleTable[H any] struct {
	mu      sync.RWMutex // guards last and handles
	last    uint64
	handles map[uint64]H
}

func (t *handleTable[H]) add(handle H) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handles == nil {
		t.handles = map[uint64]H{}
	}
	t.last++
	t.handles[t.last] = handle
	return t.last
}

// get fails only once the file system is closed.
func (t *handleTable[H]) get(id uint64) (H, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	handle, ok := t.handles[id]
	return handle, ok
}

func (t *handleTable[H]) remove(id uint64) (H, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	handle, ok := t.handles[id]
	delete(t.handles, id)
	return handle, ok
}

func (t *handleTable[H]) all() []H {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.handles))
}

func (t *handleTable[H]) removeAll() []H {
	t.mu.Lock()
	defer t.mu.Unlock()
	handles := slices.Collect(maps.Values(t.handles))
	t.handles = nil
	return handles
}
