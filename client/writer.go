package client

import (
	"context"
	"errors"
	"time"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

// writer sends a file's batches to blocks, and commits them. One goroutine at a
// time drives it (see drive.go), and no caller's context can stop it: a caller that
// gives up only stops waiting. It ends when the file is idle, and the next write starts another.
type writer struct {
	inode   *inode
	lease   *lease
	session uint64 // the only one under which it commits
	stride  int
	done    chan struct{}
	timer   *time.Timer // wakes it
	unhook  func() bool // from the end of the lease, which wakes it too
	dismiss func()      // from the table's workers

	// Guarded by the inode's lock.
	driven      bool          // some goroutine is doing its work
	wanted      uint64        // the last batch that someone is waiting for
	progress    chan struct{} // if not nil, closed by the next commit
	active      time.Time     // of the last commit
	provisional bool          // nothing has been written under a lease that came with an open
	parked      bool          // it would end, but for the holder of the turn
	retiring    bool          // it takes no more batches, and ends once it has committed its own
	err         error         // why it ended with batches uncommitted
	lost        uint64        // the first of those

	// The driver's own.
	sent, covered uint64 // the last batch sent, and the last that a checkpoint has taken
	checkpointed  time.Time
	writes        []extents.Extent // where the batches between them went
	blocks        []*block         // open under the lease; only the last may have room
	settling      *checkpoint      // the one that runs in the background
	sums          []byte
	retry         backoff
}

// startWriter needs the inode's lock.
func (n *inode) startWriter(first *block) *writer {
	t := n.client.files
	w := &writer{
		inode: n, lease: n.lease, session: n.client.session.current(), done: make(chan struct{}), active: time.Now(),
		stride: min(maxStride, max(1, int(t.memory.Limit()/memory.MaxBuffer/8))),
		sent:   n.queue.Last(), covered: n.queue.Last(), retry: n.client.ioBackoff(),
	}
	if first != nil {
		w.blocks = append(w.blocks, first)
	}
	n.writer = w
	t.find(n.key)
	w.parked = first == nil // with no block to stay for, it ends with the turn
	w.dismiss = t.enlist()
	w.timer = time.AfterFunc(unusedTime, w.rouse)
	w.unhook = context.AfterFunc(w.lease.ctx, w.rouse)
	return w
}

// accepts says whether more batches may be added. A writer that has overslept,
// in a process that was stopped, may have lost its lease unawares. It needs mu.
func (w *writer) accepts(now time.Time) bool {
	overslept := w.inode.queue.Len() == 0 && now.Sub(w.active) >= idleTime
	return !w.retiring && !overslept && w.lease.ctx.Err() == nil
}

// retire needs mu.
func (w *writer) retire() {
	w.retiring = true
	w.hurry()
}

// hurry has all batches committed without delay. It needs mu.
func (w *writer) hurry() {
	w.wanted = w.inode.queue.Last()
	w.wake()
}

// commitUpTo has all batches committed without delay, and waits for one. It needs
// mu, and lets go of it meanwhile.
func (w *writer) commitUpTo(ctx context.Context, batch uint64) error {
	w.wanted = w.inode.queue.Last()
	w.assist(ctx)
	return w.await(ctx, batch)
}

// wait waits for the writer to end.
func (w *writer) wait(ctx context.Context) error {
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await waits for a batch to be committed. It needs mu, and lets go of it meanwhile.
func (w *writer) await(ctx context.Context, batch uint64) error {
	n := w.inode
	for n.queue.Gone() < batch {
		if w.progress == nil {
			w.progress = make(chan struct{})
		}
		progress := w.progress
		n.mu.Unlock()
		select {
		case <-progress:
			n.mu.Lock()
		case <-ctx.Done():
			n.mu.Lock()
			return ctx.Err()
		}
	}
	if batch >= w.lost {
		return w.err
	}
	return nil
}

// announce needs mu.
func (w *writer) announce() {
	if w.progress != nil {
		close(w.progress)
		w.progress = nil
	}
}

// recover deals with a failure. If it was a datanode's, it seals the open blocks
// and goes back to the first uncommitted batch. Any other it returns.
func (w *writer) recover(failure error) error {
	n := w.inode
	if err := w.join(); err != nil && !isPassing(err) {
		return err
	}
	if !isPassing(failure) {
		return failure
	}
	if errors.As(failure, new(*datanodes.Fault)) {
		n.client.config.Logger.Warn("a write goes on in a new block", "inode", n.key.inode, "cause", failure)
	}
	if updates := w.letGoOfBlocks(rpc.BlockUpdate_SEAL); len(updates) > 0 {
		n.client.post(w.lease.ctx, commitRequest(&rpc.Commit{Inode: n.key.inode, Blocks: updates}))
	}
	n.mu.Lock()
	w.sent, w.covered, w.writes = n.queue.Gone(), n.queue.Gone(), nil
	idle := n.queue.Len() == 0
	n.mu.Unlock()
	if idle {
		return nil
	}
	w.retry.limit = n.client.ioBackoff().limit // an admin may have changed it
	return w.retry.wait(w.lease.ctx, failure)
}

// isPassing says whether other datanodes, or the same ones later, may do better.
func isPassing(err error) bool {
	code := rpc.CodeOf(err)
	return errors.As(err, new(*datanodes.Fault)) || code == rpc.Code_NO_DATANODES || errors.Is(err, errUnplaced)
}

// finish leaves the file without a writer. After a failure, it is as of its last
// commit, and the descriptors that had written more stay failed.
func (w *writer) finish(err error) {
	n := w.inode
	next := rpc.BlockUpdate_CLOSE
	if err != nil {
		next = rpc.BlockUpdate_SEAL
		_ = w.join() // the first failure is the one to tell
	}
	updates := w.letGoOfBlocks(next)

	n.mu.Lock()
	defer n.mu.Unlock()
	n.writer, w.retiring = nil, true
	if err != nil {
		w.fail(err)
	}
	switch {
	case n.lease == nil:
	case err != nil || w.provisional || !n.needsLease():
		n.release(updates...)
	case len(updates) > 0:
		n.client.post(w.lease.ctx, commitRequest(&rpc.Commit{Inode: n.key.inode, Blocks: updates}))
	}
}

// fail needs mu.
func (w *writer) fail(err error) {
	n := w.inode
	if n.queue.Len() > 0 && !w.lease.rewrite {
		n.client.config.Logger.Error("uncommitted bytes are lost", "inode", n.key.inode, "cause", err)
	}
	w.err, w.lost = rpc.AsError(err), n.queue.Gone()+1
	for _, f := range n.files {
		if f.batch >= w.lost && f.err == nil {
			f.err = w.err
		}
	}
	n.queue.Drop(n.queue.Last())
	n.checked = time.Time{} // a commit whose reply was lost may have been made
	w.announce()
}

// flush waits until all that was written so far is committed.
func (n *inode) flush(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.queue.Len() == 0 || n.writer.lease.rewrite {
		return nil
	}
	return n.writer.commitUpTo(ctx, n.queue.Last())
}

// drain commits everything, and waits for the writer to end. The caller has the
// turn, so no other will start.
func (n *inode) drain(ctx context.Context) error {
	n.mu.Lock()
	w := n.writer
	if w != nil {
		w.retire()
	}
	n.mu.Unlock()
	if w == nil {
		return nil
	}
	return w.wait(ctx)
}
