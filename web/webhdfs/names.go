package webhdfs

import (
	"path"
	"slices"
	"syscall"

	"dfs/client"
	"dfs/rpc"
)

// verdict answers true for success, and false for the failures that HDFS does not count as errors.
func (r *request) verdict(err error, refusals ...rpc.Code) error {
	if err != nil && !slices.Contains(refusals, rpc.CodeOf(err)) {
		return err
	}
	return r.replyBoolean(err == nil)
}

func (r *request) mkdirs() error {
	if r.isTrashTarget(r.path) {
		return r.replyBoolean(true)
	}
	create := &rpc.Create{Ref: client.PathRef(r.path), Mode: syscall.S_IFDIR | r.mode(0o755), Parents: true}
	_, err := r.call(&rpc.Request{Op: &rpc.Request_Create{Create: create}})
	return r.verdict(err)
}

func (r *request) symlink() error {
	if err := r.require("destination"); err != nil {
		return err
	}
	_, err := r.call(&rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{
		Ref: client.LinkRef(r.path), Mode: syscall.S_IFLNK | 0o777, Target: []byte(r.text("destination")),
		Exclusive: true, Parents: r.createParent,
	}}})
	return err
}

func (r *request) delete() error {
	if r.path == "/" {
		return r.deleteRoot()
	}
	err := r.dfs.RemoveWith(r.ctx, r.path, client.RemoveOptions{Tree: r.recursive})
	return r.verdict(err, rpc.Code_NOT_FOUND, rpc.Code_NOT_DIRECTORY)
}

// deleteRoot deletes nothing, and says so as HDFS does.
func (r *request) deleteRoot() error {
	root, err := r.dfs.Stat(r.ctx, "/")
	if err != nil {
		return err
	}
	if !r.recursive && root.Attr.Children > 0 {
		return rpc.Errorf(rpc.Code_NOT_EMPTY, "it is not empty")
	}
	return r.replyBoolean(false)
}

func (r *request) rename() error {
	to, err := absolute("destination", r.text("destination"))
	if err != nil {
		return err
	}
	options, err := r.words("renameoptions", "NONE", "OVERWRITE", "TO_TRASH")
	switch {
	case err != nil:
		return err
	case r.isTrashTarget(to):
		return r.verdict(r.moveToTrash())
	case slices.Contains(options, "OVERWRITE"):
		return r.verdict(r.dfs.Rename(r.ctx, r.path, to))
	case r.values.Has("renameoptions"): // even an empty list: Hadoop's client would not look at a false
		return r.verdict(r.dfs.RenameNoReplace(r.ctx, r.path, to))
	}
	return r.verdict(r.move(to), rpc.Code_NOT_FOUND, rpc.Code_EXISTS, rpc.Code_NOT_DIRECTORY, rpc.Code_INVALID)
}

// move is the rename without options. Like mv it moves into a directory, but it replaces nothing.
func (r *request) move(to string) error {
	if info, err := r.dfs.Stat(r.ctx, to); err == nil && info.IsDir() {
		to = path.Join(to, path.Base(r.path))
	}
	if to == r.path && to != "/" {
		_, err := r.dfs.Lstat(r.ctx, to)
		return err
	}
	return r.dfs.RenameNoReplace(r.ctx, r.path, to)
}
