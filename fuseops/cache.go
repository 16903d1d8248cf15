package fuseops

import (
	"context"
	"math"
	"os"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/client"
	"dfs/rpc"
)

// The kernel pads a file's last cached page with zeros. When it learns a larger
// size it first stores the size and then drops its pages, and a reader in between
// gets the zeros. So pages are dropped before any reply that could grow the file.
//
// Dropping waits for reads of those pages, and writes mapped ones back. It must
// not be done while serving a read, a mapped write or a truncate. It also makes
// the kernel discard the attributes of the reply that follows, and ask again.

// toEnd, as a length, reaches the end of the file.
const toEnd = 0

// page numbers the pages of a file, in four bytes to keep nodes small.
type page uint32

// farPage stands for every page that is too far to be numbered.
const farPage page = math.MaxUint32

var pageSize = uint64(os.Getpagesize())

func pageAt(offset uint64) page { return page(min(offset/pageSize, uint64(farPage))) }

// pageAfter returns the first page that has no byte before an offset.
func pageAfter(end uint64) page { return pageAt(end + pageSize - 1) }

// told is what the kernel has been told of a node.
type told struct {
	size    uint64
	version uint64 // no cached page is older
	expires instant
	mode    uint32
	owner   fuse.Owner
	// pageReads counts the reads into the page cache. It wraps.
	pageReads uint32
	// pagesEnd is a page at and after which none is cached, or farPage.
	pagesEnd page
	// notices counts the times that it was told to forget something. It wraps.
	notices uint8
	// resized says that a reply has changed the size since the last open. The
	// kernel may have discarded it, or taken an older one after it.
	resized bool
	// hasXattrs is never cleared, as replies can overtake each other.
	hasXattrs bool
	// locked says that it may have been granted a fcntl lock that is still held.
	locked bool
}

// tell must come before every reply that carries a node's attributes.
func (fs *FS) tell(n *node, attr *rpc.Attr) {
	before := fs.nodes.state(n).told
	if before.version != attr.Version || before.size != attr.Size {
		fs.dropPages(n, 0, toEnd)
	}
	fs.nodes.record(n, attr)
}

// dropPages makes the kernel forget a range of a file.
func (fs *FS) dropPages(n *node, offset, length int64) {
	before := fs.nodes.state(n).told
	if pageAt(uint64(offset)) >= before.pagesEnd && before.pagesEnd != farPage {
		return // a notice costs several times as much as a small append
	}
	fs.notify(n, offset, length)
	if length == toEnd || pageAfter(uint64(offset+length)) >= before.pagesEnd && before.pagesEnd != farPage {
		fs.nodes.droppedFrom(n, uint64(offset), before.pageReads)
	}
}

// dropAttributes makes the kernel ask for a node's attributes before it uses them.
func (fs *FS) dropAttributes(n *node) { fs.notify(n, -1, 0) }

// notify is Device.Invalidate, counted for padsWithZeros.
func (fs *FS) notify(n *node, offset, length int64) {
	fs.nodes.update(func() { n.notices++ })
	fs.device.Invalidate(n.id, offset, length)
}

// padsWithZeros says that the kernel would misread the reply to a read of pages,
// given its length. It takes a short reply for the file's new end, unless it
// has had a notice since it asked. It then keeps the old size, and readers get zeros
// up to there. If the read fails instead, the kernel asks once more.
func (t told) padsWithZeros(before told, in *fuse.ReadIn, length int) bool {
	return t.notices != before.notices && in.Offset+uint64(length) < min(in.Offset+uint64(in.Size), before.size)
}

// record notes attributes that the kernel is about to get.
func (t *nodeTable) record(n *node, attr *rpc.Attr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.resized = n.resized || n.size != attr.Size
	n.size, n.version, n.expires = attr.Size, attr.Version, after(cacheTime)
	n.mode, n.owner = attr.Mode, fuse.Owner{Uid: attr.Uid, Gid: attr.Gid}
	n.hasXattrs = n.hasXattrs || attr.HasXattrs
}

// matches says whether the kernel checked permissions against these attributes,
// and knows this size.
func (t told) matches(attr *rpc.Attr) bool {
	return t.size == attr.Size && t.mode == attr.Mode && t.owner == fuse.Owner{Uid: attr.Uid, Gid: attr.Gid}
}

// readingPages must come before a read into the page cache is served. It returns
// what the kernel knows.
func (t *nodeTable) readingPages(n *node, end uint64) told {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.pageReads++
	n.pagesEnd = max(n.pagesEnd, pageAfter(end))
	return n.told
}

// readPages serves a read into the page cache.
func (fs *FS) readPages(ctx context.Context, f *file, in *fuse.ReadIn) (*client.View, error) {
	before := fs.nodes.readingPages(f.node, in.Offset+uint64(in.Size))
	view, err := f.View(ctx, int64(in.Offset), int(in.Size))
	if err == nil && fs.nodes.state(f.node).padsWithZeros(before, in, view.Len()) {
		view.Release()
		return nil, rpc.Errorf(rpc.Code_STALE, "the file was cut while it was being read")
	}
	return view, err
}

// droppedFrom notes that all pages from an offset on were dropped, unless some have been read since.
func (t *nodeTable) droppedFrom(n *node, offset uint64, pageReads uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.pageReads == pageReads {
		n.pagesEnd = min(n.pagesEnd, pageAt(offset))
	}
}

// wrote notes a write that ends at an offset, which the kernel takes as the size
// if it is larger. It returns what the kernel knew before.
func (t *nodeTable) wrote(n *node, end uint64) told {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := n.told
	n.size = max(n.size, end)
	return before
}

// takeResized clears resized, and returns it and whether the node is open.
func (t *nodeTable) takeResized(n *node) (resized, open bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	resized, n.resized = n.resized, false
	return resized, n.handles > 0
}
