package fuseops

import (
	"bytes"
	"context"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/client"
	"dfs/rpc"
)

// openForExec is the kernel's __FMODE_EXEC, among the flags of an execve's open.
const openForExec = 0x20

// file is an open file description.
type file struct {
	*client.File
	node     *node
	opener   *rpc.Caller
	writable bool
	flushed  atomic.Bool // some copy of the descriptor has been closed
}

// openOptions keeps the flags that say how a descriptor reads and writes.
func openOptions(flags uint32) client.OpenOptions {
	return client.OpenOptions{Flag: int(flags & (unix.O_ACCMODE | unix.O_APPEND | unix.O_TRUNC | unix.O_SYNC)), Execute: flags&openForExec != 0}
}

// Open opens a file as it is now, whatever the kernel has cached.
func (fs *FS) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	begin, truncating := fs.begin, in.Flags&unix.O_TRUNC != 0
	if truncating {
		begin = fs.beginDeleting
	}
	ctx := begin(&in.InHeader)
	defer ctx.end()
	n, retry := fs.nodes.get(in.NodeId), fs.retries.takeRetry(&in.InHeader)
	lookedUp := retry || isUnseen(in.Caller) && fs.retries.unseen.followsLookup(n.id)
	opened, err := fs.openNode(ctx, n, openOptions(in.Flags), lookedUp)
	if rpc.CodeOf(err) == rpc.Code_STALE {
		if retry {
			return fuse.ENOENT
		}
		return fs.retries.requestRetry(&in.InHeader)
	}
	if err != nil {
		return fs.status(n.id, err)
	}
	if in.Mode&fuse.OPEN_KILL_SUIDGID != 0 { // go-fuse calls the request's open_flags Mode
		if err := fs.clearSetID(ctx, n); err != nil {
			fs.closeFile(ctx, opened, n.id)
			return fs.status(n.id, err)
		}
	}
	if truncating {
		fs.nodes.record(n, opened.Attr()) // the kernel drops its pages by itself
	} else if !fs.refresh(n, opened.Attr()) && !fs.forceSize(ctx, n, opened, in.Flags) {
		out.OpenFlags = fuse.FOPEN_DIRECT_IO
	}
	fs.addFile(fs.newFile(ctx, opened, n, in.Caller, in.Flags), out)
	return fuse.OK
}

var errOutdated = rpc.Errorf(rpc.Code_STALE, "the file is not what the kernel takes it for")

// openNode opens a node's file. It fails with STALE if the name, size or permissions that the
// kernel has cached are out of date. It does not check a name that the kernel has just looked up.
func (fs *FS) openNode(ctx context.Context, n *node, options client.OpenOptions, lookedUp bool) (*client.File, error) {
	known := fs.nodes.state(n)
	options.Name = fs.nodes.ref(known.name)
	if lookedUp || known.otherNameUntil == neverNamed {
		return fs.client.OpenAt(ctx, n.ref(), options)
	}
	if options.Name == nil || !known.otherNameUntil.passed() {
		return nil, errOutdated // the mount cannot know which name the program opened
	}
	options.Inode = n.inode
	opened, err := fs.client.OpenAt(ctx, options.Name, options)
	switch rpc.CodeOf(err) {
	case rpc.Code_OK:
	case rpc.Code_NOT_FOUND, rpc.Code_IS_DIRECTORY, rpc.Code_SYMLINK_LOOP, rpc.Code_INVALID, rpc.Code_UNSUPPORTED:
		return nil, errOutdated
	default:
		return nil, err
	}
	if attr := opened.Attr(); attr.Snapshot != n.snapshot || options.Flag&unix.O_TRUNC == 0 && (!known.matches(attr) || !fs.nodes.hasACLsOf(n, attr)) {
		fs.closeFile(ctx, opened, n.id)
		return nil, errOutdated
	}
	return opened, nil
}

// refresh brings the kernel's cache up to an open's attributes. It reports false
// if the size that the kernel has cannot be trusted, so that reads must bypass it.
func (fs *FS) refresh(n *node, attr *rpc.Attr) bool {
	current := fs.nodes.state(n).size == attr.Size
	fs.prepareAttrReply(n, attr)
	resized, open := fs.nodes.takeResized(n)
	if resized {
		fs.dropAttributes(n)
	}
	// While others read a growing file, the kernel may discard every new size that it gets.
	return current && (!resized || !open)
}

// forceSize gives the kernel the size that a reader's open found, where bypassing the page cache would make
// mmap fail with ENODEV. Such a kernel allows no mapped stores either, which Extend could overwrite.
// It reports false if it has done nothing.
func (fs *FS) forceSize(ctx context.Context, n *node, opened *client.File, flags uint32) bool {
	if fs.device.MapsDirectFiles() || flags&unix.O_ACCMODE != unix.O_RDONLY {
		return false
	}
	size := opened.Attr().Size
	if size == 0 {
		return true
	}
	view, err := opened.View(ctx, int64(size-1), 1)
	if err != nil {
		return false
	}
	defer view.Release()
	if last := bytes.Join(view.Slices, nil); len(last) == 1 { // or else the file has been cut since
		fs.nodes.readingPages(n, size)
		fs.device.Extend(n.id, size, last[0])
		fs.dropPages(n, int64(size-1), toEnd)
	}
	return true
}

