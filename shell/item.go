package shell

import (
	"io"
	"iter"
	"path"
	"strings"
	"syscall"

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
	// measure returns the bytes of a tree, as well as it can.
	measure(tree item) int64
	// xattrs returns the stored user. attributes of a file, in name order.
	xattrs(file item) ([]xattr, error)
	// enter opens a directory, to make things in it.
	enter(dir item) (folder, error)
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
	path   string    // clean, and on the cluster absolute
	shown  string    // as the user would write it
	attr   *rpc.Attr // nil if there is no such file
	depth  int       // below what was typed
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
func (it item) ref() *rpc.Ref { return &rpc.Ref{Inode: it.attr.Inode, Snapshot: it.attr.Snapshot} }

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
	if it.attr = attr; isAbsent(err) {
		return it, nil
	}
	return it, it.blame(err)
}

// parent looks up the directory above.
func (it item) parent() (item, error) {
	dir := path.Dir(it.path)
	return item{volume: it.volume, path: dir, shown: it.volume.uri(dir)}.lookUp(true)
}

// container looks up the directory in which a missing file would be made. It must exist.
func (it item) container() (dir item, err error) {
	last := it.shown[strings.LastIndexByte(it.shown, '/')+1:]
	if meansDirectory := last == "" || last == "." || last == ".."; !meansDirectory {
		if dir, err = it.parent(); err != nil || dir.exists() {
			return dir, err
		}
	}
	if it.shown == it.uri() {
		return dir, it.blame(syscall.ENOENT)
	}
	return dir, failf("%v: `%s'", it.blame(syscall.ENOENT), it.uri())
}

func (it item) mustBeDir() error {
	switch {
	case !it.exists():
		return it.blame(syscall.ENOENT)
	case !it.isDir():
		return it.blame(syscall.ENOTDIR)
	}
	return nil
}

func (it item) mustNotBeDir() error {
	if it.isDir() {
		return it.blame(syscall.EISDIR)
	}
	return nil
}

// visitor does a command's work on one file. Its error need not name the file.
type visitor func(item) error

// each visits what the arguments name, which must exist.
func (c *call) each(args []string, visit visitor) error {
	return c.visitAll(c.expandAll(args, lookup{follow: true}), existing(visit))
}

func existing(visit visitor) visitor {
	return func(it item) error {
		if !it.exists() {
			return syscall.ENOENT
		}
		return visit(it)
	}
}

func (c *call) visitAll(items []item, visit visitor) error {
	for _, it := range items {
		if c.ctx.Err() != nil {
			break
		}
		c.report(it.blame(visit(it)))
	}
	return c.ctx.Err()
}

// visitEntries visits the entries of a directory.
func (c *call) visitEntries(dir item, visit visitor) error {
	for entry, err := range dir.volume.list(dir) {
		if err != nil || c.ctx.Err() != nil {
			return err
		}
		c.report(entry.blame(visit(entry)))
	}
	return nil
}

// tree has a visitor go on, if deep, into each directory that it has visited.
func (c *call) tree(deep bool, visit visitor) (walk visitor) {
	return func(it item) error {
		if err := visit(it); err != nil || !deep || !it.isDir() {
			return err
		}
		return c.visitEntries(it, walk)
	}
}
