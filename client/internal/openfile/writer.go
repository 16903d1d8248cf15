package openfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/memory"
	"dfs/internal/retry"
	"dfs/rpc"
)

// writer sends a file's batches to blocks, and commits them. It ends when the file is
// idle, and the next write starts another. A caller whose context ends only stops
// waiting for the writer, and cannot stop it.
//
// A writer has a goroutine only while it has work, and never more than one.
type writer struct {
	inode    *inode
	lease    *lease
	schedule schedule
	done     chan struct{} // closed when it has ended

	timer        *time.Timer // wakes it after a sleep
	unwatchLease func() bool // stops the end of the lease from waking it
	workerDone   func()

	// Guarded by inode.mu.
	running  bool // it has a goroutine, or has ended
	progress commitProgress

	// Only its goroutine uses these.
	blocks    blockWriter
	committer committer
	backoff   retry.Backoff // after failures of datanodes
}

// startWriter makes a writer for the inode's lease. The first block may be nil. The caller holds mu.
func (n *inode) startWriter(first *block) *writer {
	t := n.table
	w := &writer{
		inode: n, lease: n.lease, done: make(chan struct{}), backoff: t.ioBackoff(),
		progress: commitProgress{lastCommit: time.Now()},
		schedule: schedule{
			commitBatches: min(maxCommitBatches, max(1, int(t.memory.Limit()/memory.MaxBuffer/8))),
			sent:          n.queue.Last(),
			committing:    n.queue.Last(),
			awaitsUnlock:  first == nil, // it has no block to stay for
		},
	}
	w.blocks = blockWriter{ctx: w.lease.ctx, datanodes: t.datanodes, source: w}
	w.committer = committer{inode: n, lease: w.lease, sessionID: t.session.ID(), progress: &w.progress}
	if first != nil {
		w.blocks.open = append(w.blocks.open, first)
	}
	n.writer = w
	t.find(n.key) // the writer's own reference
	w.workerDone = t.workers.add()
	w.timer = time.AfterFunc(unusedLeaseTime, w.lockAndWake)
	w.unwatchLease = context.AfterFunc(w.lease.ctx, w.lockAndWake)
	return w
}

// acceptsBatches says whether more may be added. A writer that should have ended long ago is in
// a process that was stopped, and may have lost its lease without knowing. The caller holds inode.mu.
func (w *writer) acceptsBatches(now time.Time) bool {
	overdue := w.inode.queue.Len() == 0 && now.Sub(w.progress.lastCommit) >= idleTime
	return !w.schedule.stopping && !overdue && w.lease.ctx.Err() == nil
}

// wake has the writer look for work. The caller holds inode.mu.
func (w *writer) wake() {
	if !w.running {
		w.running = true
		go w.run()
	}
}

func (w *writer) lockAndWake() {
	w.inode.mu.Lock()
	defer w.inode.mu.Unlock()
	w.wake()
}

// commitSoon has all batches committed without delay. The caller holds inode.mu.
func (w *writer) commitSoon() {
	w.schedule.wanted = w.inode.queue.Last()
	w.wake()
}

// commitUpTo is commitSoon, and waits for one batch. It unlocks inode.mu while it waits.
func (w *writer) commitUpTo(ctx context.Context, batch uint64) error {
	w.commitSoon()
	return w.awaitCommit(ctx, batch)
}

// awaitCommit waits until a batch is committed or lost. It unlocks inode.mu while it waits.
func (w *writer) awaitCommit(ctx context.Context, batch uint64) error {
	for w.inode.queue.Gone() < batch {
		if err := w.progress.wait(ctx, &w.inode.mu); err != nil {
			return err
		}
	}
	return w.progress.failureOf(batch)
}

