package namespace

import (
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).lease) }

// maxGrants bounds the blocks that a lease remembers. It forgets the oldest
// finished one first.
const maxGrants = 256

// lease is a session's right to write a file.
type lease struct {
	session uint64
	rewrite bool // commits leave the file's times alone
	grants  []grant
}

// grant is a block that was opened under a lease, with the bytes written to it.
type grant struct {
	span
	open  bool
	named bool // an extent has named the block since
	// pinned says that the grant is one of the block's references. It is until the
	// block is both finished and named, so that a lease of years keeps nothing dead.
	pinned bool
	// metered says that a quota was full when the block was opened. It is then for
	// rewrites and holes: it makes the file longer only as far as there is room.
	metered bool
}

func (l *lease) code(c *codec) {
	c.flags(&l.rewrite)
	c.fixed64(&l.session)
	list(c, &l.grants)
	for i := range l.grants {
		g := &l.grants[i]
		c.flags(&g.open, &g.named, &g.pinned, &g.metered)
		c.fixed64(&g.block)
		number(c, &g.start)
		number(c, &g.end)
	}
}

// leaseOf returns a file's lease, or nil. Its session may have ended.
func (t *txn) leaseOf(file uint64) *lease {
	data, ok := t.tables[leases].Get(idKey(file))
	if !ok {
		return nil
	}
	l := &lease{}
	t.decode(data, l)
	return l
}

// isForeign says that a lease is in the way of the edit's session.
func (t *txn) isForeign(l *lease) bool {
	return l != nil && l.session != t.session && t.isLive(l.session)
}

func errBusy(file *inode) *rpc.Error {
	return rpc.Errorf(rpc.Code_BUSY, "a client is writing inode %d: try again when it has closed the file", file.id)
}

// ownLease returns a file that the session has leased. The lease is all the
// permission that it needs.
func (t *txn) ownLease(id uint64) (*inode, *lease, *rpc.Error) {
	file, l := t.inode(id), t.leaseOf(id)
	if file == nil {
		return nil, nil, errStale(id)
	}
	if exists, _ := t.reach(file); !exists {
		return nil, nil, errStale(id)
	}
	if t.isForeign(l) {
		return nil, nil, errBusy(file)
	}
	if l == nil || l.session != t.session {
		return nil, nil, rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "this client has no lease on inode %d", id)
	}
	return file, l, nil
}

func (t *txn) lease(request *rpc.Lease) *rpc.Error {
	file, _, err := t.ownLease(request.GetInode())
	if err != nil {
		if file, err = t.resolveWritable(&rpc.Ref{Inode: request.GetInode()}); err != nil {
			return err
		}
	}
	l := t.leaseOf(file.id)
	if t.isForeign(l) {
		return errBusy(file)
	}
	if request.RewriteVersion != nil && *request.RewriteVersion != t.versionOf(file) {
		return rpc.Errorf(rpc.Code_CONFLICT, "inode %d has changed since version %d", file.id, *request.RewriteVersion)
	}
	if request.Block != rpc.Lease_NONE {
		if err := t.checkGrant(file, l); err != nil {
			return err
		}
	}
	t.takeLease(file, l, request.Block, request.RewriteVersion != nil)
	return nil
}

// resolveWritable finds a regular file that the caller may write. As in NFS, its
// owner always may: the descriptor can be older than the mode.
func (t *txn) resolveWritable(ref *rpc.Ref) (*inode, *rpc.Error) {
	file, err := t.resolvePresent(ref)
	if err != nil {
		return nil, err
	}
	if err := file.mustBeRegular(); err != nil {
		return nil, err
	}
	return file, t.caller.requireUnlessOwner(file, mayWrite)
}

// checkGrant says why a file cannot have another block. Its lease may be nil.
func (t *txn) checkGrant(file *inode, l *lease) *rpc.Error {
	if !t.hasBlockIDs() {
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the epoch has no block ids left: try again")
	}
	if l != nil && l.session == t.session && len(l.grants) >= maxGrants && l.oldestFinished() < 0 {
		return rpc.Errorf(rpc.Code_TOO_BIG, "inode %d has %d open blocks: close some", file.id, maxGrants)
	}
	if file.size == 0 { // so there is nothing to rewrite
		return t.checkGrowth(file, 1)
	}
	return nil
}

func (l *lease) oldestFinished() int {
	return slices.IndexFunc(l.grants, func(g grant) bool { return !g.open })
}

// offerLease leases a file that no other client has, with a fresh block if it has
// none open and may have one.
func (t *txn) offerLease(file *inode, l *lease) {
	block := rpc.Lease_FRESH
	writing := l != nil && l.session == t.session && slices.ContainsFunc(l.grants, func(g grant) bool { return g.open })
	if writing || t.checkGrant(file, l) != nil {
		block = rpc.Lease_NONE
	}
	t.takeLease(file, l, block, false)
}

