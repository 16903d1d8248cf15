package namespace

import (
	"slices"

	"dfs/rpc"
)

// maxGrants bounds the blocks that a lease remembers. It first forgets the oldest that is no longer open.
const maxGrants = 256

// lease is a session's right to write a file.
type lease struct {
	session uint64
	rewrite bool // commits leave the file's times alone
	// movable says that the client names a version in its commits, and so notices if the cluster moves the file's bytes.
	movable bool
	grants  []grant
	promise promise
}

// grant is a block that was opened under a lease, with the bytes written to it.
type grant struct {
	span
	open  bool
	named bool // an extent has named the block since
	// counted says that the grant is one of the block's references. That ends when the block
	// is no longer open and is named, so that a long lease keeps no unused block alive.
	counted bool
	// quotaWasFull says that a quota was full when the block was opened. The block may then
	// take rewrites and fill holes, but makes the file longer only as far as there is room.
	quotaWasFull bool
}

func (l *lease) code(c *codec) {
	hasPromise := len(l.promise.parts) > 0
	c.flags(&l.rewrite, &l.movable, &hasPromise)
	c.fixed64(&l.session)
	if hasPromise {
		l.promise.code(c)
	}
	list(c, &l.grants)
	for i := range l.grants {
		g := &l.grants[i]
		c.flags(&g.open, &g.named, &g.counted, &g.quotaWasFull)
		c.fixed64(&g.block)
		number(c, &g.start)
		number(c, &g.end)
	}
}

// leaseStore keeps the leases, of which a file has at most one. Every open block belongs to a lease.
type leaseStore struct {
	*env
	blocks   *blockCache
	extents  *extentStore
	inodes   *inodeCache
	sessions *sessionStore
}

// of returns a file's lease, or nil. Its session may have ended.
func (ls *leaseStore) of(file uint64) *lease {
	data, ok := ls.tables[leases].Get(idKey(file))
	if !ok {
		return nil
	}
	l := &lease{}
	ls.decode(data, l)
	return l
}

// exists says whether a file has a lease, even one whose session has ended.
func (ls *leaseStore) exists(file uint64) bool {
	_, ok := ls.tables[leases].Get(idKey(file))
	return ok
}

// isForeign says that a lease belongs to another session, which is still live.
func (ls *leaseStore) isForeign(l *lease) bool {
	return l != nil && l.session != ls.session && ls.isSessionLive(l.session)
}

func (l *lease) oldestFinished() int {
	return slices.IndexFunc(l.grants, func(g grant) bool { return !g.open })
}

// canReopen says that a file's last extent ends a closed block which has room.
func canReopen(file *inode, last piece, b *block) bool {
	return b != nil && b.state == Closed && b.length < file.blockSize && last.blockOffset+last.length == b.length
}

// sharesLastBlock says whether a snapshot or another file may have a file's last block too.
// A shared block must not be reopened. Any reader can clone a file, and could then stop the
// block's repair: by keeping it open, or by committing a length that no replica has.
func (ls *leaseStore) sharesLastBlock(file *inode, last piece) bool {
	if file.stamp < ls.lastSnapshot {
		ls.inodes.modify(file) // this counts the references of a snapshot that has the file
	}
	var own uint64
	for _, p := range file.pieces {
		if p.height == 0 && p.id == last.id {
			own++
		}
	}
	for _, shared := range ls.extents.walk(file.pieces, last.offset) {
		if shared {
			return true
		}
	}
	return ls.blocks.get(last.id).refs > max(own, 1)
}

// grant opens a block under a lease, and adds the grant to the reply.
func (ls *leaseStore) grant(file *inode, l *lease, b *block, quotaWasFull bool) {
	if len(l.grants) >= maxGrants {
		oldest := l.oldestFinished()
		ls.releaseGrant(&l.grants[oldest])
		l.grants = slices.Delete(l.grants, oldest, oldest+1)
	}
	ls.blocks.modifyAndReport(b)
	b.state = Open
	ls.blocks.raiseTarget(b, file.policy)
	ls.blocks.retain(b.id)
	l.grants = append(l.grants, grant{span: span{b.id, b.length, b.length}, open: true, counted: true, quotaWasFull: quotaWasFull})
	ls.reply.Grant = &rpc.Grant{Block: b.id, Offset: b.length, Limit: file.blockSize, Replication: b.replication}
}

func (ls *leaseStore) releaseGrant(g *grant) {
	if g.counted {
		g.counted = false
		ls.blocks.release(g.block)
	}
}

// writtenUnder returns the bytes that were written under a lease and still exist.
func (ls *leaseStore) writtenUnder(l *lease) (written []span) {
	for _, g := range l.grants {
		if g.counted {
			written = append(written, g.span)
		} else if _, ok := ls.loadBlock(g.block); ok {
			written = append(written, g.span)
		}
	}
	return written
}

// usesGrantPastQuota says whether any of some extents lies in a block that was opened at a full quota.
func (l *lease) usesGrantPastQuota(extents []piece) bool {
	return slices.ContainsFunc(l.grants, func(g grant) bool {
		return g.quotaWasFull && slices.ContainsFunc(extents, func(p piece) bool { return p.id == g.block && p.blockOffset+p.length > g.start })
	})
}

// releaseFinishedGrants drops the lease's references to blocks that are no longer open, once
// an extent names them or if they got no bytes. Under a movable lease, the commit that closes a
// block must name all of it that the file keeps, so a block whose bytes were all cut off goes too.
func (ls *leaseStore) releaseFinishedGrants(l *lease, added []piece) {
	for i := range l.grants {
		g := &l.grants[i]
		if !g.counted {
			continue
		}
		g.named = g.named || slices.ContainsFunc(added, func(p piece) bool { return p.id == g.block })
		if !g.open && (g.named || g.start == g.end || l.movable) {
			ls.releaseGrant(g)
		}
	}
}

// end ends a file's lease, if it has one.
func (ls *leaseStore) end(file uint64) {
	if l := ls.of(file); l != nil {
		ls.drop(file, l)
	}
}

// drop ends a lease. It seals the blocks that are still open, because their replicas may hold
// uncommitted bytes.
func (ls *leaseStore) drop(file uint64, l *lease) {
	for i := range l.grants {
		g := &l.grants[i]
		if g.open {
			b := ls.blocks.get(g.block)
			ls.blocks.modifyAndReport(b)
			b.state = Sealed
		}
		ls.releaseGrant(g)
	}
	ls.withdraw(&l.promise)
	ls.budget -= len(l.grants)
	ls.footprint.noteLease(file, leaseEnded)
	ls.tables[leases].Delete(idKey(file))
	ls.sessions.dropResource(l.session, leaseResource, inodeAt{inode: file})
}
