package namespace

import (
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).recoverLease) }

// recoverLease counts a recovery even if the file has no lease. A writer whose session
// has expired, or whose gateway is restarting, has none, and would otherwise take it again.
func (t *txn) recoverLease(request *rpc.RecoverLease) *rpc.Error {
	file, err := t.paths.resolvePresent(request.GetRef())
	if err != nil {
		return err
	}
	if err := cmp.Or(file.mustBeRegular(), t.caller.requireUnlessOwner(file, access.Write), file.mustBeMutable()); err != nil {
		return err
	}
	t.inodes.modify(file)
	file.recoveries++
	t.leases.end(file.id)
	t.reply.Attr = t.attr(file)
	return nil
}

// checkRecoveries refuses a writer that had the lease before a recovery. Known is nil for any other writer.
func (n *inode) checkRecoveries(known *uint32) *rpc.Error {
	if known == nil || *known == n.recoveries {
		return nil
	}
	return rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the lease on inode %d has been recovered: open the file again", n.id).Because(rpc.Error_LEASE_RECOVERED)
}
