package openfile

import (
	"cmp"
	"context"
	"time"

	"dfs/client/internal/memory"
	"dfs/rpc"
)

// This file adds bytes to an inode's queue, within the limits of quota, room and memory.
// The callers hold changeLock, and got the writer from ensureWriter.

// addWithRoom is add, but returns only when the bytes are committed or have room on datanodes.
//
// Programs ignore errors from close, so a write must not succeed while its bytes may yet
// find the datanodes full. The namenode reserves room for a file's uncommitted bytes, and
// renews it with every block and commit. A write that fits returns at once. A write that
// does not fit, which happens when the cluster is nearly full, waits for its commit.
func (w *writer) addWithRoom(ctx context.Context, d *Descriptor, p []byte, offset uint64, now time.Time) (int, error) {
	// Earlier writes have succeeded. They must not share a commit that may fail.
	if err := w.commitUnlessRoom(ctx, len(p)); err != nil {
		return 0, err
	}
	written, err := w.add(ctx, d, p, offset, now)
	if err != nil {
		return written, err
	}
	return written, w.commitUnlessRoom(ctx, 0)
}

// commitUnlessRoom commits the queue, unless the reserved room holds it and some more bytes.
func (w *writer) commitUnlessRoom(ctx context.Context, more int) error {
	n := w.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	most := min(n.queue.Bytes()+more, w.schedule.maxQueued()*memory.MaxBuffer)
	if n.queue.Len() == 0 || uint64(most) <= w.lease.room {
		return w.progress.err
	}
	return w.commitUpTo(ctx, n.queue.Last())
}

// add copies bytes into the queue. It waits while the file, or the client, has too many that are uncommitted.
func (w *writer) add(ctx context.Context, d *Descriptor, p []byte, offset uint64, now time.Time) (written int, err error) {
	n := w.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := w.checkChange(ctx, d, offset+uint64(len(p))); err != nil {
		return 0, err
	}
	for {
		taken, need := n.queue.Write(p[written:], offset+uint64(written))
		written += taken
		if taken > 0 {
			n.noteQueued(now)
			n.noteWrittenBy(d, byteRange{offset, offset + uint64(written)})
			if n.queue.Open() == nil { // the batch is full
				w.wake()
			}
		}
		if written == len(p) {
			return written, nil
		}
		buffer, err := w.getBuffer(ctx, need)
		if err != nil {
			return written, err
		}
		n.queue.Supply(buffer, n.attr.Size, time.Now())
	}
}

// checkChange checks that the quota lets the file reach a size, and that neither the writer
// nor the descriptor has failed. The caller holds inode.mu, which may be unlocked meanwhile.
func (w *writer) checkChange(ctx context.Context, d *Descriptor, size uint64) error {
	n := w.inode
	if size > w.lease.quotaEnd && size > n.size() {
		if err := w.recheckQuota(ctx, size); err != nil {
			return err
		}
	}
	if w.progress.err != nil {
		return w.progress.err
	}
	_, lost := d.lockSessionLocked() // the lease may belong to a later session than the lock
	return cmp.Or(lost, d.err)
}

// recheckQuota asks the namenode whether the file may reach a size. It unlocks inode.mu meanwhile.
func (w *writer) recheckQuota(ctx context.Context, size uint64) error {
	n := w.inode
	n.mu.Unlock()
	request := n.leaseRequest(rpc.Lease_NONE, w.lease.recoveries)
	if n.table.hasLevel(2) {
		request.GetLease().WantedSize = &size
	}
	reply, err := n.table.do(ctx, request)
	n.mu.Lock()
	if n.lease == nil { // the writer failed meanwhile, and this request may have taken the lease again
		n.lease = w.lease
	}
	if err != nil {
		return err
	}
	w.lease.noteLimits(reply)
	if size > w.lease.quotaEnd {
		return rpc.Errorf(rpc.Code_QUOTA, "a quota has no room for the file to reach %d bytes: see dfs quota ls, and delete something or ask an admin for more", size)
	}
	return nil
}

// getBuffer returns a buffer for the queue. It unlocks inode.mu while it waits.
func (w *writer) getBuffer(ctx context.Context, size int) (*memory.Buffer, error) {
	n, budget := w.inode, w.inode.table.memory
	if n.queue.Open() == nil && n.queue.Len() >= w.schedule.maxQueued() {
		if err := w.awaitCommit(ctx, n.queue.Gone()+1); err != nil {
			return nil, err
		}
		if w.progress.err != nil {
			return nil, w.progress.err
		}
	}
	if buffer := budget.Try(size); buffer != nil {
		return buffer, nil
	}
	w.commitSoon() // to free the memory that this file holds
	n.mu.Unlock()
	buffer, err := budget.Wait(ctx, size)
	n.mu.Lock()
	if w.progress.err != nil {
		buffer.Free()
		return nil, w.progress.err
	}
	return buffer, err
}
