package client

import (
	"context"
	"io/fs"
	"iter"
	"os"
	"syscall"
	"time"

	"dfs/client/internal/removal"
	"dfs/rpc"
)

// The methods in this file take paths. A path starts at the cluster's root,
// with or without a leading slash.

// linkError gives the error of a change the two paths that it is about.
func linkError(op, from, to string, err error) error {
	if err != nil {
		return &os.LinkError{Op: op, Old: from, New: to, Err: err}
	}
	return nil
}

// Stat describes a file, following symbolic links.
func (c *Client) Stat(ctx context.Context, name string) (*FileInfo, error) {
	return c.stat(ctx, "stat", PathRef(name))
}

// Lstat describes a file or a symbolic link.
func (c *Client) Lstat(ctx context.Context, name string) (*FileInfo, error) {
	return c.stat(ctx, "lstat", LinkRef(name))
}

func (c *Client) stat(ctx context.Context, op string, ref *rpc.Ref) (*FileInfo, error) {
	name := string(ref.Path)
	attr, err := c.forPath(op, name).Stat(ctx, ref)
	if err != nil {
		return nil, err
	}
	return NewFileInfo(name, attr), nil
}

// Entries lists a directory in name order, a page at a time, so that its size
// does not matter. It starts after the given name, or at the start for "".
func (c *Client) Entries(ctx context.Context, name, after string) iter.Seq2[*FileInfo, error] {
	return c.entries(ctx, name, PathRef(name), after)
}

// EntriesOf is Entries for a directory that has been looked up, whatever its name is by now.
func (c *Client) EntriesOf(ctx context.Context, dir *FileInfo) iter.Seq2[*FileInfo, error] {
	return c.entries(ctx, dir.name, InodeRef(dir.Attr), "")
}

func (c *Client) entries(ctx context.Context, name string, ref *rpc.Ref, after string) iter.Seq2[*FileInfo, error] {
	return func(yield func(*FileInfo, error) bool) {
		for entry, err := range c.forPath("readdir", name).Entries(ctx, ref, after) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(NewFileInfo(string(entry.Name), entry.Attr), nil) {
				return
			}
		}
	}
}

// ReadDir returns all of a directory's entries, in name order.
func (c *Client) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	var entries []fs.DirEntry
	for info, err := range c.Entries(ctx, name, "") {
		if err != nil {
			return entries, err
		}
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, nil
}

// Mkdir makes a directory. No umask applies.
func (c *Client) Mkdir(ctx context.Context, name string, perm fs.FileMode) error {
	return c.MkdirWith(ctx, name, MkdirOptions{Mode: UnixMode(perm)})
}

// MkdirAll makes a directory and any missing parents. It may already exist.
func (c *Client) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	return c.MkdirWith(ctx, name, MkdirOptions{Mode: UnixMode(perm), Parents: true})
}

// MkdirOptions says how a directory is made.
type MkdirOptions struct {
	Mode    uint32 // permission bits as in st_mode
	Umask   uint32 // taken out of Mode, unless the directory above has a default ACL
	Parents bool   // as MkdirAll
}

// MkdirWith is Mkdir with options.
func (c *Client) MkdirWith(ctx context.Context, name string, options MkdirOptions) error {
	ref := &rpc.Ref{Path: []byte(name), Follow: options.Parents}
	create := &rpc.Create{Ref: ref, Mode: syscall.S_IFDIR | options.Mode&0o7777, Umask: options.Umask, Exclusive: !options.Parents, Parents: options.Parents}
	return errorOf(c.forPath("mkdir", name).Create(ctx, create))
}

// Remove moves a file or an empty directory to the trash.
func (c *Client) Remove(ctx context.Context, name string) error {
	return c.RemoveWith(ctx, name, RemoveOptions{})
}

// RemoveAll moves a whole tree to the trash at once. It need not exist.
func (c *Client) RemoveAll(ctx context.Context, name string) error {
	err := c.RemoveWith(ctx, name, RemoveOptions{Tree: true})
	if rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
		return nil
	}
	return err
}

// RemoveOptions are the options of RemoveWith.
type RemoveOptions struct {
	Tree      bool // remove a directory with all that it holds
	SkipTrash bool // delete for good, without using the trash
}

// RemoveWith removes a name.
func (c *Client) RemoveWith(ctx context.Context, name string, options RemoveOptions) error {
	if options.Tree {
		return removal.Tree(ctx, c.ByRef(), name, LinkRef(name), options.SkipTrash)
	}
	return errorOf(c.forPath("remove", name).Remove(ctx, &rpc.Remove{Ref: LinkRef(name), SkipTrash: options.SkipTrash}))
}

