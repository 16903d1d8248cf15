package namespace

import (
	"slices"
	"strings"

	"dfs/rpc"
)

const (
	maxSymlinks   = 40
	maxTarget     = 4095
	maxPathLength = 1 << 19
	maxPathSteps  = 4096 // with those of symbolic links
)

// place is where a path leads.
type place struct {
	// dir has, or would have, the last name. It is nil if the path does not end in an
	// entry: if it is empty, or ends in ".", "..", .snapshot or /.trash.
	dir     *inode
	missing []string // directories that would lie between dir and name
	name    string
	node    *inode // nil if there is no such entry
	slash   bool   // the path ends in one
}

// walkMode says how to treat the end of a path.
type walkMode uint8

const (
	followLast   walkMode = 1 << iota // follow a symbolic link in the last name
	followSlash                       // or only if a slash comes after it
	allowMissing                      // directories on the way need not exist
)

func modeOf(ref *rpc.Ref) walkMode {
	if ref.GetFollow() {
		return followLast
	}
	return 0
}

func errStale(id uint64) *rpc.Error {
	return rpc.Errorf(rpc.Code_STALE, "inode %d has been deleted", id)
}

func errNotFound(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_NOT_FOUND, "%q: no such file or directory", name)
}

func errNotDirectory(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "%q is not a directory", name)
}

func errExists(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_EXISTS, "%q already exists", name)
}

func errReadOnly() *rpc.Error { return rpc.Errorf(rpc.Code_READ_ONLY, "a snapshot cannot be changed") }

// resolve returns the inode that a ref names.
func (t *txn) resolve(ref *rpc.Ref) (*inode, *rpc.Error) {
	p, err := t.walk(ref, modeOf(ref)|followSlash)
	if err == nil && p.node == nil {
		err = errNotFound(p.name)
	}
	return p.node, err
}

// resolvePresent is resolve for an inode that is to be changed.
func (t *txn) resolvePresent(ref *rpc.Ref) (*inode, *rpc.Error) {
	n, err := t.resolve(ref)
	if err == nil && n.snapshot != 0 {
		err = errReadOnly()
	}
	return n, err
}

// resolveName returns the place of an entry that is to be changed, and may not exist.
func (t *txn) resolveName(ref *rpc.Ref) (place, *rpc.Error) {
	p, err := t.walk(ref, modeOf(ref))
	switch {
	case err != nil:
	case p.dir == nil:
		err = rpc.Errorf(rpc.Code_INVALID, "the path does not end in a name that can be changed")
	case p.dir.snapshot != 0:
		err = errReadOnly()
	}
	return p, err
}

// resolveEntry is resolveName for an entry that exists.
func (t *txn) resolveEntry(ref *rpc.Ref) (place, *rpc.Error) {
	p, err := t.resolveName(ref)
	if err == nil && p.node == nil {
		err = errNotFound(p.name)
	}
	return p, err
}

// origin returns the inode at which a ref starts.
func (t *txn) origin(ref *rpc.Ref) (*inode, *rpc.Error) {
	id, snapshot := max(ref.GetInode(), rpc.RootInode), ref.GetSnapshot()
	var n *inode
	if snapshot != rpc.SnapshotDirectory {
		n = t.view(id, snapshot)
	} else if dir := t.inode(id); dir != nil && dir.isDir() {
		n = snapshotDirectory(dir)
	}
	if n == nil {
		return nil, errStale(id)
	}
	switch exists, allowed := t.reach(n); {
	case !exists:
		return nil, errStale(id)
	case !allowed:
		return nil, rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: uid %d may not enter a directory above inode %d", t.caller.uid, id)
	}
	return n, nil
}

func (t *txn) walk(ref *rpc.Ref, mode walkMode) (p place, err *rpc.Error) {
	if p.node, err = t.origin(ref); err != nil {
		return p, err
	}
	rest, symlinks := string(ref.GetPath()), 0
	for steps := 0; ; steps++ {
		if rest = strings.TrimLeft(rest, "/"); rest == "" {
			break
		}
		if steps == maxPathSteps || len(rest) > maxPathLength {
			return p, rpc.Errorf(rpc.Code_NAME_TOO_LONG, "the path is too long")
		}
		var name string
		name, rest, p.slash = strings.Cut(rest, "/")
		if err := t.step(&p, name, mode); err != nil {
			return p, err
		}
		last := strings.TrimLeft(rest, "/") == ""
		follow := !last || mode&followLast != 0 || p.slash && mode&followSlash != 0
		if !follow || p.node == nil || p.node.kind() != typeSymlink {
			continue
		}
		if symlinks++; symlinks > maxSymlinks {
			return p, rpc.Errorf(rpc.Code_SYMLINK_LOOP, "%q: too many levels of symbolic links", name)
		}
		if p.slash {
			rest = "/" + rest
		}
		rest, p = p.node.target+rest, place{node: p.dir}
		if rest[0] == '/' {
			p.node = t.inode(rpc.RootInode)
		}
	}
	if p.slash && p.node != nil && !p.node.isDir() {
		return p, errNotDirectory(p.name)
	}
	return p, nil
}

