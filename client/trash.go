package client

import (
	"context"
	"iter"
	"os"
	"time"

	"dfs/client/internal/trash"
	"dfs/internal/pki"
	"dfs/rpc"
)

// TrashRoot holds a directory for each user, which holds one for each deletion.
const TrashRoot = rpc.TrashRoot

type (
	// Deletion is what one process has deleted, as the trash keeps it. Its Dir holds each
	// deleted name at its original path. Top is the longest original path that all of it lies under.
	Deletion = trash.Deletion
	// Restored is the outcome of a restore from the trash. Count names were put back. Blocked
	// ones stay in the trash because something is in their place, and Examples has the first few.
	Restored = trash.Restored
)

// KeepsTrash says whether what is removed from a directory can be restored.
func (c *Client) KeepsTrash(ctx context.Context, dir string) (bool, error) {
	on, err := trash.IsOn(ctx, c.forPath("getxattr", dir), PathRef(dir), c.Settings)
	return on && !rpc.InTrash(dir), err
}

// Deletions lists, by user and then oldest first, the deletions that the caller
// may see and that hold something at or under an original path.
func (c *Client) Deletions(ctx context.Context, under string) iter.Seq2[Deletion, error] {
	return trash.Deletions(ctx, c.ByRef(), under)
}

// RecentDeletions returns a page of Deletions: the newest of those before a time, or of
// all if that is zero. Unless next is zero there may be more: pass it as before to get
// them. A page may be short, or even empty, without being the last.
func (c *Client) RecentDeletions(ctx context.Context, under string, before time.Time, limit int) (found []Deletion, next time.Time, err error) {
	return trash.Recent(ctx, c.ByRef(), under, before, limit)
}

// RestoreTrash puts back what was deleted at and under a path. If since is zero it undoes
// the path's latest deletion, and otherwise all deletions since then. It overwrites nothing.
func (c *Client) RestoreTrash(ctx context.Context, name string, since time.Time) (Restored, error) {
	return trash.Restore(ctx, c.ByRef(), name, since)
}

// RestoreFromTrash puts back just what lies at a path in the trash, whatever has
// been deleted from the same place since. It overwrites nothing.
func (c *Client) RestoreFromTrash(ctx context.Context, name string) (Restored, error) {
	return trash.RestoreFrom(ctx, c.ByRef(), name)
}

// SplitTrashPath returns the deletion that a path lies in, and where that file was.
func SplitTrashPath(name string) (deletion, original string, ok bool) { return trash.SplitPath(name) }

// EmptyOptions says which deletions EmptyTrash removes.
type EmptyOptions struct {
	// AllUsers takes every trash that the caller can enter, and not only the caller's own.
	AllUsers bool
	// Before, unless it is zero, spares what was deleted since then.
	Before time.Time
}

// EmptyTrash removes deletions for good, and returns how much they held.
func (c *Client) EmptyTrash(ctx context.Context, options EmptyOptions) (files, bytes uint64, err error) {
	uid := c.actingUID(ctx)
	for deletion, err := range c.Deletions(ctx, "/") {
		if err != nil {
			return files, bytes, err
		}
		if !options.AllUsers && deletion.UID != uid || !options.Before.IsZero() && !deletion.Time.Before(options.Before) {
			continue
		}
		if err := c.RemoveAll(ctx, deletion.Dir); err != nil {
			return files, bytes, err
		}
		files, bytes = files+deletion.Files, bytes+deletion.Bytes
	}
	return files, bytes, nil
}

// actingUID returns the user that the namenode takes the calls of a context for.
func (c *Client) actingUID(ctx context.Context) uint32 {
	const nobody = 65534
	keys, certified := c.config.Keys.(*pki.Keys)
	caller := CallerOf(ctx)
	switch {
	case caller != nil:
		return caller.Uid
	case !certified:
		return uint32(os.Geteuid())
	case keys.Credential().GetSquashRoot():
		return nobody
	}
	return keys.Credential().GetUid()
}
