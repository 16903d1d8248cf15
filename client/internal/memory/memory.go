// Package memory lends buffers under one limit.
//
// It cannot deadlock, because only writers ever wait for it, and all that they
// wait for is given back without needing more: by a commit, or by a reader.
// Read-ahead gets at most half of the limit, and nothing while a writer waits.
// A cache gets only spare memory, and gives all of it back when anyone else finds no room.
package memory

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"dfs/rpc"
)

const (
	// MaxBuffer is the size of the largest buffer.
	MaxBuffer = rpc.MaxPacket
	// DefaultLimit stands for a limit of zero.
	DefaultLimit = 256 << 20

	minLimit  = 4 * MaxBuffer
	minBuffer = 4 << 10
)

// pools[i] holds free buffers of 2^i bytes.
var pools [21]sync.Pool

// Budget is a limit on the bytes that are lent at once.
type Budget struct {
	limit int64
	room  *semaphore.Weighted
	used  atomic.Int64
	ahead atomic.Int64 // the part of used that is read-ahead

	reclaim func()       // frees every spare buffer
	needy   atomic.Int32 // callers that have found no room, and have not yet returned
}

// Buffer is lent memory. It holds whatever its last user left in it.
type Buffer struct {
	Bytes []byte // at least as long as was asked for

	budget *Budget // nil if it was lent over the limit
	ahead  bool
}

// NewBudget returns a budget. A limit of less than a few buffers is raised.
func NewBudget(limit int64) *Budget {
	if limit == 0 {
		limit = DefaultLimit
	}
	limit = max(limit, minLimit)
	return &Budget{limit: limit, room: semaphore.NewWeighted(limit), reclaim: func() {}}
}

// Limit returns the most that is lent at once.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns how much is lent now.
func (b *Budget) Used() int64 { return b.used.Load() }

// Size returns how much of a budget a buffer for so many bytes takes.
func Size(bytes int) int64 { return 1 << classOf(bytes) }

func classOf(size int) int { return bits.Len(uint(max(size, minBuffer) - 1)) }

func (b *Budget) lend(class int) *Buffer {
	buffer, ok := pools[class].Get().(*Buffer)
	if !ok {
		buffer = &Buffer{Bytes: make([]byte, 1<<class)}
	}
	buffer.budget, buffer.ahead = b, false
	if b != nil {
		b.used.Add(1 << class)
	}
	return buffer
}

// Wait lends a buffer as soon as there is room.
func (b *Budget) Wait(ctx context.Context, size int) (*Buffer, error) {
	if buffer := b.take(size); buffer != nil {
		return buffer, nil
	}
	b.needy.Add(1)
	defer b.needy.Add(-1)
	b.reclaim()
	class := classOf(size)
	if err := b.room.Acquire(ctx, 1<<class); err != nil {
		return nil, err
	}
	return b.lend(class), nil
}

// Try lends a buffer if there is room now, and returns nil if not.
func (b *Budget) Try(size int) *Buffer {
	if buffer := b.take(size); buffer != nil {
		return buffer
	}
	b.needy.Add(1)
	defer b.needy.Add(-1)
	b.reclaim()
	return b.take(size)
}

func (b *Budget) take(size int) *Buffer {
	class := classOf(size)
	if !b.room.TryAcquire(1 << class) {
		return nil
	}
	return b.lend(class)
}

// SetReclaim names the function that frees every buffer from TrySpare. Call it before the budget is
// used. The function is called under the locks of whoever needs memory, so it must not wait.
func (b *Budget) SetReclaim(reclaim func()) { b.reclaim = reclaim }

// TrySpare lends a buffer if there is room that nobody else wants. Call it under the lock
// that reclaim takes. Then no spare buffer is still lent while a writer waits.
func (b *Budget) TrySpare(size int) *Buffer {
	if b.needy.Load() > 0 {
		return nil
	}
	return b.take(size)
}

// TryAhead is Try for read-ahead.
func (b *Budget) TryAhead(size int) *Buffer {
	length := Size(size)
	if b.ahead.Add(length) <= b.limit/2 {
		if buffer := b.Try(size); buffer != nil {
			buffer.ahead = true
			return buffer
		}
	}
	b.ahead.Add(-length)
	return nil
}

// Now lends a buffer at once, even over the limit. It is for the length of one
// call, where it replaces a buffer of the caller's own.
func (b *Budget) Now(size int) *Buffer {
	if buffer := b.Try(size); buffer != nil {
		return buffer
	}
	return Unlimited(size)
}

// Unlimited lends a buffer that no budget counts.
func Unlimited(size int) *Buffer { return (*Budget)(nil).lend(classOf(size)) }

// Free gives the buffer back. It does nothing to nil.
func (b *Buffer) Free() {
	if b == nil {
		return
	}
	budget, ahead, length := b.budget, b.ahead, int64(len(b.Bytes))
	b.budget = nil
	pools[classOf(len(b.Bytes))].Put(b)
	if budget == nil {
		return
	}
	if ahead {
		budget.ahead.Add(-length)
	}
	budget.used.Add(-length)
	budget.room.Release(length)
}
