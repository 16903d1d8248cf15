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

	"dfs/rpc"
)

// folder is an open directory that is being copied into. No method follows a symbolic link.
type folder interface {
	attributes
	// subfolder opens an entry, which it makes if it is missing.
	subfolder(name string, mode uint32) (folder, error)
	symlink(name, target string, replace bool) error
	draft(mode uint32) (draft, error)
	close()
}

// draft is a new file that lacks its final name. One of publish and discard ends it.
type draft interface {
	io.Writer
	attributes
	publish(name string, replace bool) error
	discard()
}

// attributes are those of a folder or a draft.
type attributes interface {
	// change takes the two ids, and the two times, only together.
	change(*rpc.AttrChange) error
	label(xattr) error
}

const (
	// Small files wait for syncs, which many at once share. Large ones only compete.
	defaultThreads = 64
	largeShare     = 16
	largeFile      = 1 << 20
	maxThreads     = 512
)

// copier copies trees. The command's goroutine walks them and makes the
// directories, and each file is copied by a goroutine that holds some slots.
type copier struct {
	*call
	replace bool
	keep    string           // which attributes, by the letters of -cp -p
	done    func(item) error // if set, is told of each source whose copy is safe
	bar     ProgressBar      // may be nil
	top     item             // the directory that receives the sources

	slots          *semaphore.Weighted
	threads, large int64 // how many slots there are, and a large file takes
}

// branch is a folder with the work that is going on in it.
type branch struct {
	folder
	users  atomic.Int64
	finish func()
}

func newBranch(f folder, finish func()) *branch {
	b := &branch{folder: f, finish: finish}
	b.users.Add(1)
	return b
}

// leave ends one use. The last one finishes the folder.
func (b *branch) leave() {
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

// alert reports an error from any goroutine, without garbling the bar.
func (c *copier) alert(err error) {
	if err != nil && c.bar != nil {
		_ = c.bar.Clear()
	}
	c.reportAside(err)
}

// copy starts to copy a file or a tree to an entry of a folder.
func (c *copier) copy(from item, into *branch, to item) error {
	switch {
	case from.isDir():
		return c.copyTree(from, into, to)
	case from.isSymlink():
		if err := into.symlink(to.name(), string(from.attr.Target), c.replace); err != nil {
			return to.blame(err)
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
		defer into.leave()
		c.alert(c.copyFile(from, into, to))
	}()
	return nil
}

func (c *copier) copyTree(from item, parent *branch, to item) error {
	if from.isSame(c.top) { // a link in the destination's path hid that, and the copy would never end
		return failf("`%s' to `%s': is a subdirectory of itself", from.shown, to.shown)
	}
	f, err := parent.subfolder(to.name(), c.firstMode(from, c.defaults.dirMode(), 0o700))
	if err != nil {
		return to.blame(err)
	}
	parent.users.Add(1)
	into := newBranch(f, func() {
		defer parent.leave()
		if c.ctx.Err() == nil {
			c.alert(cmp.Or(to.blame(c.keepAttributes(from, f)), c.copied(from)))
		}
	})
	defer into.leave()
	return c.copyEntries(from, into, to)
}

func (c *copier) copyEntries(from item, into *branch, to item) error {
	return c.visitEntries(from, func(entry item) error {
		c.alert(entry.blame(c.copy(entry, into, to.child(entry.name(), nil))))
		return nil
	})
}

func (c *copier) copyFile(from item, into folder, to item) error {
	// A small file finds out that its name is taken when it is published, which saves a round.
	if from.attr.Size >= largeFile && !c.replace {
		if taken, _ := to.lookUp(false); taken.exists() {
			return to.blame(syscall.EEXIST)
		}
	}
	in, err := from.volume.open(from)
	if err != nil {
		return from.blame(err)
	}
	defer in.Close()
	var unkept error
	err = c.write(into, to, c.firstMode(from, c.defaults.fileMode(), 0o200), func(out io.Writer) error {
		if _, err := in.WriteTo(sink{out, to, c}); err != nil {
			return from.blame(err)
		}
		if file, ok := out.(attributes); ok {
			unkept = to.blame(c.keepAttributes(from, file))
		}
		return nil
	})
	if err = cmp.Or(err, unkept); err != nil {
		return err
	}
	return c.copied(from)
}

// write makes a file out of what fill writes, or nothing at all.
func (c *copier) write(into folder, to item, mode uint32, fill func(io.Writer) error) error {
	if to.isOutlet() {
		return to.blame(writeToOutlet(to, fill))
	}
	out, err := into.draft(mode)
	if err != nil {
		return to.blame(err)
	}
	if err := cmp.Or(fill(out), c.ctx.Err()); err != nil {
		out.discard()
		return err
	}
	if err = out.publish(to.name(), c.replace); errors.Is(err, syscall.EISDIR) {
		err = syscall.EEXIST
	}
	return to.blame(err)
}

func (c *copier) copied(from item) error {
	if c.done == nil {
		return nil
	}
	return from.blame(c.done(from))
}

// sink passes bytes on to a copy. It moves the bar, and heeds an interrupt.
type sink struct {
	out    io.Writer
	target item
	copier *copier
}

func (s sink) Write(p []byte) (int, error) {
	n, err := s.out.Write(p)
	if s.copier.bar != nil {
		_ = s.copier.bar.Add(n) // it objects if a file has grown
	}
	return n, s.target.blame(cmp.Or(err, s.copier.ctx.Err()))
}

// copiedBits leaves out setuid and setgid.
const copiedBits = 0o1777

// firstMode returns the mode that a copy is made with. One that will keep its source's
// is never more open to others, and has the bits that its maker needs until it is whole.
func (c *copier) firstMode(from item, usual, needed uint32) uint32 {
	if strings.ContainsAny(c.keep, "pa") {
		return from.attr.Mode&copiedBits | needed
	}
	return usual
}

// keepAttributes gives a copy what -p asks for. If the owner is refused, it still gives the rest.
func (c *copier) keepAttributes(from item, to attributes) error {
	if strings.Contains(c.keep, "x") {
		all, err := from.volume.xattrs(from)
		for _, x := range all {
			err = cmp.Or(err, to.label(x))
		}
		if err != nil {
			return err
		}
	}
	if !strings.ContainsAny(c.keep, "topa") {
		return nil
	}
	change := func() *rpc.AttrChange {
		change := new(rpc.AttrChange)
		if strings.Contains(c.keep, "t") {
			change.Atime, change.Mtime = new(from.attr.Atime), new(from.attr.Mtime)
		}
		if strings.ContainsAny(c.keep, "pa") {
			change.Mode = new(from.attr.Mode & copiedBits)
		}
		return change
	}
	whole := change()
	if strings.Contains(c.keep, "o") {
		whole.Uid, whole.Gid = new(from.attr.Uid), new(from.attr.Gid)
	}
	err := to.change(whole)
	if errors.Is(err, fs.ErrPermission) {
		return cmp.Or(to.change(change()), err)
	}
	return err
}