// takeLease leases a file whose lease so far, l, is not foreign, and fills in the reply.
func (t *txn) takeLease(file *inode, l *lease, want rpc.Lease_Block, rewrite bool) {
	if l == nil || l.session != t.session {
		if l != nil {
			t.dropLease(file.id, l)
		}
		l = &lease{session: t.session}
		t.claim(leaseClaim, moment{inode: file.id})
	}
	l.rewrite = rewrite
	last := t.lastExtent(file.pieces)
	if want != rpc.Lease_NONE {
		b := t.block(last.id)
		if want != rpc.Lease_TAIL || !canReopen(file, last, b) || t.sharesLastBlock(file, last) {
			b = t.newBlock(file)
		}
		t.grant(file, l, b)
	}
	t.set(leases, idKey(file.id), l)
	t.reply.Attr, t.reply.QuotaRoom = t.attr(file), t.quotaRoom(file)
	t.reply.Layout = t.layout(file, last.offset)
}

func canReopen(file *inode, last piece, b *block) bool {
	return b != nil && b.state == Closed && b.length < file.blockSize && last.blockOffset+last.length == b.length
}

// sharesLastBlock says whether a snapshot or another file may have the block too.
// Whoever reopens a block can keep repair from it, by holding it open or by
// committing a length that no replica has, and anyone who can read can clone.
func (t *txn) sharesLastBlock(file *inode, last piece) bool {
	if file.stamp < t.lastSnapshot {
		t.modify(file) // a snapshot's references are counted from the first change after it
	}
	var own uint64
	for _, p := range file.pieces {
		if p.height == 0 && p.id == last.id {
			own++
		}
	}
	for _, shared := range t.extents(file.pieces, last.offset) {
		if shared {
			return true
		}
	}
	return t.block(last.id).refs > max(own, 1)
}

func (t *txn) grant(file *inode, l *lease, b *block) {
	if len(l.grants) >= maxGrants {
		oldest := l.oldestFinished()
		t.unpinGrant(&l.grants[oldest])
		l.grants = slices.Delete(l.grants, oldest, oldest+1)
	}
	t.announce(b)
	b.state = Open
	t.raiseTarget(b, file.policy)
	t.retainBlock(b.id)
	metered := t.checkGrowth(file, 1) != nil
	l.grants = append(l.grants, grant{span: span{b.id, b.length, b.length}, open: true, pinned: true, metered: metered})
	t.reply.Grant = &rpc.Grant{Block: b.id, Offset: b.length, Limit: file.blockSize, Replication: b.replication}
}

func (t *txn) unpinGrant(g *grant) {
	if g.pinned {
		g.pinned = false
		t.releaseBlock(g.block)
	}
}

// writtenUnder returns the bytes that were written under a lease and still exist.
func (t *txn) writtenUnder(l *lease) (written []span) {
	for _, g := range l.grants {
		if g.pinned {
			written = append(written, g.span)
		} else if _, ok := t.loadBlock(g.block); ok {
			written = append(written, g.span)
		}
	}
	return written
}

// isMetered says whether any of some extents lies in a metered grant.
func (l *lease) isMetered(extents []piece) bool {
	return slices.ContainsFunc(l.grants, func(g grant) bool {
		return g.metered && slices.ContainsFunc(extents, func(p piece) bool { return p.id == g.block && p.blockOffset+p.length > g.start })
	})
}

// settle unpins the grants that a commit has finished with.
func (t *txn) settle(l *lease, added []piece) {
	for i := range l.grants {
		g := &l.grants[i]
		if !g.pinned {
			continue
		}
		g.named = g.named || slices.ContainsFunc(added, func(p piece) bool { return p.id == g.block })
		if !g.open && (g.named || g.start == g.end) {
			t.unpinGrant(g)
		}
	}
}

// endLease ends a file's lease, if it has one.
func (t *txn) endLease(file uint64) {
	if l := t.leaseOf(file); l != nil {
		t.dropLease(file, l)
	}
}

// dropLease seals what a lease left open: its replicas may hold uncommitted bytes.
func (t *txn) dropLease(file uint64, l *lease) {
	for i := range l.grants {
		g := &l.grants[i]
		if g.open {
			b := t.block(g.block)
			t.announce(b)
			b.state = Sealed
		}
		t.unpinGrant(g)
	}
	t.budget -= len(l.grants)
	t.tables[leases].Delete(idKey(file))
	t.unclaim(l.session, leaseClaim, moment{inode: file})
}
