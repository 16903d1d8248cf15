package openfile

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
)

const (
	minWindow   = 32 << 10
	firstWindow = 128 << 10 // from the start of a file, so that a small one is one request
	maxWindow   = 8 << 20
	maxPages    = 32 // of a descriptor
	maxFetches  = 64 // of a client
	// largeRead is a read that is worth a request of its own. The kernel sends
	// several such at once, so they may come a little out of order.
	largeRead = 64 << 10
	// pageTime is how long a descriptor that is not being read keeps its pages.
	pageTime = 2 * time.Second
)

// readAhead fetches the bytes that a descriptor which is read in order will want next.
// Reads in order make a run. The window grows with the run, and a read elsewhere ends the run.
type readAhead struct {
	inode *inode
	begun atomic.Bool // the descriptor has been read

	mu      sync.Mutex // guards the rest
	next    uint64     // where the run continues
	run     uint64     // its length
	fetched uint64     // where the next page starts
	pages   []*page
	timer   *time.Timer
	used    bool // since the timer last fired
	closed  bool
}

// page is prefetched bytes of a block. A block's bytes never change, so a page cannot
// become stale. After a write or a truncation, reads just stop asking for it.
type page struct {
	extent extents.Extent
	buffer *memory.Buffer
	ready  chan struct{}
	length uint64 // how much could be read, once ready
	unread uint64 // guarded by readAhead.mu
	refs   atomic.Int32
}

func (p *page) release() {
	if p.refs.Add(-1) == 0 {
		p.buffer.Free()
	}
}

// noteRead records a read, and fetches ahead of it if it continues a run.
func (r *readAhead) noteRead(offset uint64, length int) {
	end := offset + uint64(length)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used = true
	distance := max(offset, r.next) - min(offset, r.next)
	if distance > 0 && (length < largeRead || r.run == 0 || distance > 4*uint64(length)) {
		r.next, r.run, r.fetched = end, 0, 0
		if offset > 0 {
			return
		}
	}
	r.next, r.run = max(r.next, end), r.run+uint64(length)
	window := min(max(2*r.run, minWindow), maxWindow)
	if offset == 0 {
		window = max(window, firstWindow)
	}
	r.drop(func(p *page) bool { return p.extent.End()+maxWindow < offset || p.extent.Offset > end+2*maxWindow })

	n := r.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	r.fetched = max(r.fetched, offset)
	// A page would save no request for a large read or the last read, so the caller makes those itself.
	if length >= largeRead || end >= n.size() {
		r.fetched = max(r.fetched, end)
	}
	for r.fetched < end+window/2 && len(r.pages) < maxPages && !r.closed {
		extent, known := n.currentAt(r.fetched, r.fetched+min(window, memory.MaxBuffer))
		if !known || extent.Length == 0 || (extent.Block != 0 && !r.fetch(extent)) {
			return
		}
		r.fetched = extent.End()
	}
}

// fetch starts to read a page, if there is memory for it. It skips bytes that were
// fetched with the file's neighbours. The caller holds mu.
func (r *readAhead) fetch(extent extents.Extent) bool {
	t := r.inode.table
	if t.prefetch.Holds(extent) {
		return true
	}
	buffer := t.memory.TryAhead(int(extent.Length))
	if buffer == nil || !t.fetches.TryAcquire(1) {
		buffer.Free()
		return false
	}
	p := &page{extent: extent, buffer: buffer, ready: make(chan struct{}), unread: extent.Length}
	p.refs.Store(2)
	r.pages = append(r.pages, p)
	if r.timer == nil {
		r.timer = time.AfterFunc(pageTime, r.expire)
	}
	t.workers.spawn(func() {
		// If it fails, the read that wants the bytes tries again, and reports the error.
		n, _ := t.datanodes.Read(t.workers.ctx, extent, buffer.Bytes[:extent.Length])
		p.length = uint64(n)
		t.fetches.Release(1)
		close(p.ready)
		p.release()
	})
	return true
}

// borrow returns up to length bytes at an offset from a page, which the caller
// must release, or no page.
func (r *readAhead) borrow(ctx context.Context, offset uint64, length int) ([]byte, *page) {
	p, from, to := r.findPage(offset, length)
	if p == nil {
		return nil, nil
	}
	select {
	case <-p.ready:
		if from < p.length {
			return p.buffer.Bytes[from:min(to, p.length)], p
		}
	case <-ctx.Done():
	}
	p.release()
	return nil, nil
}

func (r *readAhead) findPage(offset uint64, length int) (p *page, from, to uint64) {
	n := r.inode
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pages) == 0 {
		return nil, 0, 0
	}
	n.mu.Lock()
	wanted, _ := n.currentAt(offset, offset+uint64(length))
	n.mu.Unlock()
	i := slices.IndexFunc(r.pages, func(p *page) bool {
		return p.extent.Block == wanted.Block && wanted.BlockOffset-p.extent.BlockOffset < p.extent.Length
	})
	if i < 0 {
		return nil, 0, 0
	}
	p = r.pages[i]
	from = wanted.BlockOffset - p.extent.BlockOffset
	to = min(from+wanted.Length, p.extent.Length)
	p.unread -= min(to-from, p.unread)
	// A page that has all been read is dropped at once, so that its memory is reused while still in the CPU's cache.
	if p.unread == 0 {
		r.pages = slices.Delete(r.pages, i, i+1)
	} else {
		p.refs.Add(1)
	}
	return p, from, to
}

// drop forgets some pages. The caller holds mu.
func (r *readAhead) drop(unwanted func(*page) bool) {
	r.pages = slices.DeleteFunc(r.pages, func(p *page) bool {
		gone := unwanted(p)
		if gone {
			p.release()
		}
		return gone
	})
}

// expire drops the pages of a descriptor that has left its run, or is not being read.
func (r *readAhead) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used && r.run > 0 && !r.closed {
		r.used = false
		r.timer.Reset(pageTime)
		return
	}
	r.drop(func(*page) bool { return true })
	r.timer, r.run, r.fetched = nil, 0, 0
}

func (r *readAhead) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.drop(func(*page) bool { return true })
	if r.timer != nil {
		r.timer.Stop()
	}
}