// Create makes a file and opens it.
func (fs *FS) Create(_ <-chan struct{}, in *fuse.CreateIn, base string, out *fuse.CreateOut) fuse.Status {
	created := name{in.NodeId, base}
	retry := fs.retries.takeRetry(&in.InHeader)
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	err := fs.create(ctx, in, fs.nodes.ref(created), created, unix.O_CREAT|unix.O_EXCL, out)
	if rpc.CodeOf(err) != rpc.Code_EXISTS || in.Flags&unix.O_EXCL != 0 {
		return fs.status(in.NodeId, err)
	}
	// Another client has made the name since the kernel looked, so the kernel has
	// not checked this caller's access to it.
	if !retry && !isUnseen(in.Caller) {
		return fs.retries.requestRetry(&in.InHeader)
	}
	who := fs.callers.deleting(in.Caller)
	unchecked := client.WithCaller(ctx, &rpc.Caller{Uid: who.Uid, Gid: who.Gid, Groups: who.Groups, Name: who.Name, Process: who.Process})
	err = fs.create(unchecked, in, fs.nodes.ref(created), created, unix.O_CREAT, out)
	if err != nil && ctx.Err() == nil && isUnseen(in.Caller) { // only the kernel knows this caller's groups
		return fs.retries.requestRetry(&in.InHeader)
	}
	return fs.status(in.NodeId, err)
}

// Tmpfile makes a file that has no name.
func (fs *FS) Tmpfile(_ <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.status(in.NodeId, fs.create(ctx, in, fs.nodes.get(in.NodeId).ref(), name{}, unix.O_TMPFILE, out))
}

func (fs *FS) create(ctx context.Context, in *fuse.CreateIn, ref *rpc.Ref, as name, how int, out *fuse.CreateOut) error {
	options := openOptions(in.Flags)
	options.Flag |= how
	options.Mode, options.Umask = in.Mode&^syscall.S_IFMT, in.Umask
	opened, err := fs.client.OpenAt(ctx, ref, options)
	if err != nil {
		fs.cacheDirectories(nil, in.NodeId)
		return err
	}
	fs.cacheDirectories(opened.Directories(), in.NodeId)
	n := fs.fillEntry(as, opened.Attr(), &out.EntryOut)
	fs.addFile(fs.newFile(ctx, opened, n, in.Caller, in.Flags), &out.OpenOut)
	return nil
}

func (fs *FS) newFile(ctx context.Context, opened *client.File, n *node, thread fuse.Caller, flags uint32) *file {
	opener := client.CallerOf(ctx)
	if flags&unix.O_ACCMODE == unix.O_RDWR {
		// A mapped store may put the old contents in the trash. Its pages come with no
		// caller, and by then the opener may have exited or be in execve (see readStartTime).
		// So what the trash needs is read now.
		deleter := fs.callers.deleting(thread)
		opener = proto.CloneOf(opener)
		opener.Name, opener.Process = deleter.Name, deleter.Process
	}
	return &file{File: opened, node: n, opener: opener, writable: flags&unix.O_ACCMODE != unix.O_RDONLY}
}

func (fs *FS) addFile(f *file, out *fuse.OpenOut) {
	locked := fs.nodes.addHandle(f.node)
	out.Fh = fs.files.add(f)
	out.OpenFlags |= fuse.FOPEN_KEEP_CACHE // prepareAttrReply has dropped what was out of date
	if f.writable {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	} else if !locked {
		out.OpenFlags |= fuse.FOPEN_NOFLUSH
	}
}

// Flush serves the close of one copy of a descriptor.
func (fs *FS) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	return fs.withFile(&in.InHeader, in.Fh, onExit, func(ctx *request, f *file) (status fuse.Status) {
		f.flushed.Store(true)
		locked := fs.nodes.state(f.node).locked
		if f.writable {
			status = fs.flush(ctx, f)
		}
		if !locked {
			return status
		}
		// The locks must be released even if the flush failed or was interrupted.
		err := f.Unlock(ctx, in.LockOwner, false)
		if status.Ok() {
			status = fs.status(in.NodeId, err)
		}
		return status
	})
}

// Release serves the end of an open file description, and releases the locks that no FLUSH has released.
func (fs *FS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	f, ok := fs.files.get(in.Fh)
	if !ok {
		return
	}
	ctx := fs.beginAs(&in.InHeader, f.opener, onFatalSignal)
	defer ctx.end()
	// Mapped pages can come back after the last FLUSH. If the mount ends first, Close commits them.
	if f.writable && f.Flush(ctx) != nil && ctx.Err() != nil {
		return
	}
	if _, ours := fs.files.remove(in.Fh); ours {
		fs.closeFile(ctx, f.File, f.node.id)
		fs.nodes.removeHandle(f.node)
	}
}

// closeFile closes a file where no program can be told of a failure.
func (fs *FS) closeFile(ctx context.Context, opened *client.File, id uint64) {
	if err := opened.CloseContext(ctx); err != nil && ctx.Err() == nil {
		fs.warn("a file was closed with an error", id, err)
	}
}

// withFile serves a request on an open file, as the user who opened it.
func (fs *FS) withFile(in *fuse.InHeader, handle uint64, rule giveUp, serve func(*request, *file) fuse.Status) fuse.Status {
	f, ok := fs.files.get(handle)
	if !ok {
		return fuse.Status(syscall.ENOTCONN)
	}
	ctx := fs.beginAs(in, f.opener, rule)
	defer ctx.end()
	return serve(ctx, f)
}
