package delegation

import (
	"iter"
	"sync/atomic"

	"dfs/internal/wake"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// maxQueuedFiles bounds what waits to be sent to a holder. Past it the holder gets only recalls, one for each delegation.
const maxQueuedFiles = 8192

// notice is an rpc.Notice whose layouts have no locations yet. One of its fields is set.
type notice struct {
	delegation *delegation
	file       *namespace.File
	recall     uint64
	recallAll  bool
}

type delegation struct {
	attr   *rpc.Attr
	ranges []namespace.NameRange
	viewer *rpc.Viewer
}

func (n notice) files() iter.Seq[*namespace.File] {
	return func(yield func(*namespace.File) bool) {
		if n.file != nil {
			yield(n.file)
		}
		if n.delegation == nil {
			return
		}
		for _, r := range n.delegation.ranges {
			for i := range r.Entries {
				if !yield(&r.Entries[i].File) {
					return
				}
			}
		}
	}
}

// covers says whether a delegation, which may be nil, describes a file.
func (d *delegation) covers(inode uint64) bool {
	for file := range (notice{delegation: d}).files() {
		if file.Inode == inode {
			return true
		}
	}
	return false
}

// outbox has what is still to be sent to a holder. Table.mu guards it, but for ready and hasAny.
type outbox struct {
	// ready is raised when the contents must be sent without waiting for a reply to go with.
	ready  wake.Signal
	hasAny atomic.Bool

	queued uint64 // how many notices there have ever been
	unsent
}

type unsent struct {
	notices []notice
	files   int // in the notices, and one more for each notice
	urgent  bool
	renewed int64
}

// add returns the notice's number. A notice for a stream that has ended is only counted.
func (o *outbox) add(n notice, ended bool) uint64 {
	o.queued++
	if ended {
		return o.queued
	}
	o.notices = append(o.notices, n)
	o.files++
	for range n.files() {
		o.files++
	}
	o.hasAny.Store(true)
	if n.recallAll {
		o.ready.Raise()
	}
	return o.queued
}

func (o *outbox) isFull() bool { return o.files >= maxQueuedFiles }

func (o *outbox) hurry() {
	o.urgent = true
	o.hasAny.Store(true)
	o.ready.Raise()
}

func (o *outbox) renew(stamp int64) {
	o.renewed = stamp
	o.hasAny.Store(true)
}

func (o *outbox) discard() {
	o.unsent = unsent{}
	o.hasAny.Store(false)
}

// Ready receives when the holder has notices that must not wait for a reply to go with.
func (h *Holder) Ready() <-chan struct{} { return h.outbox.ready }

// HasNotices says whether Take would return anything.
func (h *Holder) HasNotices() bool { return h.outbox.hasAny.Load() }

// Take returns what must be sent to the holder, in messages of a bounded size. Locate fills in a layout's
// locations. The caller must send them before any reply that it has now, and before it calls Take again.
func (h *Holder) Take(locate func(*rpc.Layout)) []*rpc.Notices {
	if !h.HasNotices() {
		return nil
	}
	h.table.mu.Lock()
	taken := h.outbox.unsent
	h.outbox.discard()
	h.table.mu.Unlock()
	return taken.export(locate)
}
