package namespace

import (
	"dfs/rpc"
)

func init() { handle((*txn).inspect) }

func (t *txn) inspect(request *rpc.Inspect) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	if n.isRegular() {
		t.reply.Inspection = &rpc.Inspection{}
		if own := ownOverwrite(n); own != "" {
			t.reply.Inspection.Settings = map[string]string{rpc.OverwriteXattr: own}
		}
		return nil
	}
	if !n.isDir() {
		return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "inode %d is neither a directory nor a regular file", n.id)
	}
	c := &t.caller
	found := &rpc.Inspection{
		Caller:   &rpc.Caller{Uid: c.UID, Gid: c.GID, Groups: c.Groups, Admin: c.admin},
		Settings: ownDFSXattrs(n), Usage: n.exportUsage(),
		HasSnapshots: n.usage.snapshots > 0, OwnedByCaller: n.usage.isAllOwnedBy(c.UID),
	}
	if n.snapshot == 0 {
		found.BytesLeftAbove, found.FilesLeftAbove = t.quotas.leftAbove(t.tree.parent(n))
	}
	t.reply.Inspection = found
	return t.requireUsage(n)
}
