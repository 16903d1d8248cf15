package fuseops

import (
	"context"
	"math"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/internal/access"
	"dfs/rpc"
)

const (
	// ioSize is st_blksize, by which programs size their buffers.
	ioSize = 128 << 10
	// sectorSize is the unit of st_blocks.
	sectorSize = 512
	// spaceUnit is the unit of statfs.
	spaceUnit = 4096
)

func fillAttr(out *fuse.Attr, attr *rpc.Attr) {
	*out = fuse.Attr{
		Ino:     inodeNumber(attr),
		Size:    attr.Size,
		Blocks:  (attr.Stored + sectorSize - 1) / sectorSize,
		Mode:    attr.Mode,
		Nlink:   attr.Links,
		Owner:   fuse.Owner{Uid: attr.Uid, Gid: attr.Gid},
		Rdev:    attr.Device,
		Blksize: ioSize,
	}
	out.Atime, out.Atimensec = splitTime(attr.Atime)
	out.Mtime, out.Mtimensec = splitTime(attr.Mtime)
	out.Ctime, out.Ctimensec = splitTime(attr.Ctime)
}

// splitTime returns a time as seconds and nanoseconds. The kernel reads the seconds as signed.
func splitTime(nanoseconds int64) (uint64, uint32) {
	t := time.Unix(0, nanoseconds)
	return uint64(t.Unix()), uint32(t.Nanosecond())
}

// joinTime undoes splitTime. As on a local disk, a time that cannot be stored
// becomes the nearest that can.
func joinTime(seconds uint64, nanoseconds uint32) int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return min(max(int64(seconds), -limit), limit)*int64(time.Second) + int64(nanoseconds)
}

func (fs *FS) stat(ctx context.Context, ref *rpc.Ref) (*rpc.Attr, error) {
	keeper := fs.keeperForStatx()
	attr, err := fs.client.ByRef().Stat(ctx, ref)
	keeper.keep(attr)
	return attr, err
}

func (fs *FS) setAttr(ctx context.Context, n *node, change *rpc.AttrChange) (*rpc.Attr, error) {
	changed, err := fs.client.ByRef().SetAttr(ctx, &rpc.SetAttr{Ref: n.ref(), Change: change})
	return changed.Attr, err
}

// GetAttr serves stat, and the kernel's checks of permission and size.
func (fs *FS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	attr, left, status := fs.attrForKernel(&in.InHeader, in.Flags(), in.Fh())
	if status.Ok() {
		fillAttr(&out.Attr, attr)
		out.SetTimeout(left)
	}
	return status
}

// attrForKernel returns the attributes that the reply to a GETATTR or STATX must have, and how long they hold.
func (fs *FS) attrForKernel(in *fuse.InHeader, flags uint32, handle uint64) (*rpc.Attr, time.Duration, fuse.Status) {
	n := fs.nodes.get(in.NodeId)
	attr, left := fs.directories.get(n.id)
	if left == 0 {
		if fs.isFromUnmounter(in) {
			return nil, 0, fuse.EAGAIN
		}
		ctx := fs.begin(in)
		defer ctx.end()
		var err error
		if attr, err = fs.statNode(ctx, n); err != nil {
			return nil, 0, fs.status(n.id, err)
		}
		f, open := fs.files.get(handle)
		if open && flags&fuse.FUSE_GETATTR_FH != 0 {
			if err := f.CheckLocks(ctx); err != nil {
				return nil, 0, fs.status(n.id, err)
			}
		}
		left = fs.attrTime(attr)
	}
	fs.prepareAttrReply(n, attr)
	return attr, left, fuse.OK
}

// statNode is stat for a node whose file may have been removed. The namenode keeps a removed
// file only if it is regular and open. A program may also still use a removed directory
// or FIFO, so for those statNode answers from what the kernel last got.
func (fs *FS) statNode(ctx context.Context, n *node) (*rpc.Attr, error) {
	attr, err := fs.stat(ctx, n.ref())
	if rpc.CodeOf(err) != rpc.Code_STALE {
		return attr, err
	}
	last, now := fs.nodes.state(n), time.Now().UnixNano()
	if last.mode&syscall.S_IFMT == syscall.S_IFREG {
		return nil, err
	}
	return &rpc.Attr{
		Inode: n.inode, Snapshot: n.snapshot, Mode: last.mode, Uid: last.owner.Uid, Gid: last.owner.Gid,
		Size: last.size, Atime: now, Mtime: now, Ctime: now,
	}, nil
}

// SetAttr serves truncate, chmod, chown and utimes.
func (fs *FS) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := fs.nodes.get(in.NodeId)
	fs.directories.remove(n.id)
	serve := fs.changeAttr
	if in.Valid&fuse.FATTR_SIZE != 0 {
		serve = fs.truncate
	}
	attr, status := serve(in, n)
	if status.Ok() {
		fillAttr(&out.Attr, attr)
		out.SetTimeout(fs.attrTime(attr))
	}
	return status
}

