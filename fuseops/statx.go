package fuseops

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/rpc"
)

var statxAttributes = flagFormat{appendOnly: unix.STATX_ATTR_APPEND, immutable: unix.STATX_ATTR_IMMUTABLE}

// Statx is GetAttr with a birth time. The kernel sends it only for a program that asks for that
// time, as stat does and ls -l does not.
func (fs *FS) Statx(_ <-chan struct{}, in *fuse.StatxIn, out *fuse.StatxOut) fuse.Status {
	n, status := fs.nodes.get(in.NodeId), fuse.OK
	defer fs.statx.forget(n)
	attr, left := fs.keptAttr(n)
	if left > 0 {
		fs.prepareAttrReply(n, attr)
	} else {
		attr, left, status = fs.attrForKernel(&in.InHeader, in.GetattrFlags, in.Fh)
	}
	if status.Ok() {
		out.Statx = statxOf(attr)
		out.SetTimeout(left)
	}
	return status
}

func statxOf(attr *rpc.Attr) fuse.Statx {
	var basic fuse.Attr
	fillAttr(&basic, attr)
	statx := fuse.Statx{
		Mask: unix.STATX_BASIC_STATS, Ino: basic.Ino, Size: basic.Size, Blocks: basic.Blocks, Blksize: basic.Blksize,
		Mode: uint16(basic.Mode), Nlink: basic.Nlink, Uid: basic.Uid, Gid: basic.Gid,
		Atime: statxTime(attr.Atime), Mtime: statxTime(attr.Mtime), Ctime: statxTime(attr.Ctime), Btime: statxTime(attr.Birth),
		RdevMajor: unix.Major(uint64(basic.Rdev)), RdevMinor: unix.Minor(uint64(basic.Rdev)),
		Attributes:     uint64(statxAttributes.encode(attr.Protection)),
		AttributesMask: unix.STATX_ATTR_APPEND | unix.STATX_ATTR_IMMUTABLE,
	}
	if attr.Birth != 0 {
		statx.Mask |= unix.STATX_BTIME
	}
	return statx
}

func statxTime(nanoseconds int64) (t fuse.SxTime) {
	t.Sec, t.Nsec = splitTime(nanoseconds)
	return t
}
