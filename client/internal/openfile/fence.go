package openfile

import (
	"context"
	"time"

	"dfs/client/internal/session"
	"dfs/rpc"
)

// fence keeps a descriptor from changing a file after a RecoverLease. The namenode counts a file's
// recoveries. A descriptor notes that count when it first has the lease, and names it whenever
// it asks for the lease or a block again. inode.mu guards a fence.
type fence struct {
	recoveries *uint32 // nil before the first lease, and below feature level 2
	unbroken   bool    // the descriptor also fails if its lease ends for any other reason
}

var errFenced = rpc.Errorf(rpc.Code_IO, "another client has recovered the file's lease: open it again").Because(rpc.Error_LEASE_RECOVERED)

// isLeaseLost says whether a writer's commit or its request for a block was refused because its lease was taken away.
func isLeaseLost(err error) bool {
	code := rpc.CodeOf(err)
	return code == rpc.Code_BUSY || code == rpc.Code_BAD_DESCRIPTOR && rpc.AsError(err) != session.ErrClosed
}

func (f *fence) noteLease(l *lease) {
	if f.recoveries == nil {
		f.recoveries = l.recoveries
	}
}

// isRecoveredSince says whether the client has heard of a recovery after the given count. The caller holds mu.
func (n *inode) isRecoveredSince(recoveries *uint32) bool {
	return recoveries != nil && n.attr.Recoveries > *recoveries
}

// checkFence fails the descriptor for good if it is known to be fenced. The caller holds inode.mu.
func (d *Descriptor) checkFence() error {
	n := d.inode
	switch {
	case n.isRecoveredSince(d.fence.recoveries) || n.lease != nil && differ(n.lease.recoveries, d.fence.recoveries):
		return d.loseLease(errFenced)
	case d.fence.unbroken && (!d.keepsLease || n.lease == nil || n.lease.ctx.Err() != nil):
		return d.loseLease(rpc.Errorf(rpc.Code_SESSION_EXPIRED, "the client has lost the file's lease, so another may have written to it"))
	}
	return nil
}

func differ(a, b *uint32) bool { return a != nil && b != nil && *a != *b }

// loseLease returns the descriptor's failure. The caller holds inode.mu.
func (d *Descriptor) loseLease(why error) error {
	if d.err == nil {
		d.err = why
	}
	d.keepsLease = false
	return d.err
}

// noteLeaseOutcome records the outcome of a request for the lease, and returns its error.
func (d *Descriptor) noteLeaseOutcome(w *writer, err error) error {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	switch {
	case rpc.AsError(err).GetReason() == rpc.Error_LEASE_RECOVERED:
		return d.loseLease(errFenced)
	case err == nil:
		d.fence.noteLease(w.lease)
	}
	return err
}

// HoldLease takes the lease now, and keeps it until the close. It returns the file's count of recoveries.
func (d *Descriptor) HoldLease(ctx context.Context, patience time.Duration) (recoveries uint32, err error) {
	n := d.inode
	if err := d.lockChanges(ctx); err != nil {
		return 0, asError(err)
	}
	defer n.unlockChanges()
	w, err := d.ensureWriter(ctx, rpc.Lease_NONE, time.Now().Add(min(patience-busyWait, 0)))
	if err != nil {
		return 0, asError(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	d.keepsLease, d.fence.unbroken, w.schedule.leaseUnused = true, true, false
	if d.fence.recoveries != nil {
		recoveries = *d.fence.recoveries
	}
	return recoveries, nil
}
