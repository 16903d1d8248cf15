// Package memory lends buffers under one limit.
//
// It cannot deadlock, because only writers ever wait for it, and all that they
// wait for is given back without needing more: by a commit, or by a reader.
// Read-ahead gets at most half of the limit, and nothing while a writer waits.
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
	return &Budget{limit: limit, room: semaphore.NewWeighted(limit)}
}

// Limit returns the most that is lent at once.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns how much is lent now.
func (b *Budget) Used() int64 { return b.used.Load() }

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
	class := classOf(size)
	if err := b.room.Acquire(ctx, 1<<class); err != nil {
		return nil, err
	}
	return b.lend(class), nil
}

// Try lends a buffer if there is room now, and returns nil if not.
func (b *Budget) Try(size int) *Buffer {
	class := classOf(size)
	if !b.room.TryAcquire(1 << class) {
		return nil
	}
	return b.lend(class)
}

// TryAhead is Try for read-ahead.
func (b *Budget) TryAhead(size int) *Buffer {
	length := int64(1) << classOf(size)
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
