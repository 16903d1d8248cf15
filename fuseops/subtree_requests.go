package fuseops

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/rpc"
)

// These attributes are on every file of a mount with a subdirectory, and on no other mount.
const (
	// SubdirXattr is the path that the mount's root has in the cluster.
	SubdirXattr = "system.dfs.subdir"
	// TrashViewXattr is empty. It is absent if the root has an entry of its own that is called .trash.
	TrashViewXattr = "system.dfs.trash_view"
)

// SetRoot has the mount show only the directory at a clean, absolute path. Call it before Serve. It looks the
// directory up, and says what is wrong with it. If ctx ends first, the kernel's first request looks it up.
func (fs *FS) SetRoot(ctx context.Context, path string) error {
	fs.subtree = newSubtree(fs.client.ByRef(), fs.nodes, path)
	_, err := fs.subtree.locate(ctx)
	return err
}

// entry returns the entry of the cluster that a name on the mount stands for.
func (fs *FS) entry(ctx context.Context, of name) (*rpc.Ref, error) {
	if fs.subtree != nil {
		return fs.subtree.entry(ctx, of)
	}
	return fs.nodes.ref(of), nil
}

// subtreeFS has the requests that differ on a mount with a subdirectory. The kernel asks for the root's
// attributes before it looks into the root, so those requests are where the mount checks what its root is.
type subtreeFS struct{ *FS }

func (fs subtreeFS) checkRoot(in *fuse.InHeader) fuse.Status {
	if in.NodeId != fuse.FUSE_ROOT_ID {
		return fuse.OK
	}
	if _, fresh := fs.subtree.lastPath(); fresh {
		return fuse.OK
	}
	if fs.isFromUnmounter(in) {
		return fuse.EAGAIN
	}
	ctx := fs.begin(in)
	defer ctx.end()
	_, err := fs.subtree.locate(ctx)
	if isAbsent(err) {
		fs.warn("the mount's subdirectory cannot be used", in.NodeId, err)
		fs.dropAttributes(fs.nodes.get(in.NodeId)) // or the kernel would go on entering the root
	}
	return fs.status(in.NodeId, err)
}

func (fs subtreeFS) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if status := fs.checkRoot(&in.InHeader); !status.Ok() {
		return status
	}
	return fs.FS.GetAttr(cancel, in, out)
}

func (fs subtreeFS) Statx(cancel <-chan struct{}, in *fuse.StatxIn, out *fuse.StatxOut) fuse.Status {
	if status := fs.checkRoot(&in.InHeader); !status.Ok() {
		return status
	}
	return fs.FS.Statx(cancel, in, out)
}

func (fs subtreeFS) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if status := fs.checkRoot(&in.InHeader); !status.Ok() {
		return status
	}
	return fs.FS.SetAttr(cancel, in, out)
}

func (fs subtreeFS) StatFs(cancel <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	if status := fs.checkRoot(in); !status.Ok() {
		return status
	}
	return fs.FS.StatFs(cancel, in, out)
}

// Rmdir removes a user's folder from .trash once it shows nothing. The cluster keeps what else is in it.
func (fs subtreeFS) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	status := fs.FS.Rmdir(cancel, in, base)
	if status != fuse.Status(syscall.ENOTEMPTY) || fs.subtree.levelOf(in.NodeId) != trashRoot {
		return status
	}
	ctx := fs.begin(in)
	defer ctx.end()
	if isAbsent(fs.subtree.checkHasDeletions(ctx, fs.nodes.ref(name{in.NodeId, base}))) {
		return fuse.OK
	}
	return status
}

// GetXAttr serves SubdirXattr and TrashViewXattr, and withholds the attributes that describe what is outside.
func (fs subtreeFS) GetXAttr(cancel <-chan struct{}, in *fuse.InHeader, attribute string, buffer []byte) (uint32, fuse.Status) {
	switch {
	case attribute == SubdirXattr:
		return copyXattrReply(buffer, []byte(fs.rootPath(in)))
	case attribute == TrashViewXattr:
		return 0, fs.checkTrashView(in)
	case attribute == rpc.DirectoriesXattr, attribute == rpc.UsageXattr && fs.subtree.levelOf(in.NodeId) != ordinary:
		return 0, fuse.ENODATA
	}
	return fs.FS.GetXAttr(cancel, in, attribute, buffer)
}

// rootPath never fails. A root that has been deleted keeps its last path, which `dfs trash restore` needs.
func (fs subtreeFS) rootPath(in *fuse.InHeader) string {
	if fs.client.Connected() == nil {
		ctx := fs.begin(in)
		defer ctx.end()
		_, _ = fs.subtree.locateNow(ctx)
	}
	path, _ := fs.subtree.lastPath()
	return path
}

func (fs subtreeFS) checkTrashView(in *fuse.InHeader) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	attr, err := fs.statEntry(ctx, name{fuse.FUSE_ROOT_ID, rpc.TrashName})
	if err == nil && fs.subtree.levelOf(inodeNumber(attr)) != trashRoot {
		return fuse.ENODATA
	}
	return fs.status(in.NodeId, err)
}
