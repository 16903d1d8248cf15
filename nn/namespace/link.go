package namespace

import (
	"dfs/rpc"
)

func init() { handle((*txn).link) }

// Counting a file's links, or changing its size, visits every directory that names it.
const (
	maxLinks = 4096
	maxNames = 4 * maxLinks // with those in the trash
)

func (t *txn) link(request *rpc.Link) *rpc.Error {
	n, err := t.paths.resolve(request.GetFrom())
	if err != nil {
		return err
	}
	to, err := t.paths.walk(request.GetTo(), 0)
	switch {
	case err != nil:
		return err
	case to.node != nil && (!request.GetReplace() || to.dir == nil):
		return errExists(to.name)
	case to.node != nil && to.node.isDir():
		return to.node.mustBeRegular()
	}
	if err := t.checkLinkable(n); err != nil {
		return err
	}
	if err := t.checkPlacement(to, n, place{}); err != nil {
		return err
	}
	if to.node != n {
		if to.node != nil {
			t.unlink(to, replaced, 0)
		}
		t.addEntry(to, n, t.tree.originIn(to.dir, n, t.tree.liveParent(n)))
		t.replyDirectories(to.dir)
	}
	t.reply.Attr = t.attr(n)
	return nil
}

func (t *txn) checkLinkable(n *inode) *rpc.Error {
	var names uint32
	for _, p := range n.parents {
		names += p.names
	}
	switch {
	case n.isDir():
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is a directory, which cannot be linked", n.name)
	case n.snapshot != 0:
		return rpc.Errorf(rpc.Code_CROSS_DEVICE, "a file in a snapshot cannot be linked: copy it")
	case !t.caller.MayLink(n.File):
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "uid %d may not link inode %d, which belongs to another user", t.caller.UID, n.id)
	case names >= maxNames || t.tree.links(n) >= maxLinks:
		return rpc.Errorf(rpc.Code_TOO_MANY_LINKS, "inode %d has as many links as it can", n.id)
	}
	return nil
}
