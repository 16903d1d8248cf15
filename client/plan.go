package client

import (
	"time"

	"dfs/client/internal/pending"
	"dfs/rpc"
)

// This file decides when a writer sends, commits and ends.

const (
	// commitDelay leaves the commit itself half of the promised second.
	commitDelay = 500 * time.Millisecond
	// maxStride is the most batches between commits. A file may have three times as
	// many: one lot being committed, one being sent and one being written.
	maxStride = 16
	// unusedTime is how long a lease that came with an open waits for a write.
	unusedTime = 200 * time.Millisecond
	// Repair waits while a block is open, so none stays open for long.
	idleTime  = 3 * time.Second
	blockTime = time.Minute
)

// However scattered the writes, a stride fits in a commit. A batch has its runs, and
// two more where blocks end; a truncation adds one.
const _ uint = rpc.MaxSplices - maxStride*(pending.MaxRuns+2) - 1

// step is the writer's next piece of work.
type step struct {
	batch  *pending.Batch // to send, if any
	commit commitKind     // what follows
}

type commitKind int

const (
	noCommit     commitKind = iota
	inBackground            // while the stream goes on
	inLine                  // ending the exchange with the datanodes
	closing                 // and closing the block
	releasing               // and ending the lease
)

// plan returns the next step, or how long to sleep, or neither if the writer is
// done. It needs mu.
func (w *writer) plan(now time.Time) (next step, sleep time.Duration) {
	queue := &w.inode.queue
	w.parked = false
	if w.covered == queue.Last() {
		return step{}, w.planRest(now)
	}
	// The time since the last checkpoint counts too, or a writer that has fallen
	// behind would commit every batch, and fall further.
	due := commitDelay - min(now.Sub(queue.Get(w.covered+1).Born), now.Sub(w.checkpointed))
	pressing := due <= 0 || w.wanted > w.covered
	if w.sent < queue.Last() {
		next.batch = queue.Get(w.sent + 1)
	}
	if !pressing && (next.batch == nil || !next.batch.Frozen) {
		return step{}, due
	}
	last := w.sent+1 >= queue.Last()
	if next.batch != nil {
		next.batch.Freeze()
	}
	switch {
	case last && pressing && !w.inode.needsLease():
		w.retiring, next.commit = true, releasing
	case w.blockIsOld(now):
		next.commit = closing
	case last && pressing, next.batch.Truncates:
		next.commit = inLine
	case due <= 0, w.sent+1 == w.wanted, w.sent+1-w.covered >= uint64(w.stride):
		next.commit = inBackground
	}
	return next, 0
}

// planRest returns how long a writer with nothing to send should sleep, or 0 if it
// should end. It sleeps no longer than commitDelay, so that a small write need not
// wake it. It needs mu.
func (w *writer) planRest(now time.Time) time.Duration {
	n := w.inode
	stay := idleTime
	if w.provisional {
		stay = unusedTime
	}
	stay -= now.Sub(w.active)
	switch {
	case w.settling != nil:
		return commitDelay
	case stay > 0 && !w.retiring && len(w.blocks) > 0 && n.needsLease():
		return min(stay, commitDelay)
	case n.writing && !w.retiring:
		w.parked = true
		return commitDelay
	}
	w.retiring = true
	return 0
}
