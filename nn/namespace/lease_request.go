package namespace

import (
	"cmp"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).lease) }

func (t *txn) lease(request *rpc.Lease) *rpc.Error {
	file, _, err := t.ownLease(request.GetInode())
	if err != nil {
		if file, err = t.resolveWritable(&rpc.Ref{Inode: request.GetInode()}); err != nil {
			return err
		}
	}
	if file.immutable || file.appendOnly && request.RewriteVersion != nil {
		return file.mustBeUnprotected()
	}
	if err := file.checkRecoveries(request.Recoveries); err != nil {
		return err
	}
	l := t.leases.of(file.id)
	if t.leases.isForeign(l) {
		return errBusy(file)
	}
	if request.RewriteVersion != nil {
		if err := t.checkVersion(file, *request.RewriteVersion); err != nil {
			return err
		}
	}
	if request.Block != rpc.Lease_NONE {
		if err := t.checkGrant(file, l); err != nil {
			return err
		}
	}
	t.takeLease(file, l, request)
	if request.Block == rpc.Lease_NONE && request.WantedSize == nil {
		t.reply.QuotaRoom = t.quotas.room(file)
	}
	return nil
}

func (t *txn) checkVersion(file *inode, version uint64) *rpc.Error {
	if version != t.versionOf(file) {
		return rpc.Errorf(rpc.Code_CONFLICT, "inode %d has changed since version %d", file.id, version)
	}
	return nil
}

// ownLease returns a file that the session has leased, and the lease. The lease takes the place
// of a permission check.
func (t *txn) ownLease(id uint64) (*inode, *lease, *rpc.Error) {
	t.footprint.noteRead(id)
	file, l := t.inodes.get(id), t.leases.of(id)
	if file == nil {
		return nil, nil, errStale(id)
	}
	if exists, _ := t.paths.checkReachable(file); !exists {
		return nil, nil, errStale(id)
	}
	if t.leases.isForeign(l) {
		return nil, nil, errBusy(file)
	}
	if l == nil || l.session != t.session {
		return nil, nil, rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "this client has no lease on inode %d", id)
	}
	return file, l, nil
}

// resolveWritable finds a regular file that the caller may write. As in NFS, the owner always
// may, because it may have opened the file before a chmod.
func (t *txn) resolveWritable(ref *rpc.Ref) (*inode, *rpc.Error) {
	file, err := t.paths.resolvePresent(ref)
	if err != nil {
		return nil, err
	}
	if err := file.mustBeRegular(); err != nil {
		return nil, err
	}
	return file, t.caller.requireUnlessOwner(file, access.Write)
}

// checkIdle checks that the caller has access to a regular file that nobody is writing.
func (t *txn) checkIdle(file *inode, rights access.Rights) *rpc.Error {
	if err := cmp.Or(file.mustBeRegular(), t.caller.require(file, rights)); err != nil {
		return err
	}
	if t.isBeingWritten(file) {
		return errBusy(file)
	}
	return nil
}

func (t *txn) isBeingWritten(file *inode) bool {
	l := t.leases.of(file.id)
	return l != nil && t.isSessionLive(l.session)
}

// checkGrant refuses if a file cannot have another block. The lease may be nil.
func (t *txn) checkGrant(file *inode, l *lease) *rpc.Error {
	if !t.blocks.hasIDsLeft() {
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the epoch has no block ids left: try again")
	}
	if l != nil && l.session == t.session && len(l.grants) >= maxGrants && l.oldestFinished() < 0 {
		return rpc.Errorf(rpc.Code_TOO_BIG, "inode %d has %d open blocks: close some", file.id, maxGrants)
	}
	if file.size == 0 { // the block can only make the file longer
		return t.quotas.checkGrowth(file, 1)
	}
	return nil
}

// offerLease leases a file that no other client has leased. It also grants a new block, unless
// the file has an open one or may not have another.
func (t *txn) offerLease(file *inode, l *lease) {
	block := rpc.Lease_FRESH
	writing := l != nil && l.session == t.session && slices.ContainsFunc(l.grants, func(g grant) bool { return g.open })
	if writing || t.checkGrant(file, l) != nil {
		block = rpc.Lease_NONE
	}
	t.takeLease(file, l, &rpc.Lease{Block: block})
}

// takeLease leases a file, and fills in the reply. l is the lease so far, which must not be foreign.
func (t *txn) takeLease(file *inode, l *lease, request *rpc.Lease) {
	if l == nil || l.session != t.session {
		if l != nil {
			t.leases.drop(file.id, l)
		}
		l = &lease{session: t.session}
		t.footprint.noteLease(file.id, leaseTaken)
		t.sessions.addResource(leaseResource, inodeAt{inode: file.id})
	}
	l.rewrite = request.RewriteVersion != nil
	last := t.extents.last(file.pieces)
	if want := request.Block; want != rpc.Lease_NONE {
		b := t.blocks.get(last.id)
		if want != rpc.Lease_TAIL || !canReopen(file, last, b) || t.leases.sharesLastBlock(file, last) {
			b = t.blocks.create(file)
		}
		t.leases.grant(file, l, b, t.quotas.checkGrowth(file, 1) != nil)
	}
	t.reply.Attr, t.reply.QuotaRoom = t.attr(file), t.quotas.renew(file, &l.promise, request.GetWantedSize())
	t.setRow(leases, idKey(file.id), l)
	t.reply.Layout, t.reply.Overwrite = t.layout(file, last.offset), t.mayOverwrite(file)
}

func errBusy(file *inode) *rpc.Error {
	return rpc.Errorf(rpc.Code_BUSY, "a client is writing the file: try again when it has closed it")
}
