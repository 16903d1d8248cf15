package namespace

import (
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).rename) }

func (t *txn) rename(request *rpc.Rename) *rpc.Error {
	from, err := t.paths.resolveEntry(request.GetFrom())
	if err != nil {
		return err
	}
	to, err := t.paths.resolveName(request.GetTo())
	switch {
	case err != nil:
	case request.NoReplace && request.Exchange:
		err = rpc.Errorf(rpc.Code_INVALID, "a rename cannot both exchange and refuse to replace")
	case request.NoReplace && to.node != nil:
		err = errExists(to.name)
	case request.Exchange && to.node == nil:
		err = rpc.ErrNoSuchName(to.name)
	case from.node == to.node:
	case request.Exchange:
		err = t.exchange(from, to)
	default:
		err = t.move(from, to, request.Hold)
	}
	if err == nil {
		t.reply.Attr = t.attr(from.node)
		t.replyDirectories(from.dir, to.dir)
	}
	return err
}

func (t *txn) move(from, to place, hold uint64) *rpc.Error {
	if err := t.checkMoveFrom(from, to.dir); err != nil {
		return err
	}
	if err := t.checkPlacement(to, from.node, from); err != nil {
		return err
	}
	origin := t.tree.originIn(to.dir, from.node, from.dir)
	if to.node != nil {
		t.unlink(to, replaced, hold)
	}
	t.tree.detach(from.dir, from.name, from.node)
	t.touchAfterRemoval(from.dir)
	t.addEntry(to, from.node, origin)
	return nil
}

func (t *txn) exchange(a, b place) *rpc.Error {
	for _, way := range [][2]place{{a, b}, {b, a}} {
		from, to := way[0], way[1]
		if err := t.checkMoveFrom(from, to.dir); err != nil {
			return err
		}
		to.slash = false // the slash was about the inode that leaves this place
		if err := t.checkAdd(to, from.node.levels()); err != nil {
			return err
		}
	}
	gain := b.node.usagePerName().plus(a.node.usagePerName().negated())
	if err := t.quotas.check(usageChange{a.dir, gain}, usageChange{b.dir, gain.negated()}); err != nil {
		return err
	}
	originOfA, originOfB := t.tree.originIn(b.dir, a.node, a.dir), t.tree.originIn(a.dir, b.node, b.dir)
	t.tree.detach(a.dir, a.name, a.node)
	t.tree.detach(b.dir, b.name, b.node)
	t.addEntry(b, a.node, originOfA)
	t.addEntry(a, b.node, originOfB)
	return nil
}

// addEntry gives an inode the name of a free place, and updates the times of both.
func (t *txn) addEntry(to place, n *inode, origin uint64) {
	t.tree.attach(to.dir, to.name, n)
	n.setOrigin(to.dir, origin)
	t.noteNewName(n)
	t.inodes.touchCtime(n)
	t.inodes.touch(to.dir)
	n.endPlaceholder()
}

// checkMoveFrom checks that the caller may move an entry into a directory.
func (t *txn) checkMoveFrom(from place, into *inode) *rpc.Error {
	if err := t.checkUnlink(from.dir, from.node); err != nil || !from.node.isDir() {
		return err
	}
	if err := from.node.mustNotBeUserTrash(); err != nil {
		return err
	}
	if t.tree.isUnder(into, from.node) {
		return rpc.Errorf(rpc.Code_INVALID, "%q cannot be moved into itself", from.name)
	}
	if from.dir != into && t.tree.isLive(from.dir) {
		return t.caller.require(from.node, access.Write) // because its ".." changes
	}
	return nil
}

// checkPlacement checks that the caller may put an inode at a place, replacing whatever is
// there. from is the name that the inode gives up, or the zero place if it gives up none.
func (t *txn) checkPlacement(to place, n *inode, from place) *rpc.Error {
	if err := cmp.Or(t.checkAdd(to, n.levels()), n.mustBeUnprotected()); err != nil {
		return err
	}
	changes := []usageChange{{to.dir, n.usagePerName()}, {from.dir, n.usagePerName().negated()}}
	if to.node != nil {
		if err := t.checkReplace(to, n); err != nil {
			return err
		}
		changes = append(changes, usageChange{to.dir, to.node.usagePerName().negated()})
	} else if err := to.dir.checkRoom(); err != nil && from.dir != to.dir {
		return err
	}
	return t.quotas.check(changes...)
}

func (t *txn) checkReplace(to place, n *inode) *rpc.Error {
	switch err := t.checkUnlink(to.dir, to.node); {
	case err != nil:
		return err
	case n.isDir() && to.node.isDir():
		return to.node.mustBeEmpty()
	case n.isDir():
		return errNotDirectory(to.name)
	case to.node.isDir():
		return to.node.mustBeRegular()
	}
	return nil
}
