package namespace

import "dfs/rpc"

func init() { handle((*txn).link) }

// Counting a file's links, or changing its size, visits every directory that names it.
const (
	maxLinks = 4096
	maxNames = 4 * maxLinks // with those in the trash
)

func (t *txn) link(request *rpc.Link) *rpc.Error {
	n, err := t.resolve(request.GetFrom())
	if err != nil {
		return err
	}
	to, err := t.walk(request.GetTo(), 0)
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
			t.unlink(to, false, 0)
		}
		t.arrive(to, n)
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
	// As with Linux's protected_hardlinks, nobody can keep another's file for later.
	harmless := n.isRegular() && n.mode&setuid == 0 && n.mode&(setgid|groupExecute) != setgid|groupExecute
	switch {
	case n.isDir():
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is a directory, which cannot be linked", n.name)
	case n.snapshot != 0:
		return rpc.Errorf(rpc.Code_CROSS_DEVICE, "a file in a snapshot cannot be linked: copy it")
	case !t.caller.owns(n) && (!harmless || !t.caller.may(n, mayRead|mayWrite)):
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "uid %d may not link inode %d, which belongs to another user", t.caller.uid, n.id)
	case names >= maxNames || t.links(n) >= maxLinks:
		return rpc.Errorf(rpc.Code_TOO_MANY_LINKS, "inode %d has as many links as it can", n.id)
	}
	return nil
}
