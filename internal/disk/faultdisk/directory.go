package faultdisk

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"dfs/internal/disk"
)

// link is a name in a directory.
type link struct {
	dir  *inode
	name string
}

func (l link) target() *inode { return l.dir.names[l.name] }

// change is an atomic change to directories: an inode loses a name, gains one, or both.
type change struct {
	inode    *inode
	from, to link
}

func (c change) apply(names func(dir *inode) map[string]*inode) {
	if c.from.dir != nil {
		delete(names(c.from.dir), c.from.name)
	}
	if c.to.dir != nil {
		names(c.to.dir)[c.to.name] = c.inode
	}
}

func (d *device) change(c change) {
	c.apply(func(dir *inode) map[string]*inode { return dir.names })
	d.unsynced = append(d.unsynced, c)
}

// persist makes the chosen changes durable, with the earlier ones that they build on.
func (d *device) persist(chosen func(change) bool) {
	keep := make([]bool, len(d.unsynced))
	needed := map[link]bool{}
	all := false
	for i, c := range slices.Backward(d.unsynced) {
		if keep[i] = all || needed[c.from] || needed[c.to] || chosen(c); keep[i] {
			needed[c.from], needed[c.to] = true, true
			delete(needed, link{})
			// Moves of directories, out of order, could make a cycle.
			all = all || c.inode.isDirectory() && c.from.dir != nil && c.to.dir != nil
		}
	}
	var rest []change
	for i, c := range d.unsynced {
		if keep[i] {
			c.apply(func(dir *inode) map[string]*inode { return dir.durableNames })
		} else {
			rest = append(rest, c)
		}
	}
	d.unsynced = rest
}

func split(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

func (d *device) find(path string) (*inode, error) {
	n := d.root
	for _, name := range split(path) {
		if !n.isDirectory() {
			return nil, syscall.ENOTDIR
		}
		if n = n.names[name]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (d *device) findDirectory(path string) (*inode, error) {
	n, err := d.find(path)
	if err == nil && !n.isDirectory() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// findLink finds where path's last name is or would be.
func (d *device) findLink(path string) (link, error) {
	parent, name := filepath.Split(filepath.Clean("/" + path))
	if name == "" {
		return link{}, syscall.EEXIST
	}
	dir, err := d.findDirectory(parent)
	return link{dir, name}, err
}

// release frees the space of an inode that has neither a name nor an open file.
// Its blocks stay, as a power cut may bring the name back.
func (d *device) release(n *inode) {
	if n.removed && n.opens == 0 {
		d.used -= n.allocated
	}
}

// OpenFile implements disk.FS.
func (f *FS) OpenFile(path string, flag int) (opened disk.File, err error) {
	op := Op{Kind: Open, Path: path}
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		op.Kind = Create
	}
	err = f.call(op, func() error {
		at, err := f.findLink(path)
		if err != nil {
			return err
		}
		n := at.target()
		switch {
		case n == nil && flag&os.O_CREATE == 0:
			return syscall.ENOENT
		case n == nil:
			n = newFile()
			f.change(change{inode: n, to: at})
		case flag&os.O_CREATE != 0 && flag&os.O_EXCL != 0:
			return syscall.EEXIST
		case n.isDirectory():
			return syscall.EISDIR
		case flag&os.O_TRUNC != 0:
			f.used -= n.allocated
			n.truncate(0)
		}
		n.opens++
		opened = &file{fs: f, inode: n, path: path, access: flag & syscall.O_ACCMODE}
		return nil
	})
	return opened, err
}

// Mkdir implements disk.FS.
func (f *FS) Mkdir(path string) error {
	return f.call(Op{Kind: Mkdir, Path: path}, func() error {
		at, err := f.findLink(path)
		if err != nil {
			return err
		}
		if at.target() != nil {
			return syscall.EEXIST
		}
		f.change(change{inode: newDirectory(), to: at})
		return nil
	})
}

// Remove implements disk.FS.
func (f *FS) Remove(path string) error {
	return f.call(Op{Kind: Remove, Path: path}, func() error {
		at, err := f.findLink(path)
		if err != nil {
			return err
		}
		n := at.target()
		if n == nil {
			return syscall.ENOENT
		}
		if len(n.names) > 0 {
			return syscall.ENOTEMPTY
		}
		f.change(change{inode: n, from: at})
		n.removed = true
		f.release(n)
		return nil
	})
}

// Rename implements disk.FS. Like os.Rename, it does not replace a directory.
func (f *FS) Rename(from, to string) error {
	return f.call(Op{Kind: Rename, Path: from}, func() error {
		source, err := f.findLink(from)
		if err != nil {
			return err
		}
		destination, err := f.findLink(to)
		if err != nil {
			return err
		}
		n, old := source.target(), destination.target()
		switch {
		case n == nil:
			return syscall.ENOENT
		case old != nil && old.isDirectory():
			return syscall.EEXIST
		case n == old:
			return nil
		case strings.HasPrefix(filepath.Clean("/"+to), filepath.Clean("/"+from)+"/"):
			return syscall.EINVAL
		case old != nil && n.isDirectory():
			return syscall.ENOTDIR
		case old != nil:
			old.removed = true
			f.release(old)
		}
		f.change(change{inode: n, from: source, to: destination})
		return nil
	})
}

// List implements disk.FS. The order is shuffled.
func (f *FS) List(dir string) (names []string, err error) {
	err = f.call(Op{Kind: List, Path: dir}, func() error {
		n, err := f.findDirectory(dir)
		if err != nil {
			return err
		}
		names = slices.Sorted(maps.Keys(n.names))
		f.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		return nil
	})
	return names, err
}

// SyncDir implements disk.FS.
func (f *FS) SyncDir(dir string) error {
	site := syncSite()
	return f.call(Op{Kind: SyncDir, Path: dir}, func() error {
		n, err := f.findDirectory(dir)
		if err == nil && f.heeds(site) {
			f.persist(func(c change) bool { return c.from.dir == n || c.to.dir == n })
		}
		return err
	})
}

// Space implements disk.FS.
func (f *FS) Space(path string) (total, free int64, err error) {
	err = f.call(Op{Kind: Space, Path: path}, func() error {
		total, free = f.capacity, max(f.capacity-f.used, 0)
		_, err := f.find(path)
		return err
	})
	return total, free, err
}
