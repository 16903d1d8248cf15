package namespace

import (
	"fmt"

	"dfs/rpc"
)

func init() { handle((*txn).inspect) }

func (t *txn) inspect(request *rpc.Inspect) *rpc.Error {
	dir, err := t.resolve(request.GetRef())
	if err != nil {
		return err
	}
	if !dir.isDir() {
		return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "inode %d is not a directory", dir.id)
	}
	c := &t.caller
	found := &rpc.Inspection{
		Caller:   &rpc.Caller{Uid: c.uid, Gid: c.gid, Groups: c.groups, Admin: c.admin},
		Settings: dir.ownSettings(), Usage: dir.exportUsage(),
		HasSnapshots: dir.usage.snapshots > 0, OwnedByCaller: dir.usage.isAllOwnedBy(c.uid),
	}
	if dir.snapshot == 0 {
		for _, sum := range t.underQuotas([]demand{{dir: t.parent(dir)}}) {
			q, used := sum.dir.quota, sum.dir.usage
			if q.hasBytes {
				found.BytesLeftAbove = lesser(found.BytesLeftAbove, int64(q.bytes-used.bytes))
			}
			if q.hasFiles {
				found.FilesLeftAbove = lesser(found.FilesLeftAbove, int64(q.files-used.files))
			}
		}
	}
	t.reply.Inspection = found
	return t.requireUsage(dir)
}

func lesser(old *int64, other int64) *int64 {
	if old != nil && *old < other {
		return old
	}
	return &other
}

// ownSettings returns the controls that are set on a directory, as setControl takes them.
func (n *inode) ownSettings() map[string]string {
	own := map[string]string{}
	add := func(name string, isSet bool, value any) {
		if isSet {
			own[name] = fmt.Sprint(value)
		}
	}
	add(rpc.ReplicationXattr, n.replication != 0, n.replication)
	add(rpc.BlockSizeXattr, n.blockSize != 0, n.blockSize)
	add(rpc.CodingXattr, n.coding != coding{}, n.coding.export().Name())
	add(rpc.TrashXattr, n.trash != trashInherited, n.trash)
	add(rpc.QuotaBytesXattr, n.quota.hasBytes, n.quota.bytes)
	add(rpc.QuotaFilesXattr, n.quota.hasFiles, n.quota.files)
	return own
}
