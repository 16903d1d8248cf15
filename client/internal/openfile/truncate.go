package openfile

import (
	"cmp"
	"context"
	"time"

	"dfs/client/internal/session"
	"dfs/rpc"
)

// Truncate changes the file's size, and commits. The old contents go to the trash, unless
// some bytes remain, and overwriting is on or only the descriptor's own are dropped.
func (d *Descriptor) Truncate(ctx context.Context, size int64) error {
	if size == 0 {
		return asError(d.clear(ctx, false))
	}
	if err := checkRange(0, size); err != nil {
		return err
	}
	return asError(d.resize(ctx, useTrash, func(uint64) uint64 { return uint64(size) }))
}

// Allocate grows the file to offset+length with a hole, if it is shorter.
func (d *Descriptor) Allocate(ctx context.Context, offset, length int64) error {
	if err := checkRange(offset, length); err != nil {
		return err
	}
	return asError(d.resize(ctx, useTrash, func(old uint64) uint64 { return max(old, uint64(offset+length)) }))
}

// Retract undoes an append that ran from start to end, unless the file no longer
// ends there. Nothing goes to the trash.
func (d *Descriptor) Retract(ctx context.Context, start, end int64) error {
	if err := checkRange(start, end-start); err != nil {
		return err
	}
	return asError(d.resize(ctx, skipTrash, func(old uint64) uint64 {
		if old != uint64(end) {
			return old
		}
		return uint64(start)
	}))
}

// trashRule says whether the old contents go to the trash when a truncation drops others' bytes.
type trashRule bool

const (
	useTrash  trashRule = true
	skipTrash trashRule = false
)

// resize commits a new size. Unlike a write, it does not make the descriptor keep the lease.
func (d *Descriptor) resize(ctx context.Context, rule trashRule, newSize func(old uint64) uint64) error {
	n, now := d.inode, time.Now()
	if err := d.lockChanges(ctx); err != nil {
		return err
	}
	defer n.unlockChanges()
	w, err := d.ensureWriter(ctx, rpc.Lease_NONE, now)
	if err != nil {
		return d.lostLockOr(err)
	}
	n.mu.Lock()
	size := newSize(n.size())
	keep := rule == useTrash && !n.overwrite && d.dropsOthersBytes(size)
	err = d.checkResize(size)
	n.mu.Unlock()
	if err == nil {
		err = n.checkProtection(ctx, size)
	}
	if err == nil && keep && n.table.hasLevel(2) {
		err = d.keepContents(ctx, rpc.MaxFileSize)
	}
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := w.checkChange(ctx, d, size); err != nil {
		return err
	}
	n.queue.Truncate(size, now)
	n.noteQueued(now)
	d.lastBatch = n.queue.Last()
	for _, open := range n.descriptors {
		open.floor, open.ownFrom = min(open.floor, size), min(open.ownFrom, size)
		open.filled.cut(size)
	}
	return w.commitUpTo(ctx, d.lastBatch)
}

var errNoPunching = rpc.Errorf(rpc.Code_UNSUPPORTED, "files are write-once, so no hole can be punched in them; "+overwriteAdvice)

// Punch makes a range a hole, and commits. The file keeps its size. Overwriting must be on.
func (d *Descriptor) Punch(ctx context.Context, offset, length int64) error {
	if err := checkRange(offset, length); err != nil {
		return err
	}
	n := d.inode
	if err := d.lockChanges(ctx); err != nil {
		return asError(err)
	}
	defer n.unlockChanges()
	check := func() error {
		n.mu.Lock()
		overwrite := n.overwrite
		n.mu.Unlock()
		if !overwrite && !n.askOverwrite(ctx) {
			return cmp.Or[error](ctx.Err(), errNoPunching)
		}
		return nil
	}
	if err := check(); err != nil { // so that a refusal does not wait for the lease
		return asError(err)
	}
	return asError(d.punch(ctx, byteRange{uint64(offset), uint64(offset + length)}, check))
}

// punch is Punch for a caller that holds changeLock. It calls check once it has the lease.
func (d *Descriptor) punch(ctx context.Context, hole byteRange, check func() error) error {
	n, now := d.inode, time.Now()
	w, err := d.ensureWriter(ctx, rpc.Lease_NONE, now)
	if err == nil {
		err = cmp.Or(check(), n.checkProtection(ctx, hole.start))
	}
	if err != nil {
		return d.lostLockOr(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	hole.end = min(hole.end, n.size())
	if err := w.checkChange(ctx, d, 0); err != nil || hole.start >= hole.end {
		return err
	}
	n.queue.Punch(hole.start, hole.end, n.attr.Size, now)
	n.noteQueued(now)
	d.lastBatch = n.queue.Last()
	return w.commitUpTo(ctx, d.lastBatch)
}

// dropsOthersBytes says whether a new size would drop bytes that the descriptor did
// not add. The caller holds inode.mu.
func (d *Descriptor) dropsOthersBytes(size uint64) bool { return size < min(d.ownFrom, d.inode.size()) }

// keepContents puts a copy of the file, up to a length, in the trash. The caller has called ensureWriter.
func (d *Descriptor) keepContents(ctx context.Context, length uint64) error {
	n := d.inode
	if err := n.flush(ctx); err != nil {
		return err
	}
	sessionID, err := d.lockSession()
	if err != nil {
		return err
	}
	keep := &rpc.KeepContents{Inode: n.key.inode, Name: d.options.Name, Length: length}
	if _, err := n.table.do(session.RequireID(ctx, sessionID), &rpc.Request{Op: &rpc.Request_KeepContents{KeepContents: keep}}); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	d.savedToTrash = true
	return nil
}

// clear truncates the file to zero. An open with O_TRUNC does that in any access mode. If
// it is for writing, it takes the lease in the same request.
func (d *Descriptor) clear(ctx context.Context, opening bool) error {
	n, lock := d.inode, d.lockChanges
	if opening {
		lock = n.lockChanges
	}
	busy := d.newLeaseWaiter(time.Now())
	if err := lock(ctx); err != nil {
		return err
	}
	defer n.unlockChanges()
	if err := n.stopWriter(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	takesLease := opening && d.options.writes() && n.lease == nil
	sessionID, err := d.lockSessionLocked()
	err = cmp.Or(err, d.checkResize(0), d.checkFence())
	request := &rpc.Clear{Ref: n.ref(), Name: d.options.Name, Lease: takesLease, Recoveries: d.fence.recoveries}
	n.mu.Unlock()
	if err != nil {
		return err
	}
	ctx = session.RequireID(ctx, sessionID)
	for {
		lease := n.table.newLease(ctx)
		reply, err := n.requestLease(ctx, &rpc.Request{Op: &rpc.Request_Clear{Clear: request}})
		switch {
		case err == nil && takesLease:
			d.useLeaseFromOpen(lease, reply)
			return nil
		case err == nil:
			n.mu.Lock()
			defer n.mu.Unlock()
			n.update(reply.Attr, nil)
			return nil
		case rpc.CodeOf(err) == rpc.Code_BUSY:
			err = busy.wait(ctx, err)
		}
		if err != nil {
			return d.noteLeaseOutcome(nil, err)
		}
	}
}
