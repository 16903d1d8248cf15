package openfile

import (
	"time"

	"dfs/client/internal/pending"
	"dfs/rpc"
)

const (
	// Written bytes are committed within a second. commitDelay leaves half of it for the commit.
	commitDelay = 500 * time.Millisecond
	// maxCommitBatches is the most batches in one commit.
	maxCommitBatches = 16
	// unusedLeaseTime is how long a lease that came with an open waits for a write.
	unusedLeaseTime = 200 * time.Millisecond
	// Repair skips a block while it is open. So a block is closed after idleTime without
	// a commit, and after maxBlockTime even if it is being written.
	idleTime     = 3 * time.Second
	maxBlockTime = time.Minute
)

// This does not compile unless the most scattered writes fit in a commit. A batch has
// its runs, and two more where blocks end. A truncation adds one.
const _ uint = rpc.MaxSplices - maxCommitBatches*(pending.MaxRuns+2) - 1

// commitKind says how much a commit ends. Each kind ends what the one before it ends, and more.
type commitKind int

const (
	noCommit           commitKind = iota
	commitInBackground            // while later batches are sent
	commitAndEndExchange
	commitAndCloseBlock
	commitAndRelease // of the lease
)

// step is a writer's next piece of work. The zero step means that the writer should end.
type step struct {
	batch  *pending.Batch // to send, if any
	commit commitKind     // what follows
}

// schedule decides when a writer sends, commits and ends. It does no I/O and reads no clock.
type schedule struct {
	commitBatches int // the most batches between commits

	// Only the writer's goroutine uses these.
	sent          uint64    // the last batch that was sent
	committing    uint64    // the last batch whose commit has started; at most sent
	commitStarted time.Time // when that was
	resending     uint64    // the last batch that had begun to be sent when a datanode failed

	// Guarded by inode.mu.
	wanted       uint64 // the last batch that someone is waiting for
	leaseUnused  bool   // the lease came with an open, and nothing has been written
	awaitsUnlock bool   // the writer would end, but the holder of changeLock needs it
	stopping     bool   // the writer takes no more batches, and ends when its own are committed
}

// writerState is what a schedule must know of its writer and inode.
type writerState struct {
	now           time.Time
	lastCommit    time.Time // when the last commit finished, or else the writer started
	commitRunning bool      // in the background
	hasBlocks     bool
	blockIsOld    bool
	needsLease    bool
	changing      bool // see inode.changing
}

// maxQueued returns the most batches that a file may hold: those of one commit that
// is running, of one that is being sent, and of one that is being written.
func (s *schedule) maxQueued() int { return 3 * s.commitBatches }

// next returns a step or, if there is none yet, how long to sleep. The caller holds inode.mu.
func (s *schedule) next(queue *pending.Queue, state writerState) (next step, sleep time.Duration) {
	s.awaitsUnlock = false
	if s.committing == queue.Last() {
		return step{}, s.idleSleep(state)
	}
	// The time since the last commit counts too. Otherwise a writer that has fallen
	// behind would commit after every batch, and fall further behind.
	untilDue := commitDelay - min(state.now.Sub(queue.Get(s.committing+1).Born), state.now.Sub(s.commitStarted))
	if s.sent < queue.Last() {
		next.batch = queue.Get(s.sent + 1)
	}
	// A small batch that is sent again gets a commit of its own. As the start of a stream it would
	// take a connection to each datanode, and thousands of files may meet the same failure.
	alone := s.sent == s.committing && s.sent < s.resending && next.batch.Frozen && len(next.batch.Data()) <= rpc.MaxSmallWrite
	urgent := untilDue <= 0 || s.wanted > s.committing || alone
	if !urgent && (next.batch == nil || !next.batch.Frozen) {
		return step{}, untilDue
	}
	isLast := s.sent+1 >= queue.Last()
	if next.batch != nil {
		next.batch.Freeze()
	}
	switch {
	case isLast && urgent && !state.needsLease:
		s.stopping, next.commit = true, commitAndRelease
	case state.blockIsOld:
		next.commit = commitAndCloseBlock
	case isLast && urgent, alone, next.batch.Cuts:
		next.commit = commitAndEndExchange
	case untilDue <= 0, s.sent+1 == s.wanted, s.sent+1-s.committing >= uint64(s.commitBatches):
		next.commit = commitInBackground
	}
	return next, 0
}

// rewind has all that follows a batch sent again.
func (s *schedule) rewind(committed uint64) {
	s.resending = max(s.resending, s.sent+1)
	s.sent, s.committing = committed, committed
}

// idleSleep returns how long a writer with nothing to send should sleep, or 0 if it should
// end. The sleep is at most commitDelay, so that a small write need not wake the writer.
func (s *schedule) idleSleep(state writerState) time.Duration {
	stay := idleTime
	if s.leaseUnused {
		stay = unusedLeaseTime
	}
	stay -= state.now.Sub(state.lastCommit)
	switch {
	case state.commitRunning:
		return commitDelay
	case stay > 0 && !s.stopping && state.hasBlocks && state.needsLease:
		return min(stay, commitDelay)
	case state.changing && !s.stopping:
		s.awaitsUnlock = true
		return commitDelay
	}
	s.stopping = true
	return 0
}
