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
// To drop pages, the kernel waits for reads of them, and writes mapped ones back. So
// dropping them while serving a read, a mapped write or a truncate would deadlock. A drop
// also makes the kernel discard the attributes of the reply that follows, and ask again.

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

// kernelView is what the kernel has been told of a node. nodeTable.mu guards it.
type kernelView struct {
	size    uint64
	version uint64  // no cached page is from an older version of the file
	expires instant // when the kernel stops trusting these attributes
	mode    uint32
	owner   fuse.Owner
	// pageReads counts the reads into the page cache. It wraps.
	pageReads uint32
	// pagesEnd is a page at and after which none is cached, or farPage.
	pagesEnd page
	// invalidations counts the times that the kernel was told to drop pages or attributes. It wraps.
	invalidations uint8
	// resized says that a reply has changed the size since the last open. The
	// kernel may have discarded it, or taken an older one after it.
	resized bool
	// xattrs never loses a kind, as replies can overtake each other.
	xattrs xattrKinds
	// locked says that a process of this mount may hold a fcntl lock on the file.
	locked bool
}

// prepareAttrReply must come before every reply that carries a node's attributes.
// It drops the pages that they make stale.
func (fs *FS) prepareAttrReply(n *node, attr *rpc.Attr) {
	before := fs.nodes.state(n).kernelView
	if before.version != attr.Version || before.size != attr.Size {
		fs.dropPages(n, 0, toEnd)
	}
	fs.refreshACLs(n, attr)
	fs.nodes.record(n, attr)
}

// dropPages makes the kernel forget a range of a file.
func (fs *FS) dropPages(n *node, offset, length int64) {
	before := fs.nodes.state(n).kernelView
	if pageAt(uint64(offset)) >= before.pagesEnd && before.pagesEnd != farPage {
		return // no such page is cached, and an invalidation costs several times as much as a small append
	}
	fs.invalidate(n, offset, length)
	if length == toEnd || pageAfter(uint64(offset+length)) >= before.pagesEnd && before.pagesEnd != farPage {
		fs.nodes.droppedFrom(n, uint64(offset), before.pageReads)
	}
}

// dropAttributes makes the kernel ask for a node's attributes before it uses them.
func (fs *FS) dropAttributes(n *node) { fs.invalidate(n, -1, 0) }

// invalidate is Device.Invalidate, counted for padsWithZeros.
func (fs *FS) invalidate(n *node, offset, length int64) {
	fs.nodes.countInvalidation(n)
	fs.device.Invalidate(n.id, offset, length)
}

// padsWithZeros says whether the kernel would misread a reply of some length to a read of
// pages. The kernel takes a short reply for the file's new end. But if it has had an
// invalidation since it asked, it keeps the old size, and readers get zeros up to
// there. Such a read must fail instead, and the kernel then asks once more.
func (v kernelView) padsWithZeros(before kernelView, in *fuse.ReadIn, length int) bool {
	return v.invalidations != before.invalidations && in.Offset+uint64(length) < min(in.Offset+uint64(in.Size), before.size)
}

// record notes attributes that the kernel is about to get.
func (t *nodeTable) record(n *node, attr *rpc.Attr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.resized = n.resized || n.size != attr.Size
	n.size, n.version, n.expires = attr.Size, attr.Version, after(cacheTime)
	n.mode, n.owner = attr.Mode, fuse.Owner{Uid: attr.Uid, Gid: attr.Gid}
	n.xattrs |= kindsOf(attr)
}

// setMode notes a mode that the kernel is about to fetch.
func (t *nodeTable) setMode(n *node, mode uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.mode = mode
}

func (t *nodeTable) addXattrKinds(n *node, kinds xattrKinds) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.xattrs |= kinds
}

func (t *nodeTable) countInvalidation(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.invalidations++
}

// matches says whether the kernel checked permissions against these attributes,
// and knows this size.
func (v kernelView) matches(attr *rpc.Attr) bool {
	return v.size == attr.Size && v.mode == attr.Mode && v.owner == fuse.Owner{Uid: attr.Uid, Gid: attr.Gid}
}

// readingPages must come before a read into the page cache is served. It returns
// what the kernel knows.
func (t *nodeTable) readingPages(n *node, end uint64) kernelView {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.pageReads++
	n.pagesEnd = max(n.pagesEnd, pageAfter(end))
	return n.kernelView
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
func (t *nodeTable) wrote(n *node, end uint64) kernelView {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := n.kernelView
	n.size = max(n.size, end)
	return before
}

// takeResized returns the resized flag and clears it. It also says whether the node is open.
func (t *nodeTable) takeResized(n *node) (resized, open bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	resized, n.resized = n.resized, false
	return resized, n.handles > 0
}
