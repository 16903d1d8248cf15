package openfile

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/session"
	"dfs/internal/retry"
	"dfs/rpc"
)

const (
	// busyWait is how long a write waits for another client to finish with the file.
	busyWait = 10 * time.Second
	busyPoll = 100 * time.Millisecond
	// refusalWait gives a datanode time to reconnect, before a write is told that there is none.
	refusalWait = 2 * time.Second
)

// BusyBackoff paces the tries of a change to a file that another client is writing.
func BusyBackoff(since time.Time) retry.Backoff {
	return retry.Backoff{Limit: busyWait, Longest: busyPoll, Start: since}
}

// lease is the right to write a file. It is taken at the first write, and kept
// until every descriptor that wrote is closed, unless it is passed on (turns.go).
type lease struct {
	ctx context.Context // names the user who took it, and ends when the session expires
	// recoveries is the file's count when the lease was taken, or nil below feature level 2. See fence.go.
	recoveries *uint32

	// Guarded by inode.mu.
	quotaEnd uint64 // the size that quotas allow
	room     uint64 // that the namenode has reserved for uncommitted bytes; see writer.addWithRoom
}

// newLease must be called before the request is sent, so that any later expiry of the session ends the lease.
func (t *Table) newLease(ctx context.Context) *lease {
	caller := proto.CloneOf(session.CallerOf(ctx))
	return &lease{ctx: session.WithCaller(t.scope.Load().ctx, caller), room: math.MaxUint64}
}

func (l *lease) noteLimits(reply *rpc.Reply) {
	if reply.Room != nil {
		l.room = *reply.Room
	}
	l.quotaEnd = math.MaxUint64
	if reply.QuotaRoom != nil {
		l.quotaEnd = reply.Attr.Size + min(*reply.QuotaRoom, rpc.MaxFileSize)
	}
}

func commitRequest(commit *rpc.Commit) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Commit{Commit: commit}}
}

// leaseRequest asks for the lease, unless recoveries is set and is no longer the file's count.
func (n *inode) leaseRequest(block rpc.Lease_Block, recoveries *uint32) *rpc.Request {
	lease := &rpc.Lease{Inode: n.key.inode, Block: block, Recoveries: recoveries, Avoid: n.table.datanodes.Suspects()}
	if block == rpc.Lease_NONE && n.table.hasLevel(2) {
		lease.WantedSize = new(uint64(0))
	}
	return &rpc.Request{Op: &rpc.Request_Lease{Lease: lease}}
}

// postBlockUpdates closes or seals blocks in the background, and keeps the lease.
func (n *inode) postBlockUpdates(ctx context.Context, updates ...*rpc.BlockUpdate) {
	if len(updates) > 0 {
		n.table.session.Post(ctx, commitRequest(&rpc.Commit{Inode: n.key.inode, Blocks: updates}))
	}
}

// needsLease says whether a change or a descriptor still uses the lease. The caller holds mu.
func (n *inode) needsLease() bool {
	return n.changing || slices.ContainsFunc(n.descriptors, func(d *Descriptor) bool { return d.keepsLease })
}

// releaseIfUnused has the writer and the lease end if nothing needs them. The caller holds mu.
func (n *inode) releaseIfUnused() {
	switch w := n.writer; {
	case w != nil && (w.schedule.awaitsUnlock || !n.needsLease()):
		w.wake()
	case w == nil && n.lease != nil && !n.needsLease():
		n.releaseLease()
	}
}

// releaseLease ends the lease, without waiting for the namenode. The caller holds mu.
func (n *inode) releaseLease(blocks ...*rpc.BlockUpdate) {
	if errors.Is(context.Cause(n.lease.ctx), session.ErrExpired) {
		// The namenode has sealed the blocks. The release is still sent, because a late
		// request may have leased the file to the next session.
		blocks = nil
	}
	release := n.table.session.Post(n.lease.ctx, commitRequest(&rpc.Commit{Inode: n.key.inode, Blocks: blocks, Release: true}))
	n.replaceLease(nil)
	n.release = release
}

// AttrAtRelease returns the attributes that the file had when the namenode ended its lease.
// If it has none to give, they are the latest that the client knows.
func (d *Descriptor) AttrAtRelease(ctx context.Context) *rpc.Attr {
	d.inode.mu.Lock()
	release := d.inode.release
	d.inode.mu.Unlock()
	if release != nil {
		if reply, err := release.Wait(ctx); err == nil && reply.Attr != nil {
			return reply.Attr
		}
	}
	return d.Attr()
}

// replaceLease sets a lease that no descriptor keeps. The caller holds mu.
func (n *inode) replaceLease(lease *lease) {
	n.lease, n.release, n.turn.wanted = lease, nil, false
	for _, d := range n.descriptors {
		d.keepsLease = false
	}
}

// ensureWriter returns a writer, and takes the lease if it must. The caller holds changeLock,
// and the writer stays until that is freed, unless it fails. The block is NONE if the caller
// has no bytes to write. The caller has been waiting since the given time.
func (d *Descriptor) ensureWriter(ctx context.Context, block rpc.Lease_Block, since time.Time) (*writer, error) {
	n := d.inode
	for {
		n.mu.Lock()
		if err := d.checkFence(); err != nil {
			n.mu.Unlock()
			return nil, err
		}
		w := n.writer
		if w == nil {
			n.changing = true
			n.mu.Unlock()
			w, err := n.acquireLease(ctx, block, d.newLeaseWaiter(since))
			return w, d.noteLeaseOutcome(w, err)
		}
		if w.acceptsBatches(since) && !n.isRecoveredSince(w.lease.recoveries) {
			n.changing = true
			d.fence.noteLease(w.lease)
			n.mu.Unlock()
			return w, nil
		}
		w.stop()
		n.mu.Unlock()
		if err := w.wait(ctx); err != nil {
			return nil, err
		}
	}
}

