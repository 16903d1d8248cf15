package fuseops

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/rpc"
)

// enter gives the kernel a reference to a file under a name.
func (fs *FS) enter(as name, attr *rpc.Attr, out *fuse.EntryOut) *node {
	n := fs.nodes.lookUp(as, attr)
	fs.tell(n, attr)
	out.NodeId = n.id
	out.SetEntryTimeout(cacheTime)
	out.SetAttrTimeout(fs.attrTime(attr))
	fillAttr(&out.Attr, attr)
	return n
}

// changed keeps the attributes that a change has left its directories with. The
// kernel locks a directory while it changes it, so they come in order.
func (fs *FS) changed(directories []*rpc.Attr, ids ...uint64) {
	for _, id := range ids {
		fs.directories.remove(id)
	}
	for _, attr := range directories {
		fs.directories.put(attr.Inode, attr)
	}
}

// change sends a request that changes the given directories.
func (fs *FS) change(ctx context.Context, request *rpc.Request, directories ...uint64) (*rpc.Attr, error) {
	reply, err := fs.client.Call(ctx, request)
	fs.changed(reply.GetDirectories(), directories...)
	return reply.GetAttr(), err
}

// Lookup finds a name.
func (fs *FS) Lookup(_ <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	wanted := name{in.NodeId, base}
	attr, err := fs.stat(ctx, fs.nodes.ref(wanted))
	if err != nil {
		fs.retries.lookedUp(in.Pid, wanted, in.NodeId, true)
		return fs.status(in.NodeId, err)
	}
	fs.directories.remove(inodeNumber(attr))
	fs.retries.lookedUp(in.Pid, wanted, fs.enter(wanted, attr, out).id, attr.Mode&syscall.S_IFMT == syscall.S_IFREG)
	return fuse.OK
}

// Mkdir makes a directory.
func (fs *FS) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNode(&in.InHeader, base, &rpc.Create{Mode: in.Mode&^syscall.S_IFMT | syscall.S_IFDIR}, out)
}

// Mknod makes a FIFO, a socket, a device or an empty file.
func (fs *FS) Mknod(_ <-chan struct{}, in *fuse.MknodIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNode(&in.InHeader, base, &rpc.Create{Mode: in.Mode, Device: in.Rdev}, out)
}

// Symlink makes a symbolic link.
func (fs *FS) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, base string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNode(in, base, &rpc.Create{Mode: syscall.S_IFLNK | 0o777, Target: []byte(target)}, out)
}

func (fs *FS) makeNode(in *fuse.InHeader, base string, create *rpc.Create, out *fuse.EntryOut) fuse.Status {
	create.Ref, create.Exclusive = fs.nodes.ref(name{in.NodeId, base}), true
	return fs.addName(in, base, &rpc.Request{Op: &rpc.Request_Create{Create: create}}, out)
}

// Link gives a file another name.
func (fs *FS) Link(_ <-chan struct{}, in *fuse.LinkIn, base string, out *fuse.EntryOut) fuse.Status {
	link := &rpc.Link{From: fs.nodes.get(in.Oldnodeid).ref(), To: fs.nodes.ref(name{in.NodeId, base})}
	return fs.addName(&in.InHeader, base, &rpc.Request{Op: &rpc.Request_Link{Link: link}}, out)
}

func (fs *FS) addName(in *fuse.InHeader, base string, request *rpc.Request, out *fuse.EntryOut) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	attr, err := fs.change(ctx, request, in.NodeId)
	if err == nil {
		fs.enter(name{in.NodeId, base}, attr, out)
	}
	return fs.status(in.NodeId, err)
}

// Readlink reads a symbolic link, which the kernel then keeps.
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
	ctx := fs.beginDeleting(in)
	defer ctx.end()
	removed := name{in.NodeId, base}
	remove := &rpc.Remove{Ref: fs.nodes.ref(removed), Kind: kind, Hold: fs.nodes.held(removed)}
	attr, err := fs.change(ctx, &rpc.Request{Op: &rpc.Request_Remove{Remove: remove}}, in.NodeId)
	if err == nil {
		fs.moved(attr, removed, name{})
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
		From:      fs.nodes.ref(from),
		To:        fs.nodes.ref(to),
		NoReplace: in.Flags&unix.RENAME_NOREPLACE != 0,
		Exchange:  in.Flags&unix.RENAME_EXCHANGE != 0,
		Hold:      fs.nodes.held(to),
	}
	attr, err := fs.change(ctx, &rpc.Request{Op: &rpc.Request_Rename{Rename: rename}}, from.parent, to.parent)
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	fs.moved(attr, from, to)
	if rename.Exchange {
		if other, err := fs.stat(ctx, fs.nodes.ref(from)); err == nil {
			fs.moved(other, to, from)
		}
	}
	return fuse.OK
}

func (fs *FS) moved(attr *rpc.Attr, from, to name) {
	fs.directories.remove(attr.Inode)
	fs.nodes.moved(attr, from, to)
}
