package namespace

import (
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).clone) }

func (t *txn) clone(request *rpc.Clone) *rpc.Error {
	original, err := t.paths.resolve(request.GetFrom())
	if err != nil {
		return err
	}
	to, err := t.paths.walk(request.GetTo(), 0)
	switch {
	case err != nil:
		return err
	case original.isDir():
		return original.mustBeRegular()
	case to.node != nil:
		return errExists(to.name)
	case original.isDevice():
		err = t.caller.requireDevices()
	}
	contents := usageChange{to.dir, usage{bytes: original.size, rawBytes: original.usagePerName().rawBytes}}
	if err := cmp.Or(err, t.caller.requireUnlessOwner(original, access.Read), t.checkNewName(to, 0, contents, keptCounter{t}.refund(original))); err != nil {
		return err
	}
	n := t.contents.copyOf(original)
	t.history.noteCopy(original, n)
	n.overwrite = original.overwrite
	if !t.caller.Owns(n.File) {
		n.UID, n.GID = t.caller.UID, t.caller.GID
		n.Mode = access.WithoutSetID(n.Mode)
		t.xattrs.drop(n, isPrivilegedXattr)
	}
	var origin uint64
	if n.UID != t.caller.UID { // as when an admin restores a snapshot
		origin = original.originOfNamesIn(to.dir)
	}
	t.addEntry(to, n, origin)
	t.jobs.start(policyJob, n.id, 0)
	t.reply.Attr = t.attr(n)
	return nil
}
