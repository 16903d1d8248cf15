package namespace

import (
	"slices"
	"strings"

	"dfs/rpc"
)

// A confined caller (rpc.Caller.subdir) may use only the tree at one path: the directory that is there
// now, the snapshots taken in it, and what the trash keeps under that path. It names files by their
// paths in the whole cluster, so it passes through the directories above (confinement_passages.go).
//
// Handlers do not check this. The resolver does, for every ref, and checkAncestors does for whatever
// is found in another way. A request that has no ref is refused, unless it is in needsNoRef.

// scope says where a directory lies, for a caller.
type scope uint8

const (
	outsideTree scope = iota
	passage           // on the way to the tree, in the live tree or in the trash
	insideTree
)

// confinement is the part of a caller that confines it. The zero value does not.
type confinement struct {
	subdir string
	names  []string // of subdir
	// stoppedAt is the passage at which a ref ended, and was therefore refused.
	stoppedAt *inode
}

func confinementOf(caller *rpc.Caller) confinement {
	subdir := string(caller.GetSubdir())
	if subdir == "" {
		return confinement{}
	}
	return confinement{subdir: subdir, names: strings.Split(strings.TrimPrefix(subdir, "/"), "/")}
}

func (c *confinement) isConfined() bool { return c.subdir != "" }

func (c *confinement) errOutside() *rpc.Error {
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: this certificate or token is confined to %q", c.subdir)
}

// needsNoRef has the requests that a confined caller may make without a ref, each with the reason.
var needsNoRef = []*rpc.Operation{
	rpc.OperationFor[*rpc.Lease](),           // resolves its inode, unless the session has the lease
	rpc.OperationFor[*rpc.Commit](),          // needs the lease
	rpc.OperationFor[*rpc.KeepContents](),    // needs the lease
	rpc.OperationFor[*rpc.LetGo](),           // ends the session's own hold
	rpc.OperationFor[*rpc.RestoreTrash](),    // resolves its path, and stays under it
	rpc.OperationFor[*rpc.ListTrash](),       // the same
	rpc.OperationFor[*rpc.ListExpired](),     // the same
	rpc.OperationFor[*rpc.EmptyTrash](),      // the same
	rpc.OperationFor[*rpc.ListQuotas](),      // the same
	rpc.OperationFor[*rpc.SumByOwner](),      // the same
	rpc.OperationFor[*rpc.MeasureSnapshot](), // resolves its path
	rpc.OperationFor[*rpc.ListSnapshots](),   // asks checkReachable for each
	rpc.OperationFor[*rpc.StatFS](),          // resolves the root
}

// serveConfined runs a handler for a confined caller.
func (t *txn) serveConfined(request *rpc.Request, handle func() *rpc.Error) *rpc.Error {
	if !request.HasRef() && !slices.Contains(needsNoRef, request.Operation()) {
		return t.caller.errOutside()
	}
	if err := t.mustNotSetOwnQuota(request.GetSetXattr()); err != nil {
		return err
	}
	err := handle()
	if dir := t.caller.stoppedAt; err != nil && dir != nil && !request.IsChange() {
		return t.answerForPassage(request, dir)
	}
	return err
}

// mustNotSetOwnQuota keeps root on a confined mount from lifting the quota of its whole tree. The request may be nil.
func (t *txn) mustNotSetOwnQuota(set *rpc.SetXattr) *rpc.Error {
	if name := string(set.GetName()); name != rpc.QuotaBytesXattr && name != rpc.QuotaFilesXattr {
		return nil
	}
	n, err := t.paths.resolvePresent(set.Ref)
	if err == nil && n.isDir() && t.tree.scopeOf(t.tree.parent(n)) != insideTree {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "this certificate is confined to %q, and cannot change that directory's quota", t.caller.subdir)
	}
	return err
}

// trashLevels is how far the original paths lie below the top of the trash: /.trash/USER/DELETION.
const trashLevels = 2

// scopeOf returns where a directory lies, which may be nil. Everything is inside for a caller who is not confined.
func (t *tree) scopeOf(dir *inode) scope {
	switch {
	case !t.caller.isConfined():
		return insideTree
	case dir == nil:
		return outsideTree
	case dir.snapshot == 0:
		found, _ := t.followSubdir(dir)
		return found
	}
	owner := dir.id
	if dir.snapshot != rpc.SnapshotDirectory {
		owner = t.snapshots.get(dir.snapshot).dir
	}
	if t.scopeOf(t.inodes.get(owner)) == insideTree {
		return insideTree
	}
	return outsideTree
}

// followSubdir compares the path of a present directory with the caller's subdir. For a
// passage, depth is how many of its names have been passed. That is negative above a DELETION.
func (t *tree) followSubdir(dir *inode) (found scope, depth int) {
	switch {
	case dir == nil:
		return outsideTree, 0
	case dir.id == rpc.RootInode:
		return passage, 0
	case dir.id == trashInode:
		return passage, -trashLevels
	}
	found, depth = t.followSubdir(t.parent(dir))
	switch names := t.caller.names; {
	case found != passage:
		return found, depth
	case depth >= 0 && dir.name != names[depth]:
		return outsideTree, 0
	case depth+1 == len(names):
		return insideTree, depth + 1
	}
	return passage, depth + 1
}

// checkOrigin is checkReachable for the inode at which a ref starts. A confined caller may also start
// at a passage. It is told that anything else outside its tree does not exist.
func (r *resolver) checkOrigin(n *inode) (exists, allowed bool) {
	exists, allowed = r.checkReachable(n)
	if allowed || !exists || !r.caller.isConfined() {
		return exists, allowed
	}
	if !n.isDir() {
		isInside := func(p parent) bool { return r.tree.scopeOf(r.inodes.at(p.dir, n.snapshot)) == insideTree }
		return slices.ContainsFunc(n.parents, isInside), false
	}
	if found := r.tree.scopeOf(n); found != passage {
		return found == insideTree, false
	}
	defer func(was confinement) { r.caller.confinement = was }(r.caller.confinement)
	r.caller.confinement = confinement{}
	return r.tree.checkAncestors(n, false)
}

// confineStep refuses a step from a directory that leads out of the caller's tree, or off the
// way to it. The refusal does not show whether the name exists.
func (r *resolver) confineStep(from *inode, to *place) *rpc.Error {
	if !r.caller.isConfined() || to.name != ".." && r.tree.scopeOf(from) == insideTree {
		return nil
	}
	if to.node != nil {
		if to.node.isDir() && r.tree.scopeOf(to.node) != outsideTree {
			return nil
		}
	} else if found, depth := r.tree.followSubdir(from); found == passage && (depth < 0 || to.name == r.caller.names[depth]) {
		return rpc.ErrNoSuchName(to.name)
	}
	return r.caller.errOutside()
}

// confineEnd refuses a walk that has ended outside the caller's tree. It hides the directory
// that names the live tree's top, so that no handler can remove, move or replace the top.
func (r *resolver) confineEnd(p *place) *rpc.Error {
	if !r.caller.isConfined() || p.node == nil || !p.node.isDir() {
		return nil // checkOrigin or confineStep has let it through
	}
	switch found := r.tree.scopeOf(p.node); {
	case found == passage:
		r.caller.stoppedAt = p.node
		return r.caller.errOutside()
	case found == outsideTree && len(p.node.parents) > 0: // it is held, and has been moved out since
		return r.caller.errOutside()
	case p.dir != nil && r.tree.scopeOf(p.dir) == passage && r.tree.isLive(p.dir):
		p.dir = nil
	}
	return nil
}
