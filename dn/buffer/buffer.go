// Package buffer provides memory that is aligned for direct I/O, and a pool that bounds
// how much of it is in use.
package buffer

import (
	"context"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfs/rpc"
)

const (
	// Size is the length of a pool's buffers: a packet, at any offset within a chunk.
	Size = rpc.MaxPacket + rpc.ChunkSize

	hugePage = 2 << 20
	slabSize = 4 * hugePage
)

// New returns size bytes that direct I/O accepts.
func New(size int) []byte { return allocate(size, rpc.ChunkSize) }

// IsAligned says whether direct I/O accepts data's address.
func IsAligned(data []byte) bool { return address(data)%rpc.ChunkSize == 0 }

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func allocate(size, alignment int) []byte {
	memory := make([]byte, size+alignment)
	skip := int(-address(memory) % uintptr(alignment))
	return memory[skip : skip+size : skip+size]
}

// Pool lends buffers of Size bytes. They lie in huge pages where the kernel has
// them, which halves the cost of direct I/O: a request has fewer pages to pin, and fewer segments.
type Pool struct {
	lent chan struct{} // holds one item for each buffer that is lent

	mu   sync.Mutex // guards the rest
	free [][]byte   // the most recently used last, so that few are ever touched
	peak int        // the most that were lent at once since the last Trim
}

// NewPool returns a pool that lends at most count buffers at once.
func NewPool(count int) *Pool { return &Pool{lent: make(chan struct{}, count)} }

// Get waits for a buffer.
func (p *Pool) Get(ctx context.Context) ([]byte, error) {
	select {
	case p.lent <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peak = max(p.peak, len(p.lent))
	if len(p.free) == 0 {
		slab := allocate(slabSize, hugePage)
		_ = unix.Madvise(slab, unix.MADV_HUGEPAGE)
		// Memory that the heap has used before lies in small pages, and advice does not change
		// those. The slab holds only zeros, so its pages can be dropped.
		_ = unix.Madvise(slab, unix.MADV_DONTNEED)
		for ; len(slab) >= Size; slab = slab[Size:] {
			p.free = append(p.free, slab[:Size:Size])
		}
	}
	buffer := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return buffer, nil
}

// Put takes back a buffer from Get.
func (p *Pool) Put(buffer []byte) {
	p.mu.Lock()
	p.free = append(p.free, buffer)
	p.mu.Unlock()
	<-p.lent
}

// Trim forgets the free buffers if most have not been needed since the last Trim, and says whether
// it did. It keeps none, because each would keep the others of its slab from being collected.
func (p *Pool) Trim() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	excess := len(p.free) > 2*p.peak+slabSize/Size
	if excess {
		p.free = nil
	}
	p.peak = len(p.lent)
	return excess
}
