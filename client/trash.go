package client

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/pki"
	"dfs/internal/settings"
	"dfs/rpc"
)

// TrashRoot holds a directory for each user, which holds one for each deletion.
const TrashRoot = rpc.TrashRoot

// Deletion is what one process has deleted, as the trash keeps it.
type Deletion struct {
	User string
	UID  uint32
	Time time.Time // of its last addition
	// Dir holds each deleted name at its original path.
	Dir string
	// Top is the longest original path that all of it lies under.
	Top          string
	Files, Bytes uint64
}

// KeepsTrash says whether what is removed from a directory can be restored.
func (c *Client) KeepsTrash(ctx context.Context, dir string) (bool, error) {
	setting, err := c.GetXattr(ctx, dir, rpc.TrashXattr)
	return string(setting) == "on" && !rpc.InTrash(dir) && settings.TrashRetention.Get(c.Settings()) > 0, err
}

// Deletions lists, by user and then oldest first, the deletions that the caller
// may see and that hold something at or under an original path.
func (c *Client) Deletions(ctx context.Context, under string) iter.Seq2[Deletion, error] {
	return func(yield func(Deletion, error) bool) {
		for deletion, err := range c.unmeasured(ctx, under) {
			if err == nil {
				err = c.measure(ctx, &deletion)
			}
			if !outOfReach(err) && (!yield(deletion, err) || err != nil) {
				return
			}
		}
	}
}

// unmeasured lists every deletion that the caller may see, without looking inside it.
func (c *Client) unmeasured(ctx context.Context, under string) iter.Seq2[Deletion, error] {
	return func(yield func(Deletion, error) bool) {
		for bin, err := range c.trashEntries(ctx, TrashRoot) {
			if err != nil {
				yield(Deletion{}, err)
				return
			}
			for info, err := range c.trashEntries(ctx, path.Join(TrashRoot, bin.Name())) {
				deletion := Deletion{User: bin.Name(), UID: bin.Attr.Uid, Top: path.Join("/", under)}
				if err == nil {
					deletion.Time, deletion.Dir = info.ModTime(), path.Join(TrashRoot, bin.Name(), info.Name())
				}
				if !yield(deletion, err) || err != nil {
					return
				}
			}
		}
	}
}

// outOfReach recognises what has expired meanwhile, was never there, or is another user's.
func outOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE)
}

// trashEntries lists a directory, which is empty if it is out of reach.
func (c *Client) trashEntries(ctx context.Context, dir string) iter.Seq2[*FileInfo, error] {
	return func(yield func(*FileInfo, error) bool) {
		for info, err := range c.Entries(ctx, dir, "") {
			if outOfReach(err) || !yield(info, err) {
				return
			}
		}
	}
}

// measure counts what a deletion holds under its Top, and moves Top down as far as it can go.
func (c *Client) measure(ctx context.Context, deletion *Deletion) error {
	summarize := &rpc.Summarize{Ref: LinkRef(path.Join(deletion.Dir, deletion.Top))}
	reply, err := c.onPath(ctx, "usage", deletion.Dir, &rpc.Request{Op: &rpc.Request_Summarize{Summarize: summarize}})
	if err != nil {
		return err
	}
	deletion.Files, deletion.Bytes = reply.Usage.GetFiles(), reply.Usage.GetBytes()
	for attr := reply.Attr; attr.Mode&syscall.S_IFMT == syscall.S_IFDIR && attr.Children == 1; {
		dir := path.Join(deletion.Dir, deletion.Top)
		attr = &rpc.Attr{}
		for only, err := range c.trashEntries(ctx, dir) {
			if err != nil {
				return err
			}
			deletion.Top, attr = path.Join(deletion.Top, only.Name()), only.Attr
			break
		}
	}
	return nil
}

// Restored is the outcome of RestoreTrash.
type Restored struct {
	Count uint64
	// Blocked counts the paths that stay in the trash because something is in
	// their place, and Examples names the first few.
	Blocked  int
	Examples []string
}

const maxExamples = 20

// RestoreTrash puts back what was deleted at and under a path: by its latest
// deletion or, unless since is zero, by all of them since then. It overwrites nothing.
func (c *Client) RestoreTrash(ctx context.Context, name string, since time.Time) (Restored, error) {
	restore := &rpc.RestoreTrash{Path: []byte(name)}
	if !since.IsZero() {
		restore.Since = new(since.UnixNano())
	}
	return c.restoreTrash(ctx, restore)
}

func (c *Client) restoreTrash(ctx context.Context, what *rpc.RestoreTrash) (restored Restored, err error) {
	for resume := []byte(nil); ; {
		restore := proto.CloneOf(what)
		restore.Resume = resume
		reply, err := c.onPath(ctx, "restore", string(what.Path), &rpc.Request{Op: &rpc.Request_RestoreTrash{RestoreTrash: restore}})
		if err != nil {
			return restored, err
		}
		restored.Count += reply.Count
		restored.Blocked += len(reply.Names)
		for _, blocked := range reply.Names[:min(len(reply.Names), maxExamples-len(restored.Examples))] {
			restored.Examples = append(restored.Examples, string(blocked))
		}
		if !reply.More {
			return restored, nil
		}
		resume = reply.Value
	}
}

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
	switch caller := CallerOf(ctx); {
	case caller != nil:
		return caller.Uid
	case !certified:
		return uint32(os.Geteuid())
	case keys.Credential().GetSquashRoot():
		return nobody
	}
	return keys.Credential().GetUid()
}
