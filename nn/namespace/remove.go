package namespace

import (
	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).remove) }

func (t *txn) remove(request *rpc.Remove) *rpc.Error {
	p, err := t.paths.resolveEntry(request.GetRef())
	if err != nil {
		return err
	}
	if err := t.checkUnlink(p.dir, p.node); err != nil {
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
	if err == nil {
		err = t.trash.checkDestroy(p)
	}
	if err != nil {
		return err
	}
	why := removed
	if request.GetSkipTrash() {
		why = destroyed
	}
	t.unlink(p, why, request.GetHold())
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

func (t *txn) checkRemoveTree(dir *inode) *rpc.Error {
	if err := dir.mustHaveNoSnapshots(); err != nil || !t.tree.isLive(dir) {
		return err // modes do not protect a tree in the trash, because it would expire anyway
	}
	if err := dir.mustHoldNothingProtected(); err != nil {
		return err
	}
	return t.checkCanEmpty(dir)
}

// checkCanEmpty checks that the caller could empty a tree name by name. An owner could always
// do so after a chmod, so it walks only trees that have directories of other users.
func (t *txn) checkCanEmpty(dir *inode) *rpc.Error {
	if t.caller.admin || dir.usage.isAllOwnedBy(t.caller.UID) {
		return nil
	}
	for name, n := t.tree.nextChild(dir, ""); n != nil; name, n = t.tree.nextChild(dir, name) {
		if !t.spend() {
			return errTreeTooLarge(dir)
		}
		var err *rpc.Error
		if !t.caller.Owns(dir.File) {
			if err = t.caller.require(dir, access.Read); err == nil {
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

func errTreeTooLarge(dir *inode) *rpc.Error {
	// Clients of release 0.2.0 recognise this refusal by the last four words of its message.
	return rpc.Errorf(rpc.Code_NOT_EMPTY, "%q holds too much of other users to be removed at once: remove its entries first", dir.name).
		Because(rpc.Error_TREE_TOO_LARGE)
}

// unlink removes an entry. It goes to the trash, unless it is destroyed or the trash is off there.
// If the entry names the inode with the id hold, the session holds that inode.
func (t *txn) unlink(p place, why reason, hold uint64) {
	if p.node.id == hold {
		t.holds.add(p.node)
	}
	t.history.later.noteRemoval(p.dir, p.node)
	t.inodes.touchCtime(p.node)
	p.node.overwriteWhileHeld = p.node.isRegular() && t.holds.isHeld(p.node.id) && t.mayOverwrite(p.node)
	if why == destroyed || !t.trash.takeEntry(p, why) {
		t.remover.discard(p.dir, p.name, p.node)
	}
	t.touchAfterRemoval(p.dir)
}

// touchAfterRemoval updates the times of a directory that lost an entry, unless it is in the trash.
func (t *txn) touchAfterRemoval(dir *inode) {
	if t.tree.isLive(dir) {
		t.inodes.touch(dir)
	}
}
