package fuseops

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/rpc"
)

// A file handle, as name_to_handle_at and the NFS server make it, holds a node id. That is the inode
// number, so the handle means the same file on every mount of the cluster. For a node that it does
// not have, the kernel looks up "." in that id. It looks up ".." to find a directory's path.

// lookUpByHandle serves those two lookups. The mount need not know the node.
func (fs *FS) lookUpByHandle(ctx context.Context, id uint64, base string, out *fuse.EntryOut) fuse.Status {
	ref := refOfNumber(id)
	if n := fs.nodes.get(id); n != nil {
		ref = n.ref()
	}
	if base == ".." {
		ref.Path = []byte(base)
	}
	attr, err := fs.stat(ctx, ref)
	if err == nil && fs.subtree != nil {
		err = fs.subtree.checkInside(ctx, attr)
	}
	if err != nil {
		return fs.status(id, err)
	}
	if base == "." && fs.nodes.idOf(attr) != id { // as for a subtree's root, by the handle that other mounts give it
		return fuse.Status(syscall.ESTALE)
	}
	fs.describeEntry(fs.nodes.lookUpUnnamed(attr), attr, out)
	return fuse.OK
}

// refOfNumber undoes inodeNumber.
func refOfNumber(number uint64) *rpc.Ref {
	if number&snapshotBit == 0 {
		return &rpc.Ref{Inode: number}
	}
	ref := &rpc.Ref{Inode: number & (1<<inodeBits - 1), Snapshot: uint32(number &^ snapshotBit >> inodeBits)}
	if inodeNumber(&rpc.Attr{Inode: ref.Inode, Snapshot: rpc.SnapshotDirectory}) == number {
		ref.Snapshot = rpc.SnapshotDirectory
	}
	return ref
}
