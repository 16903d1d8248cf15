package client

import (
	"context"
	"path"
	"strings"

	"dfs/rpc"
)

// SnapshotPath returns where a directory's snapshot is read.
func SnapshotPath(dir, name string) string { return path.Join(dir, rpc.SnapshotName, name) }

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
func (c *Client) Snapshots(ctx context.Context, dir string) (snapshots []*rpc.Snapshot, err error) {
	if dir == "" {
		return c.forPath("snapshots", "/").Snapshots(ctx, nil)
	}
	return c.forPath("snapshots", dir).Snapshots(ctx, PathRef(dir))
}

// treeAt describes a directory as a snapshot has it or, for "", as it is now.
func (c *Client) treeAt(ctx context.Context, dir, snapshot string) (*treeEntry, error) {
	if snapshot == "." || snapshot == ".." || strings.Contains(snapshot, "/") {
		return nil, rpc.Errorf(rpc.Code_INVALID, "%q cannot be the name of a snapshot", snapshot)
	}
	name := dir
	if snapshot != "" {
		name = SnapshotPath(dir, snapshot)
	}
	info, err := c.Stat(ctx, name)
	if snapshot != "" && rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
		return nil, rpc.Errorf(rpc.Code_NOT_FOUND, "%s has no snapshot named %q: see dfs snapshot ls", dir, snapshot)
	}
	if err != nil {
		return nil, err
	}
	return &treeEntry{info, name}, nil
}
