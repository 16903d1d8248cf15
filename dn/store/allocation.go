package store

import (
	"errors"
	"sync"
	"sync/atomic"

	"dfs/internal/wake"
)

// allocation is space that a volume has taken from its file system in advance.
// Writers accept bytes on the strength of the last heartbeat. If another program
// fills the disk meanwhile, this is where those bytes go. It counts as free space,
// and is given up when there is no other.
type allocation struct {
	held   atomic.Int64 // bytes
	unused atomic.Int64 // of those that were given up, what has not been written since
	wanted wake.Signal
	size   atomic.Int64 // to take when wanted

	mu   sync.Mutex
	free func() // nil while none is held
}

// want asks for an allocation, if there is none and the disk has ample room for one.
func (a *allocation) want(size, room int64) {
	if a.held.Load() == 0 && room > 2*size {
		a.size.Store(size)
		a.wanted.Raise()
	}
}

// giveUp frees the space for the volume's own writes.
func (a *allocation) giveUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.free != nil {
		a.free()
		a.free = nil
		a.unused.Store(a.held.Swap(0))
	}
}

// use counts written bytes, and says whether the space that was given up holds them.
func (a *allocation) use(bytes int64) bool { return a.unused.Add(-bytes) >= 0 }

// keepAllocation takes the allocation whenever it is wanted, until the volume closes.
func (v *volume) keepAllocation() {
	a := &v.allocation
	defer a.giveUp()
	for able := true; able; {
		select {
		case <-v.quit:
			return
		case <-a.wanted:
		}
		if a.held.Load() > 0 || v.err() != nil {
			continue
		}
		size := a.size.Load()
		free, err := v.fs.Allocate(v.path, size)
		if err != nil {
			able = !errors.Is(err, errors.ErrUnsupported)
			continue
		}
		a.mu.Lock()
		a.free = free
		a.held.Store(size)
		a.unused.Store(0)
		a.mu.Unlock()
	}
}
