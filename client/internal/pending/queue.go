package pending

import (
	"iter"
	"slices"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
)

// Queue is a file's uncommitted batches. They are numbered from 1, for as long
// as the queue lives.
type Queue struct {
	batches []*Batch
	gone    uint64
	// streaming says that the last batch filled up, so the next probably will.
	streaming bool
}

// Len returns how many batches there are.
func (q *Queue) Len() int { return len(q.batches) }

// Bytes returns how much data the batches hold.
func (q *Queue) Bytes() (bytes int) {
	for _, b := range q.batches {
		bytes += b.length
	}
	return bytes
}

// Gone returns the number of the last batch that has left the queue.
func (q *Queue) Gone() uint64 { return q.gone }

// Last returns the number of the newest batch, even if it has left.
func (q *Queue) Last() uint64 { return q.gone + uint64(len(q.batches)) }

// Get returns a batch that is in the queue.
func (q *Queue) Get(number uint64) *Batch { return q.batches[number-q.gone-1] }

// All yields the batches, oldest first.
func (q *Queue) All() iter.Seq[*Batch] { return slices.Values(q.batches) }

// Open returns the batch that takes writes, or nil.
func (q *Queue) Open() *Batch {
	if n := len(q.batches); n > 0 && !q.batches[n-1].Frozen {
		return q.batches[n-1]
	}
	return nil
}

// Size returns the size of the file, given its committed size.
func (q *Queue) Size(committed uint64) uint64 {
	if n := len(q.batches); n > 0 {
		return q.batches[n-1].Size
	}
	return committed
}

// Write takes as much of p as the open batch has room for. If that is not all,
// it returns the size of the buffer to Supply.
func (q *Queue) Write(p []byte, offset uint64) (taken, need int) {
	if b := q.Open(); b != nil {
		taken = b.write(p, offset)
		q.streaming = b.length == memory.MaxBuffer
		if q.streaming || (taken < len(p) && len(b.Runs) == MaxRuns) {
			b.Freeze()
		} else {
			need = b.length
		}
	}
	switch {
	case taken == len(p):
		return taken, 0
	case q.streaming:
		return taken, memory.MaxBuffer
	}
	return taken, min(max(need+len(p)-taken, 4*need), memory.MaxBuffer)
}

// Supply takes a buffer, for a new batch or for the open one to grow into.
func (q *Queue) Supply(buffer *memory.Buffer, committedSize uint64, now time.Time) {
	b := q.Open()
	if b == nil {
		q.batches = append(q.batches, &Batch{Size: q.Size(committedSize), Born: now, buffer: buffer})
		return
	}
	copy(buffer.Bytes, b.Data())
	b.buffer.Free()
	b.buffer = buffer
}

// Truncate adds a batch that changes the file's size.
func (q *Queue) Truncate(size uint64, now time.Time) { q.addCut(&Batch{Size: size, Born: now}) }

// Punch adds a batch that makes a range of the file a hole.
func (q *Queue) Punch(start, end, committedSize uint64, now time.Time) {
	q.addCut(&Batch{Size: q.Size(committedSize), Hole: extents.Hole(start, end), Born: now})
}

func (q *Queue) addCut(cut *Batch) {
	if b := q.Open(); b != nil {
		b.Freeze()
	}
	cut.Cuts, cut.Frozen = true, true
	q.batches = append(q.batches, cut)
}

// Drop frees the batches up to and including a number.
func (q *Queue) Drop(number uint64) {
	n := int(number - q.gone)
	for _, b := range q.batches[:n] {
		b.buffer.Free()
	}
	q.batches, q.gone = slices.Delete(q.batches, 0, n), number
}

// At says what the batches make of the file from start, up to end at most: Data,
// which lasts until the queue changes, or a hole. If they leave the bytes at
// start alone it returns false, and a range that they leave alone.
func (q *Queue) At(start, end uint64) (extents.Extent, bool) {
	for _, b := range slices.Backward(q.batches) {
		if start >= b.Size {
			return extents.Hole(start, end), true
		}
		end = min(end, b.Size)
		if start < b.Hole.Offset {
			end = min(end, b.Hole.Offset)
		} else if start < b.Hole.End() {
			return extents.Hole(start, min(end, b.Hole.End())), true
		}
		i := b.search(start)
		if i == len(b.Runs) {
			continue
		}
		run := b.Runs[i]
		if run.Offset <= start {
			length := min(end, run.End()) - start
			return extents.Extent{Offset: start, Length: length, Data: b.Data()[run.At+int(start-run.Offset):][:length]}, true
		}
		end = min(end, run.Offset)
	}
	return extents.Hole(start, end), false
}