// Rename moves a file or a directory atomically. What it replaces goes to the trash.
func (c *Client) Rename(ctx context.Context, from, to string) error {
	return c.rename(ctx, from, to, false)
}

// RenameNoReplace is Rename, but fails if the new name is taken.
func (c *Client) RenameNoReplace(ctx context.Context, from, to string) error {
	return c.rename(ctx, from, to, true)
}

func (c *Client) rename(ctx context.Context, from, to string, noReplace bool) error {
	rename := &rpc.Rename{From: LinkRef(from), To: LinkRef(to), NoReplace: noReplace}
	return linkError("rename", from, to, errorOf(c.ByRef().Rename(ctx, rename)))
}

// Link makes a hard link.
func (c *Client) Link(ctx context.Context, from, to string) error {
	link := &rpc.Link{From: LinkRef(from), To: LinkRef(to)}
	return linkError("link", from, to, errorOf(c.ByRef().Link(ctx, link)))
}

// Symlink makes a symbolic link.
func (c *Client) Symlink(ctx context.Context, target, name string) error {
	create := &rpc.Create{Ref: LinkRef(name), Mode: syscall.S_IFLNK | 0o777, Target: []byte(target), Exclusive: true}
	return linkError("symlink", target, name, errorOf(c.ByRef().Create(ctx, create)))
}

// Readlink returns the target of a symbolic link.
func (c *Client) Readlink(ctx context.Context, name string) (string, error) {
	info, err := c.stat(ctx, "readlink", LinkRef(name))
	if err != nil {
		return "", err
	}
	if info.Mode().Type() != fs.ModeSymlink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: rpc.Errorf(rpc.Code_INVALID, "not a symbolic link")}
	}
	return string(info.Attr.Target), nil
}

// Chmod sets a file's permissions, with the setuid, setgid and sticky bits.
func (c *Client) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return c.setAttr(ctx, "chmod", name, &rpc.AttrChange{Mode: new(UnixMode(mode))})
}

// SetProtection makes a file or directory append-only or immutable, as chattr does. Nil clears both.
// Only root or an admin may change them. Attr.Protection shows them.
func (c *Client) SetProtection(ctx context.Context, name string, protection *rpc.Protection) error {
	return errorOf(c.forPath("chattr", name).SetProtection(ctx, &rpc.SetProtection{Ref: PathRef(name), Protection: protection}))
}

// Chown sets a file's owner and group. -1 leaves one as it is.
func (c *Client) Chown(ctx context.Context, name string, uid, gid int) error {
	change := new(rpc.AttrChange)
	if uid != -1 {
		change.Uid = new(uint32(uid))
	}
	if gid != -1 {
		change.Gid = new(uint32(gid))
	}
	return c.setAttr(ctx, "chown", name, change)
}

// Chtimes sets a file's times. The zero time leaves one as it is.
func (c *Client) Chtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	change := new(rpc.AttrChange)
	if !atime.IsZero() {
		change.Atime = new(atime.UnixNano())
	}
	if !mtime.IsZero() {
		change.Mtime = new(mtime.UnixNano())
	}
	return c.setAttr(ctx, "chtimes", name, change)
}

func (c *Client) setAttr(ctx context.Context, op, name string, change *rpc.AttrChange) error {
	return errorOf(c.forPath(op, name).SetAttr(ctx, &rpc.SetAttr{Ref: PathRef(name), Change: change}))
}

// Usage returns the size of a tree, without walking it.
func (c *Client) Usage(ctx context.Context, name string) (*rpc.Usage, error) {
	_, usage, err := c.forPath("usage", name).Usage(ctx, PathRef(name))
	return usage, err
}

// Space returns the room for files: that of the tightest quota over name, or the cluster's.
func (c *Client) Space(ctx context.Context, name string) (*rpc.Space, error) {
	return c.forPath("statfs", name).Space(ctx, PathRef(name))
}

// Checksum returns the CRC32C of a whole file, without reading it.
func (c *Client) Checksum(ctx context.Context, name string) (uint32, error) {
	return c.forPath("checksum", name).Checksum(ctx, PathRef(name))
}

// Concat moves the contents of the sources to the end of the target without
// copying them, and removes the sources.
func (c *Client) Concat(ctx context.Context, target string, sources ...string) error {
	concat := &rpc.Concat{Target: PathRef(target)}
	for _, source := range sources {
		concat.Sources = append(concat.Sources, LinkRef(source))
	}
	return errorOf(c.forPath("concat", target).Concat(ctx, concat))
}
