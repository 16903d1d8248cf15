package namespace

import (
	"dfs/rpc"
)

func init() { handle((*txn).inspect) }

func (t *txn) inspect(request *rpc.Inspect) *rpc.Error {
	dir, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	if !dir.isDir() {
		return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "inode %d is not a directory", dir.id)
	}
	c := &t.caller
	found := &rpc.Inspection{
		Caller:   &rpc.Caller{Uid: c.UID, Gid: c.GID, Groups: c.Groups, Admin: c.admin},
		Settings: ownDFSXattrs(dir), Usage: dir.exportUsage(),
		HasSnapshots: dir.usage.snapshots > 0, OwnedByCaller: dir.usage.isAllOwnedBy(c.UID),
	}
	if dir.snapshot == 0 {
		found.BytesLeftAbove, found.FilesLeftAbove = t.quotas.leftAbove(t.tree.parent(dir))
	}
	t.reply.Inspection = found
	return t.requireUsage(dir)
}
