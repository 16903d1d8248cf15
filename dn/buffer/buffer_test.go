package buffer

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestPoolLendsDistinctAlignedBuffersUpToItsBound(t *testing.T) {
	pool := NewPool(9)
	var lent [][]byte
	for i := range byte(9) {
		buffer, err := pool.Get(t.Context())
		if err != nil || len(buffer) != Size || !IsAligned(buffer) || IsAligned(buffer[1:]) {
			t.Fatalf("got %d bytes at %p: %v", len(buffer), buffer, err)
		}
		buffer[0], buffer[Size-1] = i, i
		lent = append(lent, buffer)
	}
	for i, buffer := range lent {
		if int(buffer[0]) != i || int(buffer[Size-1]) != i {
			t.Fatalf("buffer %d overlaps another", i)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pool.Get(ended); !errors.Is(err, context.Canceled) {
		t.Fatalf("a tenth buffer: %v", err)
	}
	pool.Put(lent[3])
	if again, err := pool.Get(t.Context()); err != nil || again[0] != 3 {
		t.Fatalf("the buffer was not used again: %v", err)
	}
}

func TestPoolForgetsWhatABurstLeftBehind(t *testing.T) {
	pool := NewPool(30)
	use := func(count int) {
		for range count {
			buffer, _ := pool.Get(t.Context())
			defer pool.Put(buffer)
		}
	}
	use(30)
	if pool.Trim() {
		t.Fatal("buffers that were just needed are forgotten")
	}
	use(2)
	if !pool.Trim() || len(pool.free) > 0 {
		t.Fatalf("%d buffers are kept for two", len(pool.free))
	}
	use(2)
	pool.Trim()
	if pool.Trim() {
		t.Fatal("the last slab is forgotten")
	}
}

func TestASlabKeepsNoPageOfTheHeapsEarlierUse(t *testing.T) {
	garbage := make([]byte, 4*slabSize)
	for i := range garbage {
		garbage[i] = 1
	}
	runtime.GC()
	buffer, _ := NewPool(1).Get(t.Context())
	var resident [Size / 4096]byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, address(buffer)&^(hugePage-1), Size, uintptr(unsafe.Pointer(&resident)))
	if errno != 0 || resident[0]&1 != 0 {
		t.Fatalf("the buffer has a page already, which no huge one will replace (errno %d)", errno)
	}
	runtime.KeepAlive(buffer)
}
