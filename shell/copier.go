package shell

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/semaphore"

	"dfs/internal/access"
	"dfs/rpc"
)

// folder is an open directory that is being copied into. No method follows a symbolic link.
type folder interface {
	attributeSetter
	// subfolder opens an entry, which it makes if it is missing.
	subfolder(name string, mode newMode) (folder, error)
	symlink(name, target string, replace bool) error
	createTemp(mode newMode) (tempFile, error)
	close()
}

// tempFile is a new file that does not have its final name yet. Call either publish or discard, once.
type tempFile interface {
	io.Writer
	attributeSetter
	publish(name string, replace bool) error
	discard()
}

// attributeSetter sets the attributes of a folder or a tempFile.
type attributeSetter interface {
	// change sets the uid only together with the gid, and the atime only with the mtime.
	change(*rpc.AttrChange) error
	setXattr(xattr) error
	setACLs(like access.File) error
}

const (
	// Small files mostly wait for syncs, so many are copied at once and share them. Large
	// files compete for bandwidth, so each takes largeShare slots.
	defaultThreads = 64
	largeShare     = 16
	largeFile      = 1 << 20
	maxThreads     = 512
)

// copier copies trees. The command's goroutine walks them and makes the
// directories. Each file is copied by a goroutine of its own, which holds some slots.
// copier.wait waits for all of those.
type copier struct {
	*invocation
	replace bool
	keep    string           // which attributes, by the letters of -cp -p
	done    func(item) error // if set, it is called for each source whose copy is complete
	bar     ProgressBar      // may be nil
	top     item             // the directory that receives the sources

	slots          *semaphore.Weighted
	threads, large int64 // how many slots there are, and how many a large file takes
}

// sharedFolder is a folder with a count of the copies that still use it.
type sharedFolder struct {
	folder
	users  atomic.Int64
	finish func()
}

func newSharedFolder(f folder, finish func()) *sharedFolder {
	b := &sharedFolder{folder: f, finish: finish}
	b.users.Add(1)
	return b
}

// release ends one use. The last one calls finish, and closes the folder.
func (b *sharedFolder) release() {
	if b.users.Add(-1) == 0 {
		b.finish()
		b.close()
	}
}

// wait waits for the files that are being copied.
func (c *copier) wait() {
	_ = c.slots.Acquire(context.Background(), c.threads) // it cannot fail
	c.slots.Release(c.threads)
}

// reportCopyError reports an error from any goroutine. It clears the progress bar first.
func (c *copier) reportCopyError(err error) {
	if err != nil && c.bar != nil {
		_ = c.bar.Clear()
	}
	c.reportUnflushed(err)
}

// copy starts to copy a file or a tree to an entry of a folder.
func (c *copier) copy(from item, into *sharedFolder, to item) error {
	switch {
	case from.isDir():
		return c.copyTree(from, into, to)
	case from.isSymlink():
		if err := into.symlink(to.name(), string(from.attr.Target), c.replace); err != nil {
			return to.wrapError(err)
		}
		return c.copied(from)
	case !from.isFile() && (from.depth > 0 || from.volume != disk{}):
		return syscall.EOPNOTSUPP
	}
	share := int64(1)
	if from.attr.Size >= largeFile {
		share = c.large
	}
	if err := c.slots.Acquire(c.ctx, share); err != nil {
		return err
	}
	into.users.Add(1)
	go func() {
		defer c.slots.Release(share)
		defer into.release()
		c.reportCopyError(c.copyFile(from, into, to))
	}()
	return nil
}

func (c *copier) copyTree(from item, parent *sharedFolder, to item) error {
	if from.isSame(c.top) { // targetOf misses this if the destination's path has a symbolic link
		return hadoopErrorf("`%s' to `%s': is a subdirectory of itself", from.shown, to.shown)
	}
	f, err := parent.subfolder(to.name(), c.firstMode(from, c.defaults.dirMode(), 0o700))
	if err != nil {
		return to.wrapError(err)
	}
	parent.users.Add(1)
	into := newSharedFolder(f, func() {
		defer parent.release()
		if c.ctx.Err() == nil {
			c.reportCopyError(cmp.Or(to.wrapError(c.keepAttributes(from, f)), c.copied(from)))
		}
	})
	defer into.release()
	return c.copyEntries(from, into, to)
}

