package openfile

import (
	"context"
	"slices"
	"time"

	"dfs/internal/retry"
	"dfs/rpc"
)

// Appenders take turns at a file's lease, and so do all writers where overwriting is on. One
// that finds the lease taken waits in a queue at the namenode (package nn/turns), which asks
// the holder for it. The holder commits and releases it between two writes.

// splitWriteTime is how long the lease is kept for the rest of a write that came in parts.
const splitWriteTime = 500 * time.Millisecond

// turn is what others want of an inode's lease. inode.mu guards it.
type turn struct {
	wanted    bool      // another client waits for the lease
	passing   bool      // a goroutine is about to look at that
	keepUntil time.Time // see Descriptor.AppendPart
}

// GiveUp takes the namenode's hints that other clients wait for some leases and cached locks. It does not wait.
func (t *Table) GiveUp(leases, locks []uint64) {
	for _, id := range leases {
		if n := t.find(inodeKey{inode: id}); n != nil {
			n.noteLeaseWanted()
			n.unref()
		}
	}
	for _, id := range locks {
		if n := t.find(inodeKey{inode: id}); n != nil {
			n.noteLocksWanted()
			n.unref()
		}
	}
}

func (n *inode) noteLeaseWanted() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.turn.wanted = n.lease != nil
	if !n.turn.wanted || n.turn.passing || !n.takesTurns() {
		return
	}
	t := n.table
	n.turn.passing = true
	t.find(n.key) // the goroutine's reference
	t.workers.spawn(func() {
		defer n.unref()
		if n.lockChanges(t.workers.ctx) != nil {
			return
		}
		defer n.unlockChanges()
		n.mu.Lock()
		n.turn.passing = false
		kept := time.Now().Before(n.turn.keepUntil)
		n.mu.Unlock()
		if !kept {
			_ = n.passLeaseIfWanted(t.workers.ctx) // it fails only when the client closes
		}
	})
}

// takesTurns says whether every descriptor that keeps the lease would pass it on. The caller holds mu.
func (n *inode) takesTurns() bool {
	return !slices.ContainsFunc(n.descriptors, func(d *Descriptor) bool {
		return d.keepsLease && (d.options.KeepLease || !d.appends && !n.overwrite)
	})
}

// passLeaseIfWanted is passLease, if another client waits and this one takes turns.
func (n *inode) passLeaseIfWanted(ctx context.Context) error {
	n.mu.Lock()
	pass := n.turn.wanted && n.takesTurns()
	n.mu.Unlock()
	if !pass {
		return nil
	}
	return n.passLease(ctx)
}

// passLease commits, and releases the lease. The next write takes it again. A failure of the commit is
// recorded in the descriptors that lose bytes. The caller holds changeLock, and has not called ensureWriter.
func (n *inode) passLease(ctx context.Context) error {
	n.mu.Lock()
	for _, d := range n.descriptors {
		d.keepsLease = d.keepsLease && d.options.KeepLease
	}
	n.releaseIfUnused()
	n.mu.Unlock()
	return n.stopWriter(ctx)
}

// leaseWaiter paces the tries of one change to a file that another client is writing.
type leaseWaiter struct {
	inode      *inode
	recoveries *uint32 // of the descriptor's fence
	// inTurn says that it waits in the namenode's queue. Otherwise it polls until the holder closes the file.
	inTurn bool
	poll   retry.Backoff
	tries  int
	waited time.Duration // without the time in which no namenode answered
}

// newLeaseWaiter returns the waiter of a change that began at the given time.
func (d *Descriptor) newLeaseWaiter(since time.Time) *leaseWaiter {
	n := d.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	return &leaseWaiter{
		inode: n, recoveries: d.fence.recoveries, inTurn: n.table.hasLevel(2) && (d.appends || n.overwrite),
		poll: BusyBackoff(since), waited: time.Since(since),
	}
}

// request returns the next request for the lease.
func (w *leaseWaiter) request(block rpc.Lease_Block) *rpc.Request {
	n := w.inode
	request := n.leaseRequest(block, w.recoveries)
	n.mu.Lock()
	defer n.mu.Unlock()
	request.GetLease().InTurn = w.inTurn && (n.lease == nil || n.lease.ctx.Err() != nil) // a holder must not be refused
	return request
}

// wait returns nil when the change is worth trying again, and otherwise busy or the end of ctx.
func (w *leaseWaiter) wait(ctx context.Context, busy error) error {
	n := w.inode
	w.tries++
	if w.tries == 1 && !w.inTurn {
		w.inTurn = n.askOverwrite(ctx)
	}
	for first := w.tries == 1; w.inTurn; first = false {
		if !first && w.waited >= busyWait {
			return busy
		}
		began := time.Now()
		reply, err := n.table.do(ctx, &rpc.Request{Op: &rpc.Request_AwaitTurn{AwaitTurn: &rpc.AwaitTurn{Inode: n.key.inode}}})
		w.waited += min(time.Since(began), rpc.TurnWait)
		if err == nil && !reply.More {
			return nil
		}
		w.inTurn = err == nil // the next try gives the better error
	}
	return w.poll.Wait(ctx, busy)
}
