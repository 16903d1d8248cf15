package hadoop

import (
	"context"
	"path"
	"slices"
	"syscall"

	"dfs/client"
	"dfs/rpc"
)

// falseFor gives the result of a call that returns a boolean in HDFS. The
// failures with one of the codes become false, without an error.
func falseFor(err error, codes ...rpc.Code) (bool, error) {
	if err != nil && !slices.Contains(codes, rpc.CodeOf(err)) {
		return false, err
	}
	return err == nil, nil
}

// Mkdirs makes a directory and its missing parents. The directory may exist already.
// Hadoop sends the mode as "unmasked", and the umask is the bits that its "masked" mode lacks.
func (h *FileSystem) Mkdirs(ctx context.Context, name string, mode, umask uint32) error {
	if h.inClientTrash(ctx, name) {
		return nil
	}
	_, err := h.dfs.ByRef().Create(ctx, &rpc.Create{Ref: client.PathRef(name), Mode: syscall.S_IFDIR | mode, Umask: umask, Parents: true})
	return err
}

// CreateSymlink makes a symbolic link. With parents, it also makes missing directories.
func (h *FileSystem) CreateSymlink(ctx context.Context, name, target string, parents bool) error {
	_, err := h.dfs.ByRef().Create(ctx, &rpc.Create{
		Ref: client.LinkRef(name), Mode: syscall.S_IFLNK | 0o777, Target: []byte(target), Exclusive: true, Parents: parents,
	})
	return err
}

// Delete moves a file or a tree to the trash. It returns false if there is no such file, and for the root.
func (h *FileSystem) Delete(ctx context.Context, name string, recursive bool) (bool, error) {
	if name != "/" {
		err := h.dfs.RemoveWith(ctx, name, client.RemoveOptions{Tree: recursive})
		return falseFor(err, rpc.Code_NOT_FOUND, rpc.Code_NOT_DIRECTORY)
	}
	root, err := h.dfs.Stat(ctx, "/")
	if err == nil && !recursive && root.Attr.Children > 0 {
		err = rpc.Errorf(rpc.Code_NOT_EMPTY, "it is not empty")
	}
	return false, err
}

// RenameKind is one of Hadoop's three ways to rename.
type RenameKind int

const (
	// RenameInto is the rename without options. Like mv, it moves into a directory that has the
	// new name. It replaces nothing, and most of its failures return false instead of an error.
	RenameInto RenameKind = iota
	// RenameNoReplace fails if the new name exists.
	RenameNoReplace
	// RenameOverwrite replaces what has the new name.
	RenameOverwrite
)

// Rename moves a file or a tree. Only RenameInto returns false without an error.
func (h *FileSystem) Rename(ctx context.Context, from, to string, kind RenameKind) (bool, error) {
	switch {
	case h.inClientTrash(ctx, to):
		return falseFor(h.moveToTrash(ctx, from))
	case kind == RenameOverwrite:
		return falseFor(h.dfs.Rename(ctx, from, to))
	case kind == RenameNoReplace:
		return falseFor(h.dfs.RenameNoReplace(ctx, from, to))
	}
	return falseFor(h.renameInto(ctx, from, to), rpc.Code_NOT_FOUND, rpc.Code_EXISTS, rpc.Code_NOT_DIRECTORY, rpc.Code_INVALID)
}

func (h *FileSystem) renameInto(ctx context.Context, from, to string) error {
	if info, err := h.dfs.Stat(ctx, to); err == nil && info.IsDir() {
		to = path.Join(to, path.Base(from))
	}
	if to == from && to != "/" {
		_, err := h.dfs.Lstat(ctx, to)
		return err
	}
	return h.dfs.RenameNoReplace(ctx, from, to)
}