// step moves a place on by one name.
func (t *txn) step(p *place, name string, mode walkMode) *rpc.Error {
	dir := p.node
	if dir == nil {
		return p.stepPastMissing(name, mode)
	}
	if !dir.isDir() {
		return errNotDirectory(p.name)
	}
	if err := t.caller.require(dir, maySearch); err != nil {
		return err
	}
	p.dir, p.name = nil, name
	switch {
	case name == "." || name == ".." && dir.isRoot():
	case name == "..":
		if p.node = t.above(dir); p.node == nil {
			return errNotFound(name)
		}
	case name == rpc.SnapshotName && dir.snapshot == 0:
		p.node = snapshotDirectory(dir)
	case name == rpc.TrashName && dir.isRoot():
		p.node = t.inode(trashInode)
	default:
		if err := rpc.CheckName(name); err != nil {
			return err
		}
		p.dir, p.node = dir, t.child(dir, name)
	}
	return nil
}

func (p *place) stepPastMissing(name string, mode walkMode) *rpc.Error {
	if mode&allowMissing == 0 || name == ".." || name == rpc.SnapshotName {
		return errNotFound(p.name)
	}
	if name == "." {
		return nil
	}
	p.missing, p.name = append(p.missing, p.name), name
	return rpc.CheckName(name)
}

func (n *inode) isRoot() bool { return n.id == rpc.RootInode && n.snapshot == 0 }

// parent returns the directory that names a present directory, or nil. The root and
// the trash are two trees, and neither has a parent.
func (t *txn) parent(dir *inode) *inode {
	if dir.up == nil && len(dir.parents) > 0 {
		dir.up = t.inode(dir.parents[0].dir)
	}
	return dir.up
}

// above returns what ".." means in a directory other than the root, or nil.
func (t *txn) above(dir *inode) *inode {
	switch {
	case dir.snapshot == rpc.SnapshotDirectory:
		return t.inode(dir.id)
	case dir.snapshot == 0 && dir.id == trashInode:
		return t.inode(rpc.RootInode)
	case dir.snapshot == 0:
		return t.parent(dir)
	case dir.id == t.snapshotRoot(dir.snapshot):
		return snapshotDirectory(t.inode(dir.id))
	case len(dir.parents) > 0:
		return t.load(dir.parents[0].dir, dir.snapshot)
	}
	return nil
}

// top returns the id at the top of a present directory's tree, and its depth below that.
func (t *txn) top(dir *inode) (id uint64, depth int) {
	for up := t.parent(dir); up != nil; up = t.parent(dir) {
		dir = up
		depth++
	}
	return dir.id, depth
}

// isInTree says that a present directory is neither in the trash nor deleted.
func (t *txn) isInTree(dir *inode) bool {
	top, _ := t.top(dir)
	return top == rpc.RootInode
}

func (t *txn) mustBeLive(dir *inode) *rpc.Error {
	if t.isInTree(dir) {
		return nil
	}
	return rpc.Errorf(rpc.Code_NOT_FOUND, "%q is deleted or in the trash, and nothing can be added to it", dir.name)
}

// lineageOf returns the directories from below the top of a tree down to a present one.
func (t *txn) lineageOf(dir *inode) (dirs []*inode) {
	for ; t.parent(dir) != nil; dir = t.parent(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

// namesTo returns the names of lineageOf.
func (t *txn) namesTo(dir *inode) (names []string) {
	for _, d := range t.lineageOf(dir) {
		names = append(names, d.name)
	}
	return names
}

// isUnder says that a present directory is, or lies in, another.
func (t *txn) isUnder(dir, ancestor *inode) bool {
	for dir != nil && dir != ancestor {
		dir = t.parent(dir)
	}
	return dir != nil
}

func joinPath(names []string) []byte { return []byte("/" + strings.Join(names, "/")) }
