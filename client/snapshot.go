package client

import (
	"context"

	"dfs/client/internal/snapshots"
	"dfs/rpc"
)

// SnapshotPath returns where a directory's snapshot is read.
func SnapshotPath(dir, name string) string { return snapshots.Path(dir, name) }

// CreateSnapshot keeps a directory's tree as it is now, without copying anything.
func (c *Client) CreateSnapshot(ctx context.Context, dir, name string) error {
	create := &rpc.CreateSnapshot{Ref: PathRef(dir), Name: []byte(name)}
	return c.forPath("snapshot", dir).CreateSnapshot(ctx, create)
}

// DeleteSnapshot deletes a snapshot for good, which frees what nothing else holds.
func (c *Client) DeleteSnapshot(ctx context.Context, dir, name string) error {
	remove := &rpc.DeleteSnapshot{Ref: PathRef(dir), Name: []byte(name)}
	return c.forPath("remove", SnapshotPath(dir, name)).DeleteSnapshot(ctx, remove)
}

// RenameSnapshot gives a snapshot another name.
func (c *Client) RenameSnapshot(ctx context.Context, dir, name, newName string) error {
	rename := &rpc.RenameSnapshot{Ref: PathRef(dir), Name: []byte(name), NewName: []byte(newName)}
	return c.forPath("rename", SnapshotPath(dir, name)).RenameSnapshot(ctx, rename)
}

// Snapshots lists a directory's snapshots, oldest first, or for "" all that the caller can reach.
func (c *Client) Snapshots(ctx context.Context, dir string) ([]*rpc.Snapshot, error) {
	if dir == "" {
		return c.forPath("snapshots", "/").Snapshots(ctx, nil)
	}
	return c.forPath("snapshots", dir).Snapshots(ctx, PathRef(dir))
}

type (
	// Difference is one Path at which two trees differ, with its Kind and whether it IsDir.
	// A directory that was added or removed stands for all that it holds.
	Difference = snapshots.Difference
	// DifferenceKind is how a path differs, as `hdfs snapshotDiff` writes it.
	DifferenceKind = snapshots.DifferenceKind
	// Rollback counts what a restore of a snapshot did. Its String sums that up for people.
	Rollback = snapshots.Rollback
	// RestoreOptions are the options of RestoreSnapshotWith. With Force, what the
	// restore removes or replaces is deleted for good where the trash is off.
	RestoreOptions = snapshots.RestoreOptions
)

// The kinds of difference. A rename is a removal and an addition.
const (
	Added    = snapshots.Added
	Removed  = snapshots.Removed
	Modified = snapshots.Modified // in contents, owner, mode or xattrs, or in the mtime of what is not a directory
)

// DiffSnapshots reports, in name order, what changed in a directory from one
// snapshot to another. A snapshot of "" is the present. It walks both trees.
func (c *Client) DiffSnapshots(ctx context.Context, dir, from, to string, report func(Difference)) error {
	return snapshots.Diff(ctx, c.ByRef(), dir, from, to, report)
}

// RestoreSnapshot makes a directory's tree what it was in one of its snapshots.
// It copies no data, and leaves alone the files that have not changed. What it
// removes or replaces goes to the trash.
//
// It first walks the whole tree, and changes nothing if any step would be refused or
// would delete something for good. Then it replaces each file atomically, but not the
// tree as a whole. If it fails part of the way, its error says what it did, and calling it
// again finishes the work. It lists and changes directories by inode, so a symbolic link
// that someone makes meanwhile cannot lead it out of the tree.
func (c *Client) RestoreSnapshot(ctx context.Context, dir, name string) (Rollback, error) {
	return c.RestoreSnapshotWith(ctx, dir, name, RestoreOptions{})
}

// RestoreSnapshotWith is RestoreSnapshot with options.
func (c *Client) RestoreSnapshotWith(ctx context.Context, dir, name string, options RestoreOptions) (Rollback, error) {
	return snapshots.Restore(ctx, c.ByRef(), c.Settings, dir, name, options)
}
