package fuseops

import (
	"context"
	"math"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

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

// splitTime returns a time as the kernel has it. The seconds are really signed.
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
	reply, err := fs.client.Call(ctx, &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: ref}}})
	return reply.GetAttr(), err
}

func (fs *FS) setAttr(ctx context.Context, n *node, change *rpc.AttrChange) (*rpc.Attr, error) {
	reply, err := fs.client.Call(ctx, &rpc.Request{Op: &rpc.Request_SetAttr{SetAttr: &rpc.SetAttr{Ref: n.ref(), Change: change}}})
	return reply.GetAttr(), err
}

// GetAttr serves stat, and the kernel's checks of permission and size.
func (fs *FS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := fs.nodes.get(in.NodeId)
	attr, left := fs.directories.get(n.id)
	if left == 0 {
		ctx := fs.begin(&in.InHeader)
		defer ctx.end()
		var err error
		if attr, err = fs.statNode(ctx, n); err != nil {
			return fs.status(n.id, err)
		}
		if f, open := fs.files.get(in.Fh()); open && in.Flags()&fuse.FUSE_GETATTR_FH != 0 {
			if err := f.CheckLocks(ctx); err != nil {
				return fs.status(n.id, err)
			}
		}
		left = fs.attrTime(attr)
	}
	fs.tell(n, attr)
	fillAttr(&out.Attr, attr)
	out.SetTimeout(left)
	return fuse.OK
}

// statNode is stat for what may have been removed. Only regular files are held
// while they are open, but a program may also sit in a directory or read a FIFO.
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
	// The namenode drops privileges on a chown, but one that names no ids arrives
	// empty, and with nothing checked.
	if in.Valid == 0 && (in.Caller.Uid == 0 || in.Caller.Uid == fs.nodes.state(n).owner.Uid) {
		if err := fs.dropPrivileges(ctx, n); err != nil {
			return nil, fs.status(n.id, err)
		}
	}
	attr, err := fs.setAttr(ctx, n, attrChange(in))
	if err != nil {
		return nil, fs.status(n.id, err)
	}
	fs.tell(n, attr)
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
		if err := fs.dropPrivileges(ctx, n); err != nil {
			return nil, fs.status(n.id, err)
		}
	}
	var attr *rpc.Attr
	var err error
	if f, open := fs.files.get(in.Fh); open && in.Valid&fuse.FATTR_FH != 0 {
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

// withoutPrivileges clears the setuid bit, and the setgid bit of a program.
func withoutPrivileges(mode uint32) uint32 {
	if mode&syscall.S_IFMT == syscall.S_IFDIR {
		return mode
	}
	if mode&syscall.S_IXGRP != 0 {
		mode &^= syscall.S_ISGID
	}
	return mode &^ syscall.S_ISUID
}

// dropPrivileges comes before an ordinary user changes a file's contents.
func (fs *FS) dropPrivileges(ctx context.Context, n *node) error {
	if mode := fs.nodes.state(n).mode; withoutPrivileges(mode) == mode {
		return nil
	}
	attr, err := fs.stat(ctx, n.ref())
	if err != nil {
		return err
	}
	_, err = fs.setAttr(ctx, n, &rpc.AttrChange{Mode: new(withoutPrivileges(attr.Mode) &^ syscall.S_IFMT)})
	// A namenode that does not take this mount's word clears the bits at the commit.
	if err != nil && rpc.CodeOf(err) != rpc.Code_NOT_PERMITTED {
		return err
	}
	fs.nodes.update(func() { n.mode = withoutPrivileges(attr.Mode) })
	fs.dropAttributes(n)
	return nil
}

// StatFs serves df.
func (fs *FS) StatFs(_ <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	reply, err := fs.client.Call(ctx, &rpc.Request{Op: &rpc.Request_StatFs{StatFs: &rpc.StatFS{Ref: fs.nodes.get(in.NodeId).ref()}}})
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	space := reply.GetSpace()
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
