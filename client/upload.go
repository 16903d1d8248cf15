package client

import (
	"context"
	"crypto/rand"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"dfs/client/internal/openfile"
	"dfs/rpc"
)

// ReplaceContents gives an existing file the contents that fill writes, as cp onto it
// would. The file keeps its names, owner, mode, xattrs, replication and coding, and its
// old contents go to the trash. A symbolic link is followed, unless it comes meanwhile.
// The file stays as it was until all the new bytes are safe, and for good if fill fails.
func (c *Client) ReplaceContents(ctx context.Context, name string, fill func(*File) error) error {
	entry, err := c.Lstat(ctx, name)
	if err != nil {
		return err
	}
	target := &rpc.Ref{Path: []byte(name), Follow: entry.Mode().Type() == os.ModeSymlink}
	old, err := c.forPath("open", name).Access(ctx, target, unix.W_OK)
	switch {
	case err != nil:
		return err
	case old.Mode&unix.S_IFMT != unix.S_IFREG:
		return pathError("replace", name, rpc.Errorf(rpc.Code_INVALID, "it is not a regular file"))
	case c.Level() == rpc.FirstLevel:
		return pathError("replace", name, c.replaceInSteps(ctx, target, old, fill))
	}
	return pathError("replace", name, c.replaceAtOnce(ctx, target, fill))
}

func (c *Client) replaceAtOnce(ctx context.Context, target *rpc.Ref, fill func(*File) error) error {
	// A create that is given up on would leave the file held, so it is waited for.
	create := &rpc.CreateReplacement{Ref: target}
	made, err := c.Do(context.WithoutCancel(ctx), &rpc.Request{Op: &rpc.Request_CreateReplacement{CreateReplacement: create}})
	if err != nil {
		return err
	}
	defer c.files.LetGo(made.Attr.Inode)
	f, err := c.OpenAt(ctx, &rpc.Ref{Inode: made.Attr.Inode}, OpenOptions{Flag: os.O_WRONLY})
	if err != nil {
		return err
	}
	defer f.Close()
	if err := fill(f); err != nil {
		return err
	}
	if err := f.CloseContext(ctx); err != nil {
		return err
	}
	return c.doWhenIdle(ctx, func() *rpc.Request {
		replace := &rpc.ReplaceContents{Target: target, Source: made.Attr.Inode}
		return &rpc.Request{Op: &rpc.Request_ReplaceContents{ReplaceContents: replace}}
	})
}

// replaceInSteps is for a cluster whose upgrade is not finished. It stores the new contents
// beside the file, which needs a writable directory and room for both. Then it clears the
// file and appends them, so the file is empty for a moment.
func (c *Client) replaceInSteps(ctx context.Context, target *rpc.Ref, old *rpc.Attr, fill func(*File) error) error {
	name := string(target.Path)
	dir := path.Dir(name)
	f, err := c.OpenAt(ctx, PathRef(dir), OpenOptions{Flag: os.O_WRONLY | unix.O_TMPFILE, Mode: 0o600, BlockSize: old.BlockSize})
	if err != nil {
		return explain(err, "until the cluster's upgrade is finished, this needs a new file in %s: %v", dir, err)
	}
	defer f.Close()
	if err := fill(f); err != nil {
		return err
	}
	temporary := path.Join(dir, ".dfs-replace-"+rand.Text())
	if err := f.Publish(ctx, LinkRef(temporary), false); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // from here on, stopping is worse than going on
	err = c.doWhenIdle(ctx, func() *rpc.Request {
		return &rpc.Request{Op: &rpc.Request_Clear{Clear: &rpc.Clear{Ref: target}}}
	})
	if err != nil {
		_ = c.RemoveWith(ctx, temporary, RemoveOptions{SkipTrash: true}) // the first failure is the one to tell
		return err
	}
	if err := c.Concat(ctx, name, temporary); err != nil {
		return explain(err, "the file was emptied, and its new contents are in %s: %v", temporary, err)
	}
	return nil
}

// doWhenIdle makes a request, and waits as a write does while another client is writing its file.
func (c *Client) doWhenIdle(ctx context.Context, request func() *rpc.Request) error {
	busy := openfile.BusyBackoff(time.Now())
	for {
		if err := ctx.Err(); err != nil {
			return asError(err)
		}
		_, err := c.Call(ctx, request())
		if rpc.CodeOf(err) != rpc.Code_BUSY {
			return err
		}
		if err := busy.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// explain returns an error with the code of another, and a fuller message.
func explain(cause error, format string, args ...any) error {
	return rpc.Errorf(rpc.CodeOf(cause), format, args...)
}
