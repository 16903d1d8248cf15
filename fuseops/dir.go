package fuseops

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/client"
	"dfs/rpc"
)

// The fewest bytes that an entry takes in a reply, without and with its attributes.
const (
	minEntrySize     = 32
	minPlusEntrySize = 160
)

// OpenDir starts a listing.
func (fs *FS) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.Fh = fs.listings.add(new(listing))
	return fuse.OK
}

// ReleaseDir ends a listing.
func (fs *FS) ReleaseDir(in *fuse.ReleaseIn) {
	open, ok := fs.listings.remove(in.Fh)
	if !ok {
		return
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	if open.traversal != nil {
		fs.callers.traversals.release(open.traversal)
	}
}

// ReadDir lists names.
func (fs *FS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.readDir(in, minEntrySize, func(entry fuse.DirEntry, _ *rpc.Attr) bool {
		return out.AddDirEntry(entry)
	})
}

// ReadDirPlus lists names, and saves the kernel a look-up of each.
func (fs *FS) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.readDir(in, minPlusEntrySize, func(entry fuse.DirEntry, attr *rpc.Attr) bool {
		found := out.AddDirLookupEntry(entry)
		if found != nil && attr != nil {
			fs.fillEntry(name{in.NodeId, entry.Name}, attr, found)
		}
		return found != nil
	})
}

// readDir passes the entries from the request's offset on to add, until add says that the reply is full.
func (fs *FS) readDir(in *fuse.ReadIn, entrySize int, add func(fuse.DirEntry, *rpc.Attr) bool) fuse.Status {
	dir := fs.nodes.get(in.NodeId)
	open, _ := fs.listings.get(in.Fh)
	open.mu.Lock()
	defer open.mu.Unlock()
	fs.noteListing(&in.InHeader, open)
	if in.Offset == 0 {
		open.rewind(0)
	}
	dots := []fuse.DirEntry{
		{Name: ".", Mode: syscall.S_IFDIR, Ino: fs.nodes.numberOf(dir.id)},
		{Name: "..", Mode: syscall.S_IFDIR, Ino: fs.nodes.numberOf(fs.nodes.state(dir).name.parent)},
	}
	from := int(in.Offset)
	for ; from < len(dots); from++ {
		add(dots[from], nil) // a reply has room for at least a page
	}
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	list := func(after string, limit int) (client.Page, error) {
		keeper := fs.keeperForStatx()
		page, err := fs.client.ByRef().List(ctx, dir.ref(), after, limit)
		if err == nil && fs.subtree != nil {
			page.Entries, err = fs.subtree.filter(ctx, dir, page.Entries)
		}
		for _, entry := range page.Entries {
			keeper.keep(entry.Attr)
		}
		return page, err
	}
	return fs.status(dir.id, open.read(from-len(dots), int(in.Size)/entrySize, list, add))
}
