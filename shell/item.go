package shell

import (
	"io"
	"iter"
	"path"
	"strings"
	"syscall"

	"dfs/client"
	"dfs/rpc"
)

// volume is the cluster or the local disk.
type volume interface {
	// stat describes the file at a path.
	stat(name string, follow bool) (*rpc.Attr, error)
	// list yields the entries of a directory.
	list(dir item) iter.Seq2[item, error]
	// open reads a file.
	open(file item) (source, error)
	// measure returns the bytes of a tree, for the progress bar. It ignores errors.
	measure(tree item) int64
	// xattrs returns the stored user. attributes of a file, in name order.
	xattrs(file item) ([]xattr, error)
	// openFolder opens a directory, to copy into it.
	openFolder(dir item) (folder, error)
	// uri returns a path in full.
	uri(name string) string
}

// source is a file that is being read.
type source interface {
	io.WriterTo
	io.Closer
}

type xattr struct {
	name  string
	value []byte
}

// item is a path, and what it led to when it was looked up.
type item struct {
	volume volume
	path   string    // clean; on the cluster it is also absolute
	shown  string    // as the user would write it
	attr   *rpc.Attr // nil if there is no such file
	depth  int       // how many directories below the path that was typed
}

func (it item) exists() bool    { return it.attr != nil }
func (it item) kind() uint32    { return it.attr.GetMode() & syscall.S_IFMT }
func (it item) isDir() bool     { return it.kind() == syscall.S_IFDIR }
func (it item) isFile() bool    { return it.kind() == syscall.S_IFREG }
func (it item) isSymlink() bool { return it.kind() == syscall.S_IFLNK }
func (it item) uri() string     { return it.volume.uri(it.path) }

// name returns the last name of the path, which the root lacks.
func (it item) name() string { return strings.TrimPrefix(path.Base(it.path), "/") }

// ref names a file of the cluster by its inode.
func (it item) ref() *rpc.Ref { return client.InodeRef(it.attr) }

// isSame says whether two items are one file of the cluster.
func (it item) isSame(other item) bool {
	return it.volume != disk{} && it.volume == other.volume && it.attr.Inode == other.attr.Inode && it.attr.Snapshot == other.attr.Snapshot
}

// child returns an entry of a directory.
func (it item) child(name string, attr *rpc.Attr) item {
	shown := strings.TrimSuffix(it.shown, "/") + "/" + name
	if it.shown == "." {
		shown = name
	}
	return item{it.volume, path.Join(it.path, name), shown, attr, it.depth + 1}
}

// lookUp returns the item with what is at its path now.
func (it item) lookUp(follow bool) (item, error) {
	attr, err := it.volume.stat(it.path, follow)
	it.attr = attr
	if isAbsent(err) {
		return it, nil
	}
	return it, it.wrapError(err)
}

// parent looks up the directory above.
func (it item) parent() (item, error) {
	dir := path.Dir(it.path)
	return item{volume: it.volume, path: dir, shown: it.volume.uri(dir)}.lookUp(true)
}

// parentForCreate looks up the directory in which a missing file would be made. It must exist.
func (it item) parentForCreate() (dir item, err error) {
	last := it.shown[strings.LastIndexByte(it.shown, '/')+1:]
	meansDirectory := last == "" || last == "." || last == ".."
	if !meansDirectory {
		if dir, err = it.parent(); err != nil || dir.exists() {
			return dir, err
		}
	}
	if it.shown == it.uri() {
		return dir, it.wrapError(syscall.ENOENT)
	}
	return dir, hadoopErrorf("%v: `%s'", it.wrapError(syscall.ENOENT), it.uri())
}

func (it item) mustBeDir() error {
	switch {
	case !it.exists():
		return it.wrapError(syscall.ENOENT)
	case !it.isDir():
		return it.wrapError(syscall.ENOTDIR)
	}
	return nil
}

func (it item) mustNotBeDir() error {
	if it.isDir() {
		return it.wrapError(syscall.EISDIR)
	}
	return nil
}

// itemFunc does a command's work on one file. Its error need not name the file.
type itemFunc func(item) error

// each visits what the arguments name, which must exist.
func (c *invocation) each(args []string, visit itemFunc) error {
	return c.visitAll(c.expandAll(args, lookup{follow: true}), existing(visit))
}

func existing(visit itemFunc) itemFunc {
	return func(it item) error {
		if !it.exists() {
			return syscall.ENOENT
		}
		return visit(it)
	}
}

func (c *invocation) visitAll(items []item, visit itemFunc) error {
	for _, it := range items {
		if c.ctx.Err() != nil {
			break
		}
		c.report(it.wrapError(visit(it)))
	}
	return c.ctx.Err()
}

// visitEntries visits the entries of a directory.
func (c *invocation) visitEntries(dir item, visit itemFunc) error {
	for entry, err := range dir.volume.list(dir) {
		if err != nil || c.ctx.Err() != nil {
			return err
		}
		c.report(entry.wrapError(visit(entry)))
	}
	return nil
}

// recursively returns a function that visits an item and then, if deep is set, all that is under it.
func (c *invocation) recursively(deep bool, visit itemFunc) (walk itemFunc) {
	return func(it item) error {
		if err := visit(it); err != nil || !deep || !it.isDir() {
			return err
		}
		return c.visitEntries(it, walk)
	}
}
