package namespace

import (
	"strings"

	"dfs/internal/access"
	"dfs/rpc"
)

const (
	maxSymlinks   = 40
	maxTarget     = 4095
	maxPathLength = 1 << 19
	maxPathSteps  = 4096 // with those of symbolic links
)

// place is the result of walking a path: a directory, a name in it, and what has that name.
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

func errNotDirectory(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "%q is not a directory", name)
}

func errExists(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_EXISTS, "%q already exists", name)
}

func errReadOnly() *rpc.Error { return rpc.Errorf(rpc.Code_READ_ONLY, "a snapshot cannot be changed") }

// resolver finds the inodes that refs name, and checks that the caller may search the
// directories on the way, and stays in its tree if it is confined. It changes nothing.
type resolver struct {
	*env
	inodes *inodeCache
	tree   *tree
	holds  *holdStore
}

// resolve returns the inode that a ref names.
func (r *resolver) resolve(ref *rpc.Ref) (*inode, *rpc.Error) {
	p, err := r.walk(ref, modeOf(ref)|followSlash)
	if err == nil && p.node == nil {
		err = rpc.ErrNoSuchName(p.name)
	}
	return p.node, err
}

// resolvePresent is resolve for an inode that is to be changed.
func (r *resolver) resolvePresent(ref *rpc.Ref) (*inode, *rpc.Error) {
	n, err := r.resolve(ref)
	if err == nil && n.snapshot != 0 {
		err = errReadOnly()
	}
	return n, err
}

// resolveName returns the place of an entry that is to be changed, and may not exist.
func (r *resolver) resolveName(ref *rpc.Ref) (place, *rpc.Error) {
	p, err := r.walk(ref, modeOf(ref))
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
func (r *resolver) resolveEntry(ref *rpc.Ref) (place, *rpc.Error) {
	p, err := r.resolveName(ref)
	if err == nil && p.node == nil {
		err = rpc.ErrNoSuchName(p.name)
	}
	return p, err
}

// origin returns the inode at which a ref starts.
func (r *resolver) origin(ref *rpc.Ref) (*inode, *rpc.Error) {
	id, snapshot := max(ref.GetInode(), rpc.RootInode), ref.GetSnapshot()
	r.footprint.noteRead(id)
	var n *inode
	if snapshot != rpc.SnapshotDirectory {
		n = r.inodes.at(id, snapshot)
	} else if dir := r.inodes.get(id); dir != nil && dir.isDir() {
		n = snapshotDirectory(dir)
	}
	if n == nil {
		return nil, errStale(id)
	}
	switch exists, allowed := r.checkOrigin(n); {
	case !exists:
		return nil, errStale(id)
	case !allowed:
		return nil, rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: uid %d may not enter a directory above the file", r.caller.UID)
	}
	return n, nil
}

func (r *resolver) walk(ref *rpc.Ref, mode walkMode) (p place, err *rpc.Error) {
	if p.node, err = r.origin(ref); err != nil {
		return p, err
	}
	rest, symlinks := string(ref.GetPath()), 0
	for steps := 0; ; steps++ {
		rest = strings.TrimLeft(rest, "/")
		if rest == "" {
			break
		}
		if steps == maxPathSteps || len(rest) > maxPathLength {
			return p, rpc.Errorf(rpc.Code_NAME_TOO_LONG, "the path is too long")
		}
		var name string
		name, rest, p.slash = strings.Cut(rest, "/")
		if err := r.step(&p, name, mode); err != nil {
			return p, err
		}
		last := strings.TrimLeft(rest, "/") == ""
		follow := !last || mode&followLast != 0 || p.slash && mode&followSlash != 0
		if !follow || p.node == nil || p.node.kind() != typeSymlink {
			continue
		}
		symlinks++
		if symlinks > maxSymlinks {
			return p, rpc.Errorf(rpc.Code_SYMLINK_LOOP, "%q: too many levels of symbolic links", name)
		}
		if p.slash {
			rest = "/" + rest
		}
		rest, p = p.node.target+rest, place{node: p.dir}
		if rest[0] == '/' {
			p.node = r.inodes.get(rpc.RootInode)
			r.footprint.noteRead(rpc.RootInode)
		}
	}
	if p.slash && p.node != nil && !p.node.isDir() {
		return p, errNotDirectory(p.name)
	}
	err = r.confineEnd(&p)
	return p, err
}

// step advances a place by one name.
func (r *resolver) step(p *place, name string, mode walkMode) *rpc.Error {
	dir := p.node
	if dir == nil {
		return p.stepPastMissing(name, mode)
	}
	if !dir.isDir() {
		return errNotDirectory(p.name)
	}
	if err := r.caller.require(dir, access.Search); err != nil {
		return err
	}
	p.dir, p.name = nil, name
	switch {
	case name == "." || name == ".." && dir.isRoot():
	case name == "..":
		p.node = r.tree.above(dir)
		if p.node == nil {
			return rpc.ErrNoSuchName(name)
		}
	case name == rpc.SnapshotName && dir.snapshot == 0:
		p.node = snapshotDirectory(dir)
	case name == rpc.TrashName && dir.isRoot():
		p.node = r.inodes.get(trashInode)
	default:
		if err := rpc.CheckName(name); err != nil {
			return err
		}
		p.dir, p.node = dir, r.tree.child(dir, name)
		r.footprint.noteLookup(dir, name)
	}
	if p.node != nil { // even a refusal shows something of it, such as its mode or that it is not empty
		r.footprint.noteRead(p.node.id)
	}
	return r.confineStep(dir, p)
}

func (p *place) stepPastMissing(name string, mode walkMode) *rpc.Error {
	if mode&allowMissing == 0 || name == ".." || name == rpc.SnapshotName {
		return rpc.ErrNoSuchName(p.name)
	}
	if name == "." {
		return nil
	}
	p.missing, p.name = append(p.missing, p.name), name
	return rpc.CheckName(name)
}

// checkReachable is for an inode that was named by its id. It says whether the inode still
// exists, and whether the caller may use it: a path that it may search, or a hold, allows that.
func (r *resolver) checkReachable(n *inode) (exists, allowed bool) {
	if n.isDir() {
		exists, allowed = r.tree.checkAncestors(n, false)
	} else {
		for _, p := range n.parents {
			underRoot, searchable := r.tree.checkAncestors(r.inodes.at(p.dir, n.snapshot), true)
			exists = exists || underRoot
			if underRoot && searchable {
				return true, true
			}
		}
	}
	if !allowed && n.snapshot == 0 && r.holds.isHeld(n.id) {
		return true, r.holds.isHeldByCaller(n.id)
	}
	return exists, allowed
}
