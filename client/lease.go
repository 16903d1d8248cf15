package client

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

const (
	// busyWait is how long a write waits for another client to finish with the file.
	busyWait = 10 * time.Second
	busyPoll = 100 * time.Millisecond
	// refusalWait rides out a datanode's reconnecting, before a write is told that there is none.
	refusalWait = 2 * time.Second
)

// lease is the right to write a file. It is taken at the first write, and kept
// until every descriptor that wrote is closed. The inode's lock guards it.
type lease struct {
	ctx      context.Context // has the caller who took it, and ends with the tenure
	quotaEnd uint64          // the size that quotas allow
	room     uint64          // for uncommitted bytes; see room.go
	rewrite  bool            // only moves bytes, for tidy.go
	// What has been committed under it: bytes that were then dropped again, and extents.
	dead    uint64
	extents int
}

// newLease is for a request that is about to be sent, so that the lease ends if
// the session expires from now on.
func (c *Client) newLease(ctx context.Context) *lease {
	return &lease{ctx: WithCaller(c.files.tenure.Load().ctx, proto.CloneOf(CallerOf(ctx))), room: math.MaxUint64}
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

func (n *inode) leaseRequest(block rpc.Lease_Block) *rpc.Request {
	lease := &rpc.Lease{Inode: n.key.inode, Block: block, Avoid: n.client.files.datanodes.Shunned()}
	return &rpc.Request{Op: &rpc.Request_Lease{Lease: lease}}
}

// needsLease needs mu.
func (n *inode) needsLease() bool {
	return n.writing || slices.ContainsFunc(n.files, func(f *File) bool { return f.leases })
}

// review gives up the lease if nothing needs it. It needs mu.
func (n *inode) review() {
	switch w := n.writer; {
	case w != nil && (w.parked || !n.needsLease()):
		w.wake()
	case w == nil && n.lease != nil && !n.needsLease():
		n.release()
	}
}

// release ends the lease, without waiting. It needs mu.
func (n *inode) release(blocks ...*rpc.BlockUpdate) {
	if errors.Is(context.Cause(n.lease.ctx), errExpired) {
		blocks = nil // they are sealed, but a late request may have leased the file to the next session
	}
	n.client.post(n.lease.ctx, commitRequest(&rpc.Commit{Inode: n.key.inode, Blocks: blocks, Release: true}))
	n.released()
}

// released notes the end of the lease. It needs mu.
func (n *inode) released() {
	if n.lease.leftUntidy(n.attr) {
		n.tidyLater(n.lease)
	}
	n.lease = nil
	for _, f := range n.files {
		f.leases = false
	}
}

// claim returns a writer that stays until the caller's turn ends, or it fails.
// The block is NONE if the caller has no bytes to write.
func (n *inode) claim(ctx context.Context, block rpc.Lease_Block, since time.Time) (*writer, error) {
	for {
		n.mu.Lock()
		w := n.writer
		if w == nil || w.accepts(since) {
			n.writing = true
			n.mu.Unlock()
			if w != nil {
				return w, nil
			}
			return n.acquire(ctx, since, func() *rpc.Request { return n.leaseRequest(block) })
		}
		w.retire()
		n.mu.Unlock()
		if err := w.wait(ctx); err != nil {
			return nil, err
		}
	}
}

// acquire takes or keeps the lease, and starts a writer. It waits while another
// client has the file. The caller has the turn, and there is no writer.
func (n *inode) acquire(ctx context.Context, since time.Time, request func() *rpc.Request) (*writer, error) {
	busy := backoff{limit: busyWait, longest: busyPoll, start: since}
	refused := backoff{limit: refusalWait, longest: busyPoll}
	unavailable := n.client.ioBackoff()
	for {
		lease := n.client.newLease(ctx)
		reply, err := n.ask(ctx, request())
		if err == nil {
			var w *writer
			if w, err = n.begin(lease, reply); err == nil {
				return w, nil
			}
		}
		switch rpc.CodeOf(err) {
		case rpc.Code_BUSY:
			err = busy.wait(ctx, err)
		case rpc.Code_NO_DATANODES, rpc.Code_SESSION_EXPIRED:
			err = refused.wait(ctx, err)
		case rpc.Code_NO_REPLICA:
			err = unavailable.wait(ctx, err)
		}
		if err != nil {
			return nil, err
		}
	}
}

// ask sends a request that may bring the lease and a block. If ctx ends first,
// it sees to it that they are given back.
func (n *inode) ask(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	c := n.client
	call := c.start(ctx, request)
	reply, err := call.wait(ctx)
	if err == nil || ctx.Err() == nil {
		return reply, err
	}
	c.session.abandon(call)
	later := c.newLease(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.checked = time.Time{}
	if n.lease == nil || n.lease.ctx.Err() != nil {
		n.lease = later // so that the end of the turn releases it
		for _, f := range n.files {
			f.leases = false
		}
	}
	c.files.spawn(func() {
		if reply, err := call.wait(later.ctx); err == nil {
			n.giveBack(later.ctx, reply.Grant, rpc.BlockUpdate_CLOSE)
		}
	})
	return nil, err
}

// begin takes in a reply that brought the lease, and starts a writer. If the
// block is of no use it says why, and the lease lasts until the end of the turn.
func (n *inode) begin(lease *lease, reply *rpc.Reply) (*writer, error) {
	block, err := n.vet(lease.ctx, reply.Grant)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.learn(reply.Attr, reply.Layout)
	if old := n.lease; old != nil {
		lease.dead, lease.extents = old.dead, old.extents
	}
	n.lease = lease
	lease.noteLimits(reply)
	if err != nil {
		return nil, err
	}
	return n.startWriter(block), nil
}

var errUnfit = rpc.Errorf(rpc.Code_NO_REPLICA, "the holders of the file's last block cannot all take more of it")

// vet makes a grant a block to write to, or gives it back. Its error is the
// namenode's refusal, or NO_REPLICA if another request may fare better.
func (n *inode) vet(ctx context.Context, grant *rpc.Grant) (*block, error) {
	if grant == nil {
		return nil, nil
	}
	if refusal := grant.Refusal; refusal != nil {
		n.giveBack(ctx, grant, rpc.BlockUpdate_CLOSE)
		if refusal.Code == rpc.Code_UNAVAILABLE {
			return nil, rpc.Errorf(rpc.Code_NO_REPLICA, "%s", refusal.Message)
		}
		return nil, refusal
	}
	chain := n.client.files.datanodes.Chain(grant)
	if len(chain) == 0 || grant.Offset >= grant.Limit || (grant.Offset > 0 && len(chain) < len(grant.Chain)) {
		n.giveBack(ctx, grant, rpc.BlockUpdate_SEAL)
		return nil, errUnfit
	}
	return &block{grant: grant, chain: chain, granted: time.Now(), sent: grant.Offset, committed: grant.Offset}, nil
}

// giveBack returns a block to which nothing was sent.
func (n *inode) giveBack(ctx context.Context, grant *rpc.Grant, next rpc.BlockUpdate_Next) {
	if grant.GetBlock() != 0 {
		update := &rpc.BlockUpdate{Block: grant.Block, Length: grant.Offset, Next: next}
		n.client.post(ctx, commitRequest(&rpc.Commit{Inode: n.key.inode, Blocks: []*rpc.BlockUpdate{update}}))
	}
}

// adopt takes in a lease that came with an open, before any write asked for it.
// The caller has the turn, and there is no writer. A lease without a usable block
// goes at the end of the turn.
func (f *File) adopt(lease *lease, reply *rpc.Reply) {
	n := f.inode
	n.mu.Lock()
	n.writing, n.lease = true, lease
	n.learn(reply.Attr, reply.Layout)
	n.mu.Unlock()
	if reply.Grant == nil { // the quota is full, or another client has the file
		return
	}
	if grant := reply.Grant; len(n.client.files.datanodes.Chain(grant)) < len(grant.Chain) {
		// It was placed without knowing which nodes failed this client.
		grant.Chain = nil
	}
	if w, err := n.begin(lease, reply); err == nil { // if not, the first write will find out why
		n.mu.Lock()
		defer n.mu.Unlock()
		w.provisional, f.leases = true, true
	}
}

// checkQuota refuses to let the file grow past its quota. The caller has claimed the file.
func (w *writer) checkQuota(ctx context.Context, end uint64) error {
	n := w.inode
	reply, err := n.client.Do(ctx, n.leaseRequest(rpc.Lease_NONE))
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lease == nil { // the writer failed meanwhile, and its release may have gone first
		n.lease = w.lease
	}
	if err != nil {
		return err
	}
	if w.lease.noteLimits(reply); end > w.lease.quotaEnd {
		return rpc.Errorf(rpc.Code_QUOTA, "a quota lets the file hold %d bytes, not %d: delete something, or ask an admin for more", w.lease.quotaEnd, end)
	}
	return nil
}
