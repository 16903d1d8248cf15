package client

import (
	"context"
	"fmt"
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
	// Deletion is what one process has removed, or what it has replaced. Its Dir holds each
	// deleted name at its original path. Top is an original path that all of it lies under.
	Deletion = trash.Deletion
	// Restored is the outcome of a restore from the trash. Count names were put back. Blocked
	// ones were refused, and Examples has the first few, each with its cause.
	Restored = trash.Restored
	// Refusal says why a path stays in the trash.
	Refusal = trash.Refusal
	// TrashRestoreOptions says what RestoreTrashWith brings back, and where to.
	TrashRestoreOptions = trash.Options
)

// KeepsTrash says whether what is removed from a directory can be restored.
func (c *Client) KeepsTrash(ctx context.Context, dir string) (bool, error) {
	on, err := trash.IsOn(ctx, c.forPath("getxattr", dir), PathRef(dir), c.Settings)
	return on && !rpc.InTrash(dir), err
}

// Deletions lists, newest first, the deletions in which the caller can see something at or
// under an original path: the caller's own, and those that hold files that it owns.
func (c *Client) Deletions(ctx context.Context, under string) iter.Seq2[Deletion, error] {
	return trash.Deletions(ctx, c.ByRef(), under, false)
}

// DeletionsWithEntries is Deletions, with the Entries of each.
func (c *Client) DeletionsWithEntries(ctx context.Context, under string) iter.Seq2[Deletion, error] {
	return trash.Deletions(ctx, c.ByRef(), under, true)
}

// RecentDeletions returns a page of the removals, or of the replaced versions: the newest of those before
// a time, or of all if that is zero. Unless next is zero there are more: pass it as before to get them.
func (c *Client) RecentDeletions(ctx context.Context, under string, replaced bool, before time.Time, limit int) (found []Deletion, next time.Time, err error) {
	return trash.Recent(ctx, c.ByRef(), under, replaced, before, limit)
}

// ExpiredEarly returns what quotas and the thinning of versions have taken out of the trash, around a path.
func (c *Client) ExpiredEarly(ctx context.Context, under string) ([]*rpc.ExpiredEarly, error) {
	return trash.Expired(ctx, c.ByRef(), under)
}

// RestoreTrash puts back what was deleted at and under a path. If since is zero it undoes
// the path's latest deletion, and otherwise all deletions since then. It overwrites nothing.
func (c *Client) RestoreTrash(ctx context.Context, name string, since time.Time) (Restored, error) {
	return c.RestoreTrashWith(ctx, name, TrashRestoreOptions{Since: since})
}

// RestoreTrashWith is RestoreTrash with more choices.
func (c *Client) RestoreTrashWith(ctx context.Context, name string, options TrashRestoreOptions) (Restored, error) {
	return trash.Restore(ctx, c.ByRef(), name, options)
}

// RestoreFromTrash puts back just what lies at a path in the trash, whatever has
// been deleted from the same place since. It overwrites nothing.
func (c *Client) RestoreFromTrash(ctx context.Context, name string) (Restored, error) {
	return trash.RestoreFrom(ctx, c.ByRef(), name)
}

// SplitTrashPath returns the deletion that a path lies in, and where that file was.
func SplitTrashPath(name string) (deletion, original string, ok bool) { return trash.SplitPath(name) }

// EmptyOptions says what EmptyTrash removes. The zero value takes what the caller has
// deleted, and the caller's files that others have deleted.
type EmptyOptions struct {
	// AllUsers takes every deletion that the caller sees.
	AllUsers bool
	// User, unless it is empty, takes only what the user with that name or uid has deleted.
	User string
	// Under, unless it is empty, takes only what was at or under that path.
	Under string
	// Replaced takes only the old versions of files.
	Replaced bool
	// Before, unless it is zero, spares what was deleted since then.
	Before time.Time
	// Spared, unless it is nil, is told of files that stay because only their owners may destroy them.
	Spared func(files uint64)
}

func (o *EmptyOptions) takes(d Deletion, uid uint32) bool {
	switch {
	case o.Replaced && !d.Replaced || !o.Before.IsZero() && !d.Time.Before(o.Before):
		return false
	case o.User != "":
		return o.User == d.User || o.User == fmt.Sprint(d.UID)
	}
	return o.AllUsers || d.UID == uid || d.Partial
}

// EmptyTrash removes deletions for good, and returns how much they held.
func (c *Client) EmptyTrash(ctx context.Context, options EmptyOptions) (files, bytes uint64, err error) {
	uid := c.actingUID(ctx)
	for deletion, err := range trash.WithVacant(ctx, c.ByRef(), options.Under) {
		if err != nil {
			return files, bytes, err
		}
		if !options.takes(deletion, uid) {
			continue
		}
		destroyed, spared, err := c.emptyDeletion(ctx, deletion)
		files, bytes = files+destroyed.GetFiles(), bytes+destroyed.GetBytes()
		if spared > 0 && options.Spared != nil {
			options.Spared(spared)
		}
		if err != nil {
			return files, bytes, err
		}
	}
	return files, bytes, nil
}

func (c *Client) emptyDeletion(ctx context.Context, d Deletion) (destroyed *rpc.Amount, spared uint64, err error) {
	if c.Level() > rpc.FirstLevel {
		return trash.Empty(ctx, c.ByRef(), d)
	}
	if err := c.RemoveAll(ctx, trash.Listed(d)); err != nil {
		return nil, 0, err
	}
	return &rpc.Amount{Files: d.Files, Bytes: d.Bytes}, 0, nil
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