// stop has the writer commit its batches and end. The caller holds inode.mu.
func (w *writer) stop() {
	w.schedule.stopping = true
	w.commitSoon()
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

// flush waits until all that was written so far is committed.
func (n *inode) flush(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.hasUncommitted() {
		return nil
	}
	return n.writer.commitUpTo(ctx, n.queue.Last())
}

// stopWriter commits everything, and waits for the writer to end. The caller holds
// changeLock, so no other writer will start.
func (n *inode) stopWriter(ctx context.Context) error {
	n.mu.Lock()
	w := n.writer
	if w != nil {
		w.stop()
	}
	n.mu.Unlock()
	if w == nil {
		return nil
	}
	return w.wait(ctx)
}

// The methods below run on the writer's goroutine.

// run works until the writer sleeps or ends.
func (w *writer) run() {
	for {
		next, sleeping := w.nextStep()
		var err error
		switch {
		case sleeping:
			return
		case w.committer.hasResult():
			err = w.joinCommit()
		case w.lease.ctx.Err() != nil:
			w.end(context.Cause(w.lease.ctx))
			return
		case next == step{}:
			w.blocks.endExchange()
			w.end(nil)
			return
		default:
			err = w.perform(next)
		}
		if err != nil {
			err = w.recover(err)
		}
		if err != nil {
			w.end(err)
			return
		}
	}
}

// nextStep asks the schedule, and puts the writer to sleep if there is nothing to do.
// The step means nothing if a background commit or the lease has ended.
func (w *writer) nextStep() (next step, sleeping bool) {
	n, now := w.inode, time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	next, sleep := w.schedule.next(&n.queue, writerState{
		now: now, lastCommit: w.progress.lastCommit, commitRunning: w.committer.background != nil,
		hasBlocks: len(w.blocks.open) > 0, blockIsOld: w.blocks.currentIsOld(now),
		needsLease: n.needsLease(), changing: n.changing,
	})
	if sleep == 0 || w.committer.hasResult() || w.lease.ctx.Err() != nil {
		return next, false
	}
	w.running = false
	w.timer.Reset(sleep)
	return step{}, true
}

func (w *writer) perform(next step) error {
	if next.batch != nil {
		filledBlock, err := w.blocks.send(next.batch, next.commit)
		if err != nil {
			return err
		}
		w.schedule.sent++
		if filledBlock {
			next.commit = max(next.commit, commitInBackground)
		}
	}
	if next.commit == noCommit {
		return nil
	}
	return w.commitSent(next.commit)
}

// commitSent commits all that has been sent.
func (w *writer) commitSent(kind commitKind) error {
	if err := w.joinCommit(); err != nil {
		return err
	}
	writes, syncs, err := w.blocks.requestSyncs(kind)
	if err != nil {
		return err
	}
	c := &commit{lastBatch: w.schedule.sent, writes: writes, syncs: syncs, release: kind == commitAndRelease}
	w.schedule.committing, w.schedule.commitStarted = w.schedule.sent, time.Now()
	if kind == commitInBackground {
		w.committer.start(c, w.lockAndWake)
		return nil
	}
	w.committer.run(c)
	return w.noteResult(c)
}

// joinCommit waits for the commit in the background, if there is one, and returns its error.
func (w *writer) joinCommit() error {
	if c := w.committer.join(); c != nil {
		return w.noteResult(c)
	}
	return nil
}

func (w *writer) noteResult(c *commit) error {
	if c.made {
		w.backoff.Reset()
		w.blocks.noteCommitted(c.syncs)
	}
	return c.err
}

// errUnplaced marks a grant that was unusable, where the next one may be better.
var errUnplaced = errors.New("no block could be placed")

// requestBlock asks the namenode for a block: a fresh one, or else the file's last if that can grow.
func (w *writer) requestBlock(fresh bool) (*block, error) {
	n, ctx := w.inode, w.lease.ctx
	request := n.leaseRequest(rpc.Lease_TAIL, w.lease.recoveries)
	if fresh {
		request = n.leaseRequest(rpc.Lease_FRESH, w.lease.recoveries)
	}
	reply, err := n.table.session.Start(ctx, request).Wait(ctx)
	if err != nil {
		return nil, err
	}
	b, err := n.acceptGrant(ctx, reply.Grant)
	if rpc.CodeOf(err) == rpc.Code_NO_REPLICA {
		return nil, fmt.Errorf("%w: %w", errUnplaced, err)
	}
	return b, err
}

// recover handles a failure. After that of a datanode, it seals the open blocks, goes back
// to the first uncommitted batch, and returns nil. It returns any other failure.
func (w *writer) recover(failure error) error {
	n := w.inode
	if err := w.joinCommit(); err != nil && !isRetryable(err) {
		return err
	}
	if !isRetryable(failure) {
		return failure
	}
	if errors.As(failure, new(*datanodes.Fault)) {
		n.table.logger.Warn("a write goes on in a new block", "inode", n.key.inode, "cause", failure)
	}
	n.postBlockUpdates(w.lease.ctx, w.blocks.abandonAll(rpc.BlockUpdate_SEAL)...)
	n.mu.Lock()
	w.schedule.rewind(n.queue.Gone())
	idle := n.queue.Len() == 0
	n.mu.Unlock()
	if idle {
		return nil
	}
	w.backoff.Limit = n.table.ioTimeout() // an admin may have changed it
	return w.backoff.Wait(w.lease.ctx, failure)
}

// isRetryable says whether other datanodes, or the same ones later, may succeed.
func isRetryable(err error) bool {
	return errors.As(err, new(*datanodes.Fault)) || rpc.CodeOf(err) == rpc.Code_NO_DATANODES || errors.Is(err, errUnplaced)
}

// end leaves the file without a writer. After a failure, the file is as of its last
// commit. The writer stays marked as running, so that nothing wakes it again.
func (w *writer) end(failure error) {
	n := w.inode
	w.timer.Stop()
	w.unwatchLease()
	next := rpc.BlockUpdate_CLOSE
	if failure != nil {
		next, failure = rpc.BlockUpdate_SEAL, w.lastingFailure(failure)
		_ = w.joinCommit() // the first failure is the one to report
	}
	updates := w.blocks.abandonAll(next)

	n.mu.Lock()
	n.writer, w.schedule.stopping = nil, true
	if failure != nil {
		w.dropBatches(failure)
	}
	switch {
	case n.lease == nil:
	// Where all writers take turns, an idle lease would only keep others waiting if this client died.
	case failure != nil || w.schedule.leaseUnused || !n.needsLease() || !n.changing && n.overwrite && n.takesTurns():
		n.releaseLease(updates...)
	default:
		n.postBlockUpdates(w.lease.ctx, updates...)
	}
	n.mu.Unlock()

	n.unref()
	close(w.done)
	w.workerDone()
}

// lastingFailure returns the error that descriptors will report from now on. If the end of the
// lease cut a wait short, that is why the lease ended. It must never be EINTR, because a
// program repeats a call that gets EINTR, and would do so for ever.
func (w *writer) lastingFailure(failure error) error {
	if rpc.CodeOf(failure) == rpc.Code_INTERRUPTED && w.lease.ctx.Err() != nil {
		failure = context.Cause(w.lease.ctx)
	}
	if rpc.CodeOf(failure) == rpc.Code_INTERRUPTED {
		return rpc.Errorf(rpc.Code_IO, "the write was cut short: %v", failure)
	}
	if isLeaseLost(failure) {
		return errFenced
	}
	return failure
}

// dropBatches gives up the uncommitted batches, and fails the descriptors that wrote them.
// The caller holds inode.mu.
func (w *writer) dropBatches(failure error) {
	n := w.inode
	if n.queue.Len() > 0 {
		n.table.logger.Error("uncommitted bytes are lost", "inode", n.key.inode, "cause", failure)
	}
	w.progress.noteFailure(rpc.AsError(failure), n.queue.Gone()+1)
	for _, d := range n.descriptors {
		if lost := w.progress.failureOf(d.lastBatch); lost != nil {
			d.err, d.loss.firstDropped = cmp.Or(d.err, lost), cmp.Or(d.loss.firstDropped, w.progress.firstLost)
		}
	}
	n.queue.Drop(n.queue.Last())
	n.checked = time.Time{} // a commit whose reply was lost may have been made
}