func (c *copier) copyEntries(from item, into *sharedFolder, to item) error {
	return c.visitEntries(from, func(entry item) error {
		c.reportCopyError(entry.wrapError(c.copy(entry, into, to.child(entry.name(), nil))))
		return nil
	})
}

func (c *copier) copyFile(from item, into folder, to item) error {
	// For a small file, only publish finds out that the name is taken. That saves a round trip.
	if from.attr.Size >= largeFile && !c.replace {
		if taken, _ := to.lookUp(false); taken.exists() {
			return to.wrapError(syscall.EEXIST)
		}
	}
	in, err := from.volume.open(from)
	if err != nil {
		return from.wrapError(err)
	}
	defer in.Close()
	var attrErr error
	err = c.write(into, to, c.firstMode(from, c.defaults.fileMode(), 0o200), func(out io.Writer) error {
		if _, err := in.WriteTo(progressWriter{out, to, c}); err != nil {
			return from.wrapError(err)
		}
		if file, ok := out.(attributeSetter); ok {
			attrErr = to.wrapError(c.keepAttributes(from, file))
		}
		return nil
	})
	if err = cmp.Or(err, attrErr); err != nil {
		return err
	}
	return c.copied(from)
}

// write makes a file out of what fill writes. If anything fails, it makes no file.
func (c *copier) write(into folder, to item, mode newMode, fill func(io.Writer) error) error {
	if to.isSpecialFile() {
		return to.wrapError(writeToSpecialFile(to, fill))
	}
	out, err := into.createTemp(mode)
	if err != nil {
		return to.wrapError(err)
	}
	if err := cmp.Or(fill(out), c.ctx.Err()); err != nil {
		out.discard()
		return err
	}
	err = out.publish(to.name(), c.replace)
	if errors.Is(err, syscall.EISDIR) {
		err = syscall.EEXIST
	}
	return to.wrapError(err)
}

func (c *copier) copied(from item) error {
	if c.done == nil {
		return nil
	}
	return from.wrapError(c.done(from))
}

// progressWriter writes to a copy. It moves the progress bar, and fails after an interrupt.
type progressWriter struct {
	out    io.Writer
	target item
	copier *copier
}

func (s progressWriter) Write(p []byte) (int, error) {
	n, err := s.out.Write(p)
	if s.copier.bar != nil {
		_ = s.copier.bar.Add(n) // this fails if a file has grown, which does not matter
	}
	return n, s.target.wrapError(cmp.Or(err, s.copier.ctx.Err()))
}

// copiedBits leaves out setuid and setgid.
const copiedBits = 0o1777

// firstMode returns the mode that a copy is made with. If the copy will keep its source's mode,
// others get no access until it is complete, and the owner also gets the needed bits.
func (c *copier) firstMode(from item, usual newMode, needed uint32) newMode {
	if strings.ContainsAny(c.keep, "pa") {
		return newMode{bits: from.attr.Mode&0o700 | needed}
	}
	return usual
}

// keepAttributes gives a copy what -p asks for. If the chown is refused, it still sets the rest.
func (c *copier) keepAttributes(from item, to attributeSetter) error {
	if strings.Contains(c.keep, "x") {
		all, err := from.volume.xattrs(from)
		for _, x := range all {
			err = cmp.Or(err, to.setXattr(x))
		}
		if err != nil {
			return err
		}
	}
	if !strings.ContainsAny(c.keep, "topa") {
		return nil
	}
	permissions, err := from.permissions()
	if err != nil {
		return err
	}
	change := func() *rpc.AttrChange {
		change := new(rpc.AttrChange)
		if strings.Contains(c.keep, "t") {
			change.Atime, change.Mtime = new(from.attr.Atime), new(from.attr.Mtime)
		}
		if strings.ContainsAny(c.keep, "pa") {
			change.Mode = new(permissions.ModeWithoutACL() & copiedBits)
		}
		return change
	}
	whole := change()
	if strings.Contains(c.keep, "o") {
		whole.Uid, whole.Gid = new(from.attr.Uid), new(from.attr.Gid)
	}
	if err = to.change(whole); errors.Is(err, fs.ErrPermission) {
		err = cmp.Or(to.change(change()), err)
	}
	if !strings.Contains(c.keep, "a") {
		return err
	}
	if aclErr := to.setACLs(permissions); permissions.HasACL() || !errors.Is(aclErr, syscall.ENOTSUP) {
		return cmp.Or(err, aclErr)
	}
	return err
}
