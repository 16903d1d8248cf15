// Package removal removes a directory with all that it holds.
//
// The namenode does that in one request, unless the tree is too large to check the
// caller's permissions at once. Then this package removes the entries one by one.
// It never takes apart a tree that has snapshots, and never follows a symbolic link
// inside the tree.
package removal

import (
	"context"

	"golang.org/x/sys/unix"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// Tree removes the entry that ref names, which may be of any type. The path is for errors.
func Tree(ctx context.Context, calls byref.Calls, path string, ref *rpc.Ref, skipTrash bool) error {
	here := calls.ForPath("remove", path)
	removeAtOnce := func() error {
		_, err := here.Remove(ctx, &rpc.Remove{Ref: ref, Kind: rpc.Remove_TREE, SkipTrash: skipTrash})
		return err
	}
	refusal := removeAtOnce()
	reason := rpc.AsError(refusal).GetReason()
	if rpc.CodeOf(refusal) != rpc.Code_NOT_EMPTY || reason != rpc.Error_TREE_TOO_LARGE && reason != rpc.Error_UNSPECIFIED {
		return refusal
	}
	// From here on the directory is named by its inode, as someone may put a link in its place.
	dir, err := here.Stat(ctx, ref)
	if err != nil {
		return err
	}
	if reason == rpc.Error_UNSPECIFIED && mayHaveSnapshots(ctx, calls, dir) {
		return refusal
	}
	for entry, err := range calls.ForPath("readdir", path).Entries(ctx, byref.Inode(dir), "") {
		if err == nil {
			name := string(entry.Name)
			err = Tree(ctx, calls, path+"/"+name, byref.Child(dir, name), skipTrash)
		}
		if err != nil && rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
			return err
		}
	}
	return removeAtOnce()
}

// mayHaveSnapshots is for an older namenode, which gives no reason for its refusal. It
// asks for the snapshots of each directory in a tree. The list of all snapshots would
// not do, as it leaves out those that the caller cannot reach. Any failure counts as a yes.
func mayHaveSnapshots(ctx context.Context, calls byref.Calls, dir *rpc.Attr) bool {
	// The namenode shows a directory's snapshots only to a caller with this access.
	if _, err := calls.Access(ctx, byref.Inode(dir), unix.R_OK|unix.X_OK); err != nil {
		return true
	}
	if snapshots, err := calls.Snapshots(ctx, byref.Inode(dir)); err != nil || len(snapshots) > 0 {
		return true
	}
	for entry, err := range calls.Entries(ctx, byref.Inode(dir), "") {
		if err != nil || entry.Attr.Mode&unix.S_IFMT == unix.S_IFDIR && mayHaveSnapshots(ctx, calls, entry.Attr) {
			return true
		}
	}
	return false
}
