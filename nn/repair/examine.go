package repair

import (
	"slices"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

// examiner keeps each block's marks true, and queues the blocks that need work. Every
// event that concerns a block ends here. It gives no orders.
type examiner struct {
	env      *env
	surveyor *surveyor
	replicas *replicaMap
	queue    *workQueue
	timers   *timers

	// These hold state for single blocks, which the examiner expires.
	unconfirmed *unconfirmedReplicas
	hot         *hotBlocks
	encodings   *encodings
	recent      *recentChanges
	backoffs    *backoffs
	chains      *openChains

	tasks *taskTable // only asked whether a block has any
}

// applyChange takes one change that the namespace has made to a block.
func (e *examiner) applyChange(change *namespace.BlockChange) (work int) {
	id := change.Block.ID
	if change.Freed || change.Block.State != namespace.Open {
		e.chains.remove(id)
	}
	e.backoffs.forget(id)
	if change.Freed {
		return e.examine(e.surveyor.loadAs(change.Block, namespace.Freed))
	}
	s := e.surveyor.loadAs(change.Block, namespace.Live)
	e.unconfirmed.add(s, change.Holders)
	e.recent.note(id)
	return e.examine(s)
}

// examineDue examines a batch of the blocks whose timers are due.
func (e *examiner) examineDue(lock *priorityLock) (more bool) {
	for work := 0; e.timers.anyDue(); {
		if lock.batchDone(work) {
			return true
		}
		work += e.examineID(e.timers.pop())
	}
	return false
}

func (e *examiner) examineID(id uint64) (work int) { return e.examine(e.surveyor.load(id)) }

// examine brings a loaded block's marks up to date, queues the block if it needs work,
// and stores its entry.
func (e *examiner) examine(s *survey) (work int) {
	id := s.block.ID
	work = 1 + len(s.entry.Replicas)
	e.unconfirmed.expire(s)
	e.hot.expire(s)
	e.surveyor.inspect(s)
	e.encodings.expire(s)
	e.forgetDisconnected(s)

	var found marks
	need := unqueued
	switch {
	case s.liveness == namespace.Live:
		found, need = s.diagnose()
	case len(s.copies) == 0:
		s.entry.Marks = 0
	case s.liveness == namespace.Freed:
		if slices.ContainsFunc(s.copies, func(c blockCopy) bool { return c.has(staying | reachable) }) {
			need = toDelete
		}
	default:
		found = marks(unknown)
	}
	s.flagNeeded()
	if found.class() != underReplicated {
		e.recent.forget(id)
	}
	if need == unqueued && !e.tasks.anyFor(id) {
		e.backoffs.forget(id)
	}
	s.entry.Marks = uint8(found.withPriority(marks(s.entry.Marks).priority()))
	if need != unqueued && e.env.position != nil && !e.mustWait(s) {
		e.queue.add(s, need)
	}
	e.replicas.Store(id, s.entry)
	return work
}

// forgetDisconnected saves memory. It drops the copies that no longer matter and are on
// nodes without a stream. Such a node sends a full report if it returns.
func (e *examiner) forgetDisconnected(s *survey) {
	forgettable := func(n *node) bool {
		return n.stream == nil && (s.liveness == namespace.Freed || n.liveness == dead && !n.expected())
	}
	if !slices.ContainsFunc(s.copies, func(c blockCopy) bool { return forgettable(c.node) }) ||
		s.liveness == namespace.Unknown || s.liveness == namespace.Live && s.count(s.stored, safe) < s.stored.Copies {
		return
	}
	s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(r blockmap.Replica) bool { return forgettable(e.replicas.owner(r)) })
	e.surveyor.inspect(s)
}

// mustWait says that a live block is to be left alone for now. Whatever ends the wait
// has the block examined again.
func (e *examiner) mustWait(s *survey) bool {
	id := s.block.ID
	// The source shows that a commit has closed a block before Changed brings the commit's
	// holders. In between, only the block's open chain shows that they are still to come.
	return s.liveness == namespace.Live &&
		(s.block.State == namespace.Open || e.chains.has(id) || e.tasks.anyFor(id) || e.backoffs.active(id))
}
