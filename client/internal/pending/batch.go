// Package pending holds the changes to a file that are not yet committed, as a
// queue of batches. It does no I/O and takes no lock.
//
// Only the newest batch may be open. It absorbs writes at any offset, and
// rewrites of its own bytes. A frozen batch never changes, so it can be sent, and
// sent again, while others are added. Batches are committed whole and in order.
package pending

import (
	"slices"
	"sort"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

// MaxRuns bounds the runs of a batch, so that many batches fit in one commit.
const MaxRuns = 64

// Run is a range of a file whose bytes are in a batch.
type Run struct {
	Offset uint64
	At     int // where the bytes are in the batch's data
	Length int
}

// End returns the offset in the file that follows the run.
func (r Run) End() uint64 { return r.Offset + uint64(r.Length) }

// Batch is up to a packet's worth of writes, or one truncation or hole.
type Batch struct {
	Runs   []Run          // in order, and not overlapping
	Size   uint64         // of the file, after the batch
	Cuts   bool           // it is a truncation or a hole
	Hole   extents.Extent // that it punches, or empty
	Frozen bool
	Born   time.Time
	// Change is applied after the bytes, for Changer.
	Change  *rpc.AttrChange
	Changer *rpc.Caller

	buffer *memory.Buffer
	length int
}

// Data returns the bytes of the runs. Once the batch is frozen they are in order.
func (b *Batch) Data() []byte {
	if b.buffer == nil {
		return nil
	}
	return b.buffer.Bytes[:b.length]
}

// search returns the index of the first run that ends after offset.
func (b *Batch) search(offset uint64) int {
	return sort.Search(len(b.Runs), func(i int) bool { return b.Runs[i].End() > offset })
}

// write takes as much of p as there is room for, and says how much that was.
func (b *Batch) write(p []byte, offset uint64) (taken int) {
	for taken < len(p) {
		n := b.writeRun(p[taken:], offset+uint64(taken))
		if n == 0 {
			break
		}
		taken += n
		b.Size = max(b.Size, offset+uint64(taken))
	}
	if b.Change != nil && taken > 0 {
		b.Change.Mtime = nil // the write is the later of the two
	}
	return taken
}

func (b *Batch) writeRun(p []byte, offset uint64) int {
	i := b.search(offset)
	if i < len(b.Runs) {
		run := b.Runs[i]
		if run.Offset <= offset {
			return copy(b.buffer.Bytes[run.At+int(offset-run.Offset):run.At+run.Length], p)
		}
		p = p[:min(uint64(len(p)), run.Offset-offset)]
	}
	n := copy(b.buffer.Bytes[b.length:], p)
	switch {
	case n == 0:
	case i > 0 && b.Runs[i-1].End() == offset && b.Runs[i-1].At+b.Runs[i-1].Length == b.length:
		b.Runs[i-1].Length += n
	case len(b.Runs) == MaxRuns:
		return 0
	default:
		b.Runs = slices.Insert(b.Runs, i, Run{offset, b.length, n})
	}
	b.length += n
	return n
}

// Freeze ends the batch's writes, and puts its bytes in the order of the file,
// so that runs which touch become one extent.
func (b *Batch) Freeze() {
	if b.Frozen {
		return
	}
	b.Frozen = true
	if slices.IsSortedFunc(b.Runs, func(x, y Run) int { return x.At - y.At }) {
		return
	}
	old, at := slices.Clone(b.Data()), 0
	for i, run := range b.Runs {
		b.Runs[i].At = at
		at += copy(b.buffer.Bytes[at:], old[run.At:run.At+run.Length])
	}
}
