package namespace

import (
	"dfs/rpc"
)

func init() { handle((*txn).emptyTrash) }

// Only a file's owner, an admin or expiry destroys it in the trash. That needs checking only in
// the deletions that are marked holdsOthers, which those of feature level 1 never are.

// mayDestroy says whether the caller may take a file out of a deletion that holds other users' files.
// A file that still has a live name loses nothing.
func (t *trash) mayDestroy(file *inode) bool {
	return t.caller.isOwnerOrAdmin(file) || t.tree.links(file) > 0
}

// checkDestroy refuses to remove an entry of the trash that is, or holds, another user's file.
func (t *trash) checkDestroy(p place) *rpc.Error {
	if t.level < 2 || t.caller.admin {
		return nil
	}
	guarded := func(dir *inode) bool {
		deletion := t.tree.deletionAbove(dir)
		return dir.trash.role == userTrash || deletion != nil && t.deletions.row(deletion.id).holdsOthers
	}
	var refusal *rpc.Error
	check := func(_ *inode, path []string, n *inode) {
		if refusal == nil && !n.isDir() && !t.mayDestroy(n) {
			refusal = rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q belongs to uid %d: only its owner or an admin may destroy it in the trash", path[len(path)-1], n.UID)
		}
	}
	switch {
	case !p.node.isDir() && guarded(p.dir):
		check(p.dir, []string{p.name}, p.node)
	case p.node.isDir() && guarded(p.node):
		if next := (treeWalk{tree: t.tree, visit: check, enter: guarded}).run(p.node, nil); next != nil && refusal == nil {
			return errTreeTooLarge(p.node)
		}
	}
	return refusal
}

func (t *txn) emptyTrash(request *rpc.EmptyTrash) *rpc.Error {
	path, from, err := t.beginTrashRequest(request.GetPath(), request.GetResume())
	if err != nil {
		return err
	}
	t.reply.Amount = &rpc.Amount{}
	d := t.deletedAt(request.GetDeletion(), path)
	if d == nil {
		return nil
	}
	dir, name := d.parent()
	switch n := d.node(); {
	case d.isOpen() && (t.caller.admin || !d.row.holdsOthers):
		d.destroy(dir, name, n)
	case !d.row.holdsOthers:
	case !n.isDir():
		d.destroyIfAllowed(dir, []string{name}, n)
	default:
		t.budget = max(t.budget, 1)
		walk := treeWalk{tree: &t.tree, visit: d.destroyIfAllowed, enter: func(*inode) bool { return true }, leave: d.removeIfEmpty}
		if next := walk.run(n, from.names); next != nil {
			t.replyMore(cursor{names: next})
			return nil
		}
		d.removeIfEmpty(n)
	}
	t.trash.deletions.prune(dir)
	t.trash.deletions.forgetIfGone(request.GetDeletion())
	return nil
}

func (d *deletedPath) destroy(dir *inode, name string, n *inode) {
	used := n.usagePerName()
	d.reply.Amount.Files += used.files
	d.reply.Amount.Bytes += used.bytes
	d.remover.discard(dir, name, n)
}

func (d *deletedPath) destroyIfAllowed(dir *inode, path []string, n *inode) {
	switch own := d.row.uid == d.caller.UID; {
	case n.isDir():
	case n.UID == d.caller.UID || own && d.trash.mayDestroy(n):
		d.destroy(dir, path[len(path)-1], n)
	case own:
		d.reply.Count++
	}
}

func (d *deletedPath) removeIfEmpty(dir *inode) {
	if dir.children == 0 && (d.row.uid == d.caller.UID || dir.isOnlyContainer() || dir.UID == d.caller.UID) {
		d.remover.discard(d.tree.parent(dir), dir.name, dir)
	}
}
