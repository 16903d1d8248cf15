package namespace

import (
	"slices"
	"strings"

	"dfs/internal/access"
	"dfs/rpc"
)

// trashInode is the top of the trash, which is a second tree. A path reaches it as rpc.TrashRoot.
const trashInode = 2

// isTop says whether an inode is the top of the live tree or of the trash.
func (n *inode) isTop() bool { return n.id == rpc.RootInode || n.id == trashInode }

func (n *inode) isRoot() bool { return n.id == rpc.RootInode && n.snapshot == 0 }

// parent returns the directory that names a present directory, or nil. The root and
// the trash are two trees, and neither has a parent.
func (t *tree) parent(dir *inode) *inode {
	t.footprint.noteAbove(dir)
	if dir.up == nil && len(dir.parents) > 0 {
		dir.up = t.inodes.get(dir.parents[0].dir)
	}
	return dir.up
}

// above returns what ".." means in a directory other than the root, or nil.
func (t *tree) above(dir *inode) *inode {
	switch {
	case dir.snapshot == rpc.SnapshotDirectory:
		return t.inodes.get(dir.id)
	case dir.snapshot == 0 && dir.id == trashInode:
		return t.inodes.get(rpc.RootInode)
	case dir.snapshot == 0:
		return t.parent(dir)
	case dir.id == t.snapshots.get(dir.snapshot).dir:
		return snapshotDirectory(t.inodes.get(dir.id))
	case len(dir.parents) > 0:
		return t.history.load(dir.parents[0].dir, dir.snapshot)
	}
	return nil
}

// top returns the id at the top of a present directory's tree, and its depth below that.
func (t *tree) top(dir *inode) (id uint64, depth int) {
	for up := t.parent(dir); up != nil; up = t.parent(dir) {
		dir = up
		depth++
	}
	return dir.id, depth
}

// isLive says that a present directory is in the live tree: neither in the trash nor deleted.
func (t *tree) isLive(dir *inode) bool {
	top, _ := t.top(dir)
	return top == rpc.RootInode
}

func (t *tree) mustBeLive(dir *inode) *rpc.Error {
	if t.isLive(dir) {
		return nil
	}
	return rpc.Errorf(rpc.Code_NOT_FOUND, "%q is deleted or in the trash, and nothing can be added to it", dir.name)
}

// dirsTo returns the directories on the path to a present directory, with itself, and without
// the top of its tree.
func (t *tree) dirsTo(dir *inode) (dirs []*inode) {
	for ; t.parent(dir) != nil; dir = t.parent(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

// namesTo returns the names of the directories of dirsTo.
func (t *tree) namesTo(dir *inode) (names []string) {
	for _, d := range t.dirsTo(dir) {
		names = append(names, d.name)
	}
	return names
}

// isUnder says that a present directory is, or lies in, another.
func (t *tree) isUnder(dir, ancestor *inode) bool {
	for dir != nil && dir != ancestor {
		dir = t.parent(dir)
	}
	return dir != nil
}

// checkAncestors says whether a directory lies under the root, and whether the caller may search
// every directory above it. With inside, the caller must be able to search dir too.
// For a confined caller, no directory outside its tree is searchable.
func (t *tree) checkAncestors(dir *inode, inside bool) (underRoot, searchable bool) {
	for searchable = t.scopeOf(dir) == insideTree; dir != nil; dir, inside = t.above(dir), true {
		searchable = searchable && (!inside || t.caller.may(dir, access.Search))
		if dir.isRoot() {
			t.footprint.noteAbove(dir)
			return true, searchable
		}
	}
	return false, false
}

// links returns st_nlink. Names in the trash do not count. For a file in a snapshot, only the
// names within that snapshot count.
func (t *tree) links(n *inode) (links uint32) {
	if n.isDir() {
		if n.snapshot == 0 && len(n.parents) == 0 && !n.isTop() {
			return 0
		}
		return 2 + uint32(n.subdirs)
	}
	if n.snapshot != 0 && len(n.parents) == 1 {
		return n.parents[0].names
	}
	for _, p := range n.parents {
		dir := t.inodes.at(p.dir, n.snapshot)
		if n.snapshot == 0 && t.isLive(dir) {
			links += p.names
		} else if n.snapshot != 0 {
			if underRoot, _ := t.checkAncestors(dir, false); underRoot {
				links += p.names
			}
		}
	}
	return links
}

// pathTo returns the path of a directory, or of a name in it.
func (t *tree) pathTo(dir *inode, name *string) (path string, found bool) {
	names := t.namesTo(dir)
	if name != nil {
		names = append(names, *name)
	}
	switch top, _ := t.top(dir); top {
	case rpc.RootInode:
	case trashInode:
		names = append([]string{rpc.TrashName}, names...)
	default:
		return "", false
	}
	return string(joinPath(names)), true
}

func joinPath(names []string) []byte { return []byte("/" + strings.Join(names, "/")) }
