package fuseops

import (
	"encoding/binary"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/rpc"
)

// flagFormat is one of the two forms in which <linux/fs.h> passes the flags of chattr. Each begins with 32 bits of flags.
type flagFormat struct{ appendOnly, immutable uint32 }

var (
	inodeFlags = flagFormat{appendOnly: 0x20, immutable: 0x10} // FS_APPEND_FL and FS_IMMUTABLE_FL
	fsxattr    = flagFormat{appendOnly: 0x10, immutable: 0x08} // FS_XFLAG_APPEND and FS_XFLAG_IMMUTABLE
)

// The commands for struct fsxattr, which package unix lacks. Their directions are coded as those of the other pair.
const (
	directionBits = 0xe0000000
	fsxattrSize   = 28
	getFSXattr    = unix.FS_IOC_GETFLAGS&directionBits | fsxattrSize<<16 | 'X'<<8 | 31
	setFSXattr    = unix.FS_IOC_SETFLAGS&directionBits | fsxattrSize<<16 | 'X'<<8 | 32
)

// Ioctl serves lsattr and chattr.
func (fs *FS) Ioctl(_ <-chan struct{}, in *fuse.IoctlIn, argument []byte, _ *fuse.IoctlOut, result []byte) fuse.Status {
	switch {
	case in.Cmd == unix.FS_IOC_GETFLAGS && len(result) >= 4:
		return fs.getFlags(&in.InHeader, inodeFlags, result)
	case in.Cmd == getFSXattr && len(result) >= 4:
		return fs.getFlags(&in.InHeader, fsxattr, result)
	case in.Cmd == unix.FS_IOC_SETFLAGS && len(argument) >= 4:
		return fs.setFlags(&in.InHeader, inodeFlags, argument[:4])
	case in.Cmd == setFSXattr && len(argument) >= 4:
		return fs.setFlags(&in.InHeader, fsxattr, argument)
	}
	return fuse.Status(unix.ENOTTY)
}

func (fs *FS) getFlags(in *fuse.InHeader, format flagFormat, result []byte) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	attr, err := fs.statNode(ctx, fs.nodes.get(in.NodeId))
	if err != nil {
		return fs.status(in.NodeId, err)
	}
	clear(result)
	binary.NativeEndian.PutUint32(result, format.encode(attr.Protection))
	return fuse.OK
}

func (fs *FS) setFlags(in *fuse.InHeader, format flagFormat, argument []byte) fuse.Status {
	n, flags := fs.nodes.get(in.NodeId), binary.NativeEndian.Uint32(argument)
	protection := &rpc.Protection{AppendOnly: flags&format.appendOnly != 0, Immutable: flags&format.immutable != 0}
	hasOtherFields := slices.ContainsFunc(argument[4:], func(b byte) bool { return b != 0 })
	if flags != format.encode(protection) || hasOtherFields {
		err := rpc.Errorf(rpc.Code_UNSUPPORTED, "of chattr's attributes, dfs has only a and i")
		fs.warn("an attribute was refused", n.id, err)
		return fs.status(n.id, err)
	}
	ctx := fs.begin(in)
	defer ctx.end()
	_, err := fs.client.ByRef().SetProtection(ctx, &rpc.SetProtection{Ref: n.ref(), Protection: protection})
	fs.directories.remove(n.id)
	if err != nil {
		fs.warn("an attribute was refused", n.id, err)
		return fs.status(n.id, err)
	}
	fs.dropAttributes(n) // the ctime has changed
	return fuse.OK
}

func (f flagFormat) encode(protection *rpc.Protection) (flags uint32) {
	if protection.GetAppendOnly() {
		flags |= f.appendOnly
	}
	if protection.GetImmutable() {
		flags |= f.immutable
	}
	return flags
}
