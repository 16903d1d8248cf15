package repair

import (
	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// result is what came of trying to work on a block.
type result uint8

const (
	impossible result = iota // nothing to do, or no way to do it
	delayed                  // the nodes for it have all the work that they may have
	started                  // orders were given
	proposed                 // an edit must be logged first
)

const (
	// orderCost is how many times more work it is to give a block's orders than to look at it.
	orderCost = 4
	// ratingsPerWork is how many nodes can be considered as targets for one unit of work.
	ratingsPerWork = 16
	// After maxDelays delayed blocks in a row, the dispatcher goes on to the next priority.
	maxDelays = 64
	// maxSteps bounds the copies, or deletions, that are ordered for one block at one time.
	maxSteps = 16
)

// dispatcher takes blocks from the work queue, and has the next step taken for each. It
// surveys each block afresh, because the block may have changed since it was queued.
// All copies, deletions and conversions start here, and only on a leader outside safe mode.
type dispatcher struct {
	lock     *priorityLock
	env      *env
	queue    *workQueue
	replicas *replicaMap
	surveyor *surveyor
	examiner *examiner
	scanner  *scanner
	proposal *proposal
	targets  *targetPicker

	copier    *copier
	deleter   *deleter
	converter *converter
	balancer  *balancer

	discarding bool // in this term, the admin has given up the unknown blocks
}

func (d *dispatcher) reset() { d.discarding = false }

// step works on a batch of the queue, and returns the edits that must be logged. Deleting
// has a batch of its own, so that a huge deletion and an urgent repair do not delay each other.
func (d *dispatcher) step() (edits []*rpc.Edit, more bool) {
	if !d.env.mayAct() {
		return nil, false
	}
	moreDeletions := d.drain(toDiscard, toDelete)
	moreCopies := d.drain(toRescue, toSpread)
	return d.proposal.take(d.queue, d.env.now), moreDeletions || moreCopies
}

// drain works on the blocks within a range of priorities, until a batch is done.
func (d *dispatcher) drain(first, last priority) (more bool) {
	work, progress := 0, false
	d.targets.rated = 0
	for p := first; p <= last; p++ {
		for left, delays := d.queue.len(p), 0; left > 0 && delays < maxDelays; left-- {
			if d.lock.batchDone((work + d.targets.rated/ratingsPerWork) / 2) {
				return progress
			}
			outcome, cost := d.dispatch(d.queue.pop(p), p)
			work += cost
			if outcome == delayed {
				delays++
			} else {
				delays, progress = 0, true
			}
		}
	}
	return false
}

// dispatch works on a block that was popped from the queue.
func (d *dispatcher) dispatch(id uint64, p priority) (outcome result, work int) {
	s := d.surveyor.survey(id)
	work = 1 + len(s.copies)
	if marks(s.entry.Marks).priority() != p {
		return impossible, work // it has moved to another priority
	}
	if !d.examiner.mustWait(s) && !d.proposal.isWaiting(id) {
		outcome = d.act(s, p)
	}
	setPriority(&s.entry, unqueued)
	d.replicas.Store(id, s.entry)
	switch outcome {
	case impossible:
		if p != toSpread {
			d.scanner.retryLater()
		}
	case delayed:
		d.queue.addID(id, p)
	case proposed:
		d.proposal.addWaiting(id, p)
	case started:
		work *= orderCost
		d.examiner.examine(s)
	}
	return outcome, work
}

// act takes the first step that a block needs and can take.
func (d *dispatcher) act(s *survey, p priority) result {
	switch {
	case s.liveness == namespace.Freed, s.liveness == namespace.Unknown && p == toDiscard && d.discarding:
		return d.deleter.deleteWhere(s, anyCopy)
	case s.liveness != namespace.Live || s.block.Length == 0:
		return impossible
	case s.canSalvage():
		return d.copier.replaceLost(s)
	case !s.canRead(readable):
		return impossible
	}
	for _, step := range [...]func(*survey) result{
		d.copier.replaceLost,
		d.deleter.deleteSurplus,
		d.deleter.deleteLeftovers,
		d.copier.fixPlacement,
		d.converter.convert,
		d.copier.addHotReplicas,
		d.balancer.moveCopy,
	} {
		if outcome := step(s); outcome != impossible {
			return outcome
		}
	}
	return impossible
}

// discardUnknown queues a batch of the unknown blocks for deletion, starting at an id.
// It returns the last id that it covered.
func (d *dispatcher) discardUnknown(from uint64) (last uint64) {
	ids, last := d.replicas.filter(from, d.lock, func(entry *blockmap.Entry) bool { return marks(entry.Marks).class() <= unknown })
	for _, id := range ids {
		if d.surveyor.load(id).liveness == namespace.Unknown {
			d.queue.addID(id, toDiscard)
		}
	}
	d.discarding = d.env.position != nil
	return last
}
