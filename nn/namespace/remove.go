package namespace

import "dfs/rpc"

func init() { handle((*txn).remove) }

func (t *txn) remove(request *rpc.Remove) *rpc.Error {
	p, err := t.resolveEntry(request.GetRef())
	if err != nil {
		return err
	}
	if err := t.caller.requireRemove(p.dir, p.node); err != nil {
		return err
	}
	switch kind := request.GetKind(); {
	case !p.node.isDir():
		if kind == rpc.Remove_DIRECTORY {
			err = errNotDirectory(p.name)
		}
	case kind == rpc.Remove_FILE:
		err = p.node.mustBeRegular()
	case kind == rpc.Remove_TREE:
		err = t.checkRemoveTree(p.node)
	default:
		err = p.node.mustBeEmpty()
	}
	if err != nil {
		return err
	}
	t.unlink(p, request.GetSkipTrash(), request.GetHold())
	t.reply.Attr = t.attr(p.node)
	t.replyDirectories(p.dir)
	return nil
}

func (n *inode) mustBeEmpty() *rpc.Error {
	if n.children > 0 {
		return rpc.Errorf(rpc.Code_NOT_EMPTY, "%q is not empty", n.name)
	}
	return n.mustHaveNoSnapshots()
}

func (n *inode) mustHaveNoSnapshots() *rpc.Error {
	if n.usage.snapshots > 0 {
		return rpc.Errorf(rpc.Code_NOT_EMPTY, "%q or a directory in it has snapshots: delete them first", n.name).Because(rpc.Error_HAS_SNAPSHOTS)
	}
	return nil
}

func (t *txn) checkRemoveTree(dir *inode) *rpc.Error {
	if err := dir.mustHaveNoSnapshots(); err != nil || !t.isInTree(dir) {
		return err // what is in the trash would expire anyway
	}
	return t.checkCanEmpty(dir)
}

// checkCanEmpty checks that the caller could empty a tree name by name, given that
// an owner can change a mode. It looks only where directories have other owners.
func (t *txn) checkCanEmpty(dir *inode) *rpc.Error {
	if t.caller.admin || dir.usage.isAllOwnedBy(t.caller.uid) {
		return nil
	}
	for name, n := t.nextChild(dir, ""); n != nil; name, n = t.nextChild(dir, name) {
		if !t.spend() {
			// Clients of release 0.2.0 recognise this refusal by the last four words of its message.
			return rpc.Errorf(rpc.Code_NOT_EMPTY, "%q holds too much of other users to be removed at once: remove its entries first", dir.name).
				Because(rpc.Error_TREE_TOO_LARGE)
		}
		var err *rpc.Error
		if !t.caller.owns(dir) {
			if err = t.caller.require(dir, mayRead); err == nil {
				err = t.caller.requireRemove(dir, n)
			}
		}
		if err == nil && n.isDir() {
			err = t.checkCanEmpty(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unlink removes an entry, to the trash unless that is final there. If it names the
// inode hold, the session holds that.
func (t *txn) unlink(p place, final bool, hold uint64) {
	if p.node.id == hold {
		t.hold(p.node)
	}
	t.changed(p.node)
	if !final && t.usesTrash(p.dir) {
		t.moveToTrash(p)
	} else {
		t.discard(p.dir, p.name, p.node)
	}
	t.lostEntry(p.dir)
}

// discard removes an entry for good.
func (t *txn) discard(dir *inode, name string, n *inode) {
	t.detach(dir, name, n)
	t.collect(n)
}

// lostEntry moves a directory's times. In the trash they stay as they were.
func (t *txn) lostEntry(dir *inode) {
	if t.isInTree(dir) {
		t.touch(dir)
	}
}

// purge is the job that empties and destroys a directory that has no parent. Each
// subdirectory is cut loose for a job of its own.
func (t *txn) purge(id uint64) (done bool) {
	dir := t.inode(id)
	if dir == nil {
		return true // it was held, and emptied by its holder
	}
	for dir.children > 0 {
		if !t.spend() {
			return false
		}
		name, n := t.nextChild(dir, "")
		t.budget -= len(n.parents)
		t.discard(dir, name, n)
	}
	t.collect(dir)
	return true
}
