package namespace

import (
	"maps"
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).sumByOwner) }

func (t *txn) sumByOwner(request *rpc.SumByOwner) *rpc.Error {
	from, err := t.readCursor(request.GetResume())
	if err != nil {
		return err
	}
	top, err := t.paths.resolve(&rpc.Ref{Path: request.GetPath(), Follow: true})
	switch {
	case err != nil:
		return err
	case !top.isDir():
		return errNotDirectory(string(request.GetPath()))
	case top.snapshot != 0:
		return rpc.Errorf(rpc.Code_INVALID, "usage by owner is not counted in a snapshot")
	}
	if err := t.requireUsage(top); err != nil {
		return err
	}
	sums := map[uint32]cost{}
	next := treeWalk{
		tree: &t.tree,
		visit: func(_ *inode, _ []string, n *inode) {
			if !n.isDir() {
				sums[n.UID] = sums[n.UID].plus(n.usagePerName().ownCost())
			} else if t.requireUsage(n) != nil {
				t.reply.Count += n.usage.files
			}
		},
		enter: func(dir *inode) bool { return dir.usage.files > 0 && t.requireUsage(dir) == nil },
	}.run(top, from.names)
	for _, uid := range slices.Sorted(maps.Keys(sums)) {
		sum := sums[uid]
		t.reply.Owners = append(t.reply.Owners, &rpc.OwnerUsage{Uid: uid, Amount: &rpc.Amount{Files: sum.files, Bytes: sum.bytes}, RawBytes: sum.raw})
	}
	if next != nil {
		t.replyMore(cursor{names: next})
	}
	return nil
}