func (fs *FS) changeAttr(in *fuse.SetAttrIn, n *node) (*rpc.Attr, fuse.Status) {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	// A chown clears the setuid and setgid bits. The namenode does that, except for
	// chown(-1, -1): that arrives as an empty request, whose permission the kernel has not checked.
	if in.Valid == 0 && (in.Caller.Uid == 0 || in.Caller.Uid == fs.nodes.state(n).owner.Uid) {
		if err := fs.clearSetID(ctx, n); err != nil {
			return nil, fs.status(n.id, err)
		}
	}
	attr, err := fs.setAttr(ctx, n, attrChange(in))
	if err != nil {
		return nil, fs.status(n.id, err)
	}
	fs.prepareAttrReply(n, attr)
	return attr, fuse.OK
}

func attrChange(in *fuse.SetAttrIn) *rpc.AttrChange {
	change := &rpc.AttrChange{
		AtimeNow: in.Valid&fuse.FATTR_ATIME_NOW != 0,
		MtimeNow: in.Valid&fuse.FATTR_MTIME_NOW != 0,
	}
	if mode, ok := in.GetMode(); ok {
		change.Mode = &mode
	}
	if uid, ok := in.GetUID(); ok {
		change.Uid = &uid
	}
	if gid, ok := in.GetGID(); ok {
		change.Gid = &gid
	}
	if in.Valid&fuse.FATTR_ATIME != 0 && !change.AtimeNow {
		change.Atime = new(joinTime(in.Atime, in.Atimensec))
	}
	if in.Valid&fuse.FATTR_MTIME != 0 && !change.MtimeNow {
		change.Mtime = new(joinTime(in.Mtime, in.Mtimensec))
	}
	return change
}

// truncate serves truncate and ftruncate, after which the kernel drops its pages.
func (fs *FS) truncate(in *fuse.SetAttrIn, n *node) (*rpc.Attr, fuse.Status) {
	ctx := fs.beginDeleting(&in.InHeader)
	defer ctx.end()
	if in.Valid&fuse.FATTR_KILL_SUIDGID != 0 {
		if err := fs.clearSetID(ctx, n); err != nil {
			return nil, fs.status(n.id, err)
		}
	}
	var attr *rpc.Attr
	var err error
	f, open := fs.files.get(in.Fh)
	if open && in.Valid&fuse.FATTR_FH != 0 {
		if in.Valid&fuse.FATTR_LOCKOWNER != 0 {
			f.UseLocksOf(in.LockOwner)
		}
		err = f.TruncateContext(ctx, int64(in.Size))
		attr = f.Attr()
	} else {
		attr, err = fs.client.TruncateAt(ctx, n.ref(), fs.nodes.ref(fs.nodes.state(n).name), int64(in.Size))
	}
	if err == nil {
		fs.nodes.record(n, attr)
	}
	return attr, fs.writeStatus(n.id, err)
}

// clearSetID clears the setuid and setgid bits. Call it before a user other than root changes a file's contents.
func (fs *FS) clearSetID(ctx context.Context, n *node) error {
	if mode := fs.nodes.state(n).mode; access.WithoutSetID(mode) == mode {
		return nil
	}
	attr, err := fs.stat(ctx, n.ref())
	if err != nil {
		return err
	}
	_, err = fs.setAttr(ctx, n, &rpc.AttrChange{Mode: new(access.WithoutSetID(attr.Mode) &^ syscall.S_IFMT)})
	// A namenode that does not trust this mount refuses the chmod, and clears the bits itself at the commit.
	if err != nil && rpc.CodeOf(err) != rpc.Code_NOT_PERMITTED {
		return err
	}
	fs.nodes.setMode(n, access.WithoutSetID(attr.Mode))
	fs.dropAttributes(n)
	return nil
}

// StatFs serves df.
func (fs *FS) StatFs(_ <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	if fs.isFromUnmounter(in) {
		return fuse.EAGAIN
	}
	ctx := fs.begin(in)
	defer ctx.end()
	space, err := fs.client.ByRef().Space(ctx, fs.nodes.get(in.NodeId).ref())
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	*out = fuse.StatfsOut{
		Blocks:  space.GetTotalBytes() / spaceUnit,
		Bfree:   space.GetFreeBytes() / spaceUnit,
		Bavail:  space.GetFreeBytes() / spaceUnit,
		Files:   space.GetTotalFiles(),
		Ffree:   space.GetFreeFiles(),
		Bsize:   spaceUnit,
		Frsize:  spaceUnit,
		NameLen: rpc.MaxNameLength,
	}
	return fuse.OK
}
