package fuseops

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// fillEntry fills a reply that gives the kernel a reference to a file under a name, and counts the reference.
func (fs *FS) fillEntry(as name, attr *rpc.Attr, out *fuse.EntryOut) *node {
	n := fs.nodes.lookUp(as, attr)
	fs.describeEntry(n, attr, out)
	return n
}

func (fs *FS) describeEntry(n *node, attr *rpc.Attr, out *fuse.EntryOut) {
	fs.prepareAttrReply(n, attr)
	out.NodeId = n.id
	out.SetEntryTimeout(cacheTime)
	if attr.Mode&syscall.S_IFMT == syscall.S_IFREG {
		out.SetEntryTimeout(fs.retries.unseen.nameTime(n.id))
	}
	out.SetAttrTimeout(fs.attrTime(attr))
	fillAttr(&out.Attr, attr)
}

// cacheDirectories must follow each change, even one that failed. It forgets the cached
// attributes of the nodes that the change was about, and keeps those that the reply has.
// The kernel locks a directory while it changes it, so the replies come in order.
func (fs *FS) cacheDirectories(replied []*rpc.Attr, ids ...uint64) {
	for _, id := range ids {
		fs.directories.remove(id)
	}
	for _, attr := range replied {
		fs.directories.put(fs.nodes.idOf(attr), attr)
	}
}

// Lookup finds a name.
func (fs *FS) Lookup(_ <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	if base == "." || base == ".." {
		return fs.lookUpByHandle(ctx, in.NodeId, base, out)
	}
	fs.retries.unseen.noteLookup(in.Caller)
	wanted := name{in.NodeId, base}
	attr, err := fs.statEntry(ctx, wanted)
	if err != nil {
		fs.retries.lookedUp(in.Pid, wanted, in.NodeId, true)
		return fs.status(in.NodeId, err)
	}
	fs.directories.remove(inodeNumber(attr))
	n := fs.fillEntry(wanted, attr, out)
	fs.retries.lookedUp(in.Pid, wanted, n.id, attr.Mode&syscall.S_IFMT == syscall.S_IFREG)
	return fuse.OK
}

func (fs *FS) statEntry(ctx context.Context, of name) (*rpc.Attr, error) {
	ref, err := fs.entry(ctx, of)
	if err != nil {
		return nil, err
	}
	return fs.stat(ctx, ref)
}

// Mkdir makes a directory.
func (fs *FS) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNode(&in.InHeader, base, &rpc.Create{Mode: in.Mode&^syscall.S_IFMT | syscall.S_IFDIR, Umask: in.Umask}, out)
}

// Mknod makes a FIFO, a socket, a device or an empty file.
func (fs *FS) Mknod(_ <-chan struct{}, in *fuse.MknodIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNode(&in.InHeader, base, &rpc.Create{Mode: in.Mode, Umask: in.Umask, Device: in.Rdev}, out)
}

// Symlink makes a symbolic link.
func (fs *FS) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, base string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNode(in, base, &rpc.Create{Mode: syscall.S_IFLNK | 0o777, Target: []byte(target)}, out)
}

func (fs *FS) makeNode(in *fuse.InHeader, base string, create *rpc.Create, out *fuse.EntryOut) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	added := name{in.NodeId, base}
	create.Ref, create.Exclusive = fs.nodes.ref(added), true
	changed, err := fs.client.ByRef().Create(ctx, create)
	return fs.answerNewName(added, changed, err, out)
}

// Link gives a file another name.
func (fs *FS) Link(_ <-chan struct{}, in *fuse.LinkIn, base string, out *fuse.EntryOut) fuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	added := name{in.NodeId, base}
	changed, err := fs.client.ByRef().Link(ctx, &rpc.Link{From: fs.nodes.get(in.Oldnodeid).ref(), To: fs.nodes.ref(added)})
	return fs.answerNewName(added, changed, err, out)
}

// answerNewName gives the kernel the outcome of a change that adds a name.
func (fs *FS) answerNewName(added name, changed client.Changed, err error, out *fuse.EntryOut) fuse.Status {
	fs.cacheDirectories(changed.Directories, added.parent)
	if err == nil {
		fs.fillEntry(added, changed.Attr, out)
	}
	return fs.status(added.parent, err)
}

// Readlink reads a symbolic link, which the kernel then caches.
func (fs *FS) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	ctx := fs.begin(in)
	defer ctx.end()
	attr, err := fs.stat(ctx, fs.nodes.get(in.NodeId).ref())
	return attr.GetTarget(), fs.status(in.NodeId, err)
}

// Unlink moves a file's name to the trash.
func (fs *FS) Unlink(_ <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return fs.remove(in, base, rpc.Remove_FILE)
}

// Rmdir moves an empty directory to the trash.
func (fs *FS) Rmdir(_ <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return fs.remove(in, base, rpc.Remove_DIRECTORY)
}

func (fs *FS) remove(in *fuse.InHeader, base string, kind rpc.Remove_Kind) fuse.Status {
	removed := name{in.NodeId, base}
	caller, done := fs.remover(in, removed)
	defer done()
	ctx := fs.beginAs(in, caller, onFatalSignal)
	defer ctx.end()
	ref, err := fs.entry(ctx, removed)
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	remove := &rpc.Remove{Ref: ref, Kind: kind, Hold: fs.nodes.inodeToHold(removed)}
	changed, err := fs.client.ByRef().Remove(ctx, remove)
	fs.cacheDirectories(changed.Directories, in.NodeId)
	if err == nil {
		fs.moved(changed.Attr, removed, name{})
	}
	return fs.status(in.NodeId, err)
}

// Rename moves a name. What it replaces goes to the trash.
func (fs *FS) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldBase, newBase string) fuse.Status {
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return fuse.EINVAL
	}
	ctx := fs.beginDeleting(&in.InHeader)
	defer ctx.end()
	from, to := name{in.NodeId, oldBase}, name{in.Newdir, newBase}
	rename := &rpc.Rename{
		NoReplace: in.Flags&unix.RENAME_NOREPLACE != 0,
		Exchange:  in.Flags&unix.RENAME_EXCHANGE != 0,
		Hold:      fs.nodes.inodeToHold(to),
	}
	var err error
	if rename.From, err = fs.entry(ctx, from); err == nil {
		rename.To, err = fs.entry(ctx, to)
	}
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	changed, err := fs.client.ByRef().Rename(ctx, rename)
	fs.cacheDirectories(changed.Directories, from.parent, to.parent)
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	fs.moved(changed.Attr, from, to)
	if rename.Exchange {
		if other, err := fs.stat(ctx, rename.From); err == nil {
			fs.moved(other, to, from)
		}
	}
	return fuse.OK
}

func (fs *FS) moved(attr *rpc.Attr, from, to name) {
	fs.directories.remove(attr.Inode)
	fs.nodes.moved(attr, from, to)
}