// acquireLease takes or renews the lease, and starts a writer. It waits while another
// client has the file. The caller holds changeLock, and there is no writer.
func (n *inode) acquireLease(ctx context.Context, block rpc.Lease_Block, busy *leaseWaiter) (*writer, error) {
	refused := retry.Backoff{Limit: refusalWait, Longest: busyPoll}
	unavailable := n.table.ioBackoff()
	for {
		lease := n.table.newLease(ctx)
		var w *writer
		reply, err := n.requestLease(ctx, busy.request(block))
		if err == nil {
			w, err = n.useLease(lease, reply)
		}
		if err == nil {
			return w, nil
		}
		switch rpc.CodeOf(err) {
		case rpc.Code_BUSY:
			err = busy.wait(ctx, err)
		case rpc.Code_NO_DATANODES, rpc.Code_SESSION_EXPIRED:
			err = refused.Wait(ctx, err)
		case rpc.Code_NO_REPLICA:
			err = unavailable.Wait(ctx, err)
		}
		if err != nil {
			return nil, err
		}
	}
}

// requestLease makes a request whose reply may bring the lease and a block. If ctx ends
// before the reply, both are given back later. The caller holds changeLock.
func (n *inode) requestLease(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	t := n.table
	call := t.session.Start(ctx, request)
	reply, err := call.Wait(ctx)
	if err == nil || ctx.Err() == nil {
		return reply, err
	}
	call.Abandon()
	unwanted := t.newLease(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.checked = time.Time{}
	if n.lease == nil || n.lease.ctx.Err() != nil {
		n.replaceLease(unwanted) // so that unlockChanges releases it
	}
	t.workers.spawn(func() {
		if reply, err := call.Wait(unwanted.ctx); err == nil {
			n.returnGrant(unwanted.ctx, reply.Grant, rpc.BlockUpdate_CLOSE)
		}
	})
	return nil, err
}

// useLease records a reply that brought the lease, and starts a writer. If the reply's block
// is unusable it returns the reason, and the lease lasts until changeLock is freed.
func (n *inode) useLease(lease *lease, reply *rpc.Reply) (*writer, error) {
	block, err := n.acceptGrant(lease.ctx, reply.Grant)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.update(reply.Attr, reply.Layout)
	n.lease = lease
	if n.table.hasLevel(2) {
		lease.recoveries = new(reply.Attr.Recoveries)
	}
	lease.noteLimits(reply)
	n.noteOverwrite(reply)
	if err != nil {
		return nil, err
	}
	return n.startWriter(block), nil
}

// useLeaseFromOpen is useLease for a lease that came with an open, before any write.
// The caller holds changeLock, and there is no writer.
func (d *Descriptor) useLeaseFromOpen(lease *lease, reply *rpc.Reply) {
	n := d.inode
	n.mu.Lock()
	n.changing, n.lease = true, lease
	n.update(reply.Attr, reply.Layout)
	n.mu.Unlock()
	if reply.Grant == nil { // the quota is full, or another client has the file
		return
	}
	if grant := reply.Grant; len(n.table.datanodes.Chain(grant)) < len(grant.Chain) {
		// An open does not tell the namenode which datanodes to avoid. Refuse this block.
		grant.Chain = nil
	}
	if w, err := n.useLease(lease, reply); err == nil { // if not, the first write will find out why
		n.mu.Lock()
		defer n.mu.Unlock()
		w.schedule.leaseUnused, d.keepsLease = true, true
		d.fence.noteLease(lease)
	}
}

var errCannotAppend = rpc.Errorf(rpc.Code_NO_REPLICA, "the holders of the file's last block cannot all take more of it")

// acceptGrant turns a grant into a block to write to, or returns it to the namenode. Its
// error is the namenode's refusal, or NO_REPLICA if another request may get a better grant.
func (n *inode) acceptGrant(ctx context.Context, grant *rpc.Grant) (*block, error) {
	if grant == nil {
		return nil, nil
	}
	if refusal := grant.Refusal; refusal != nil {
		n.returnGrant(ctx, grant, rpc.BlockUpdate_CLOSE)
		if refusal.Code == rpc.Code_UNAVAILABLE {
			return nil, rpc.Errorf(rpc.Code_NO_REPLICA, "%s", refusal.Message)
		}
		return nil, refusal
	}
	chain := n.table.datanodes.Chain(grant)
	if len(chain) == 0 || grant.Offset >= grant.Limit || (grant.Offset > 0 && len(chain) < len(grant.Chain)) {
		n.returnGrant(ctx, grant, rpc.BlockUpdate_SEAL)
		return nil, errCannotAppend
	}
	location := &rpc.Location{Token: grant.Token}
	for _, node := range chain {
		location.Holders = append(location.Holders, &rpc.Holder{Node: node})
	}
	return &block{grant: grant, chain: chain, location: location, granted: time.Now(), sent: grant.Offset, committed: grant.Offset}, nil
}

// returnGrant gives back a block to which nothing was sent.
func (n *inode) returnGrant(ctx context.Context, grant *rpc.Grant, next rpc.BlockUpdate_Next) {
	if grant.GetBlock() != 0 {
		n.postBlockUpdates(ctx, &rpc.BlockUpdate{Block: grant.Block, Length: grant.Offset, Next: next})
	}
}
