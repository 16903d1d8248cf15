package hdfs

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

// modeOf returns a new file's mode, and the bits to take out of it unless its directory has a default ACL.
func modeOf(masked, unmasked *wire.Permission) (mode, umask uint32) {
	mode = (masked.GetMode() | unmasked.GetMode()) & hadoop.ModeBits
	return mode, mode &^ masked.GetMode() & 0o777
}

// Hadoop's own trash makes a directory under ownTrash, with ownTrashMode, and renames the file
// into it. The gateway makes no such directory, and deletes the file to the cluster's trash.
var ownTrash = regexp.MustCompile(`^/user/[^/]+/\.Trash/Current(/|$)`)

const ownTrashMode = 0o700

func (c *call) mkdirs(r *wire.MkdirsRequest) (*wire.BoolReply, error) {
	name := c.path(r.GetPath())
	mode, umask := modeOf(r.Masked, r.Unmasked)
	if mode&^umask == ownTrashMode && ownTrash.MatchString(name) {
		return boolean(true, nil)
	}
	if !r.GetParents() {
		if _, err := c.Client.Stat(c.ctx, path.Dir(name)); err != nil {
			return nil, err
		}
	}
	return boolean(true, c.fs.Mkdirs(c.ctx, name, mode, umask))
}

func (c *call) symlink(r *wire.SymlinkRequest) (*wire.Empty, error) {
	target := r.GetTarget()
	if within, ok := strings.CutPrefix(target, c.Sockets.URI()+"/"); ok { // or neither the gateway nor a mount could follow it
		target = "/" + within
	}
	return done(c.fs.CreateSymlink(c.ctx, c.path(r.GetPath()), hadoop.UnescapeName(target), r.GetParents()))
}

func (c *call) delete(r *wire.DeleteRequest) (*wire.BoolReply, error) {
	name := c.path(r.GetPath())
	deleted, err := c.fs.Delete(c.ctx, name, r.GetRecursive())
	return boolean(deleted || c.isRepeated() && name != "/", err)
}

func (c *call) rename(r *wire.RenameRequest) (*wire.BoolReply, error) {
	from, to := c.path(r.GetFrom()), c.path(r.GetTo())
	renamed, err := c.fs.Rename(c.ctx, from, to, hadoop.RenameInto)
	if renamed || err != nil || c.wasRenamed(from, to) {
		return boolean(true, err)
	}
	if !c.isMoveToTrash(from, to) {
		return boolean(false, nil)
	}
	if err = c.moveToTrash(from, to); isMissing(err) {
		return boolean(false, nil)
	}
	return boolean(true, err)
}

func (c *call) renameWithOptions(r *wire.RenameRequest) (*wire.Empty, error) {
	from, to := c.path(r.GetFrom()), c.path(r.GetTo())
	if r.GetToTrash() {
		return done(c.moveToTrash(from, to))
	}
	kind := hadoop.RenameNoReplace
	if r.GetOverwrite() {
		kind = hadoop.RenameOverwrite
	}
	_, err := c.fs.Rename(c.ctx, from, to, kind)
	switch {
	case !isMissing(err):
	case c.wasRenamed(from, to):
		err = nil
	case c.isMoveToTrash(from, to):
		err = c.moveToTrash(from, to)
	}
	return done(err)
}

// isMoveToTrash says that a rename has failed for want of a directory that mkdirs did not make.
// Older clients do not say what a rename is for.
func (c *call) isMoveToTrash(from, to string) bool {
	if !ownTrash.MatchString(to) || strings.HasPrefix(to, strings.TrimSuffix(from, "/")+"/") {
		return false
	}
	_, err := c.Client.Stat(c.ctx, path.Dir(to))
	return errors.Is(err, fs.ErrNotExist)
}

// wasRenamed says that a repeated rename finds its work done.
func (c *call) wasRenamed(from, to string) bool {
	if !c.isRepeated() {
		return false
	}
	_, missing := c.Client.Lstat(c.ctx, from)
	_, err := c.Client.Lstat(c.ctx, to)
	return errors.Is(missing, fs.ErrNotExist) && err == nil
}

// moveToTrash deletes a file. Where the cluster would not keep it, Hadoop's own trash does.
func (c *call) moveToTrash(name, inOwnTrash string) error {
	keeps, err := c.Client.KeepsTrash(c.ctx, path.Dir(name))
	if err != nil {
		return err
	}
	if keeps {
		err := c.Client.RemoveWith(c.ctx, name, client.RemoveOptions{Tree: true})
		if c.isRepeated() && rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
			return nil
		}
		return err
	}
	if err := c.Client.MkdirAll(c.ctx, path.Dir(inOwnTrash), ownTrashMode); err != nil {
		return err
	}
	return c.Client.RenameNoReplace(c.ctx, name, inOwnTrash)
}
