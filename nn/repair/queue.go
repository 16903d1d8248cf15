package repair

import (
	"dfs/internal/wake"
	"dfs/nn/blockmap"
)

// priority is a block's place in the work queue. Lower values go first.
type priority uint8

const (
	unqueued  priority = iota
	toDiscard          // unknown, and given up by the admin
	toDelete           // freed, surplus or left over; this costs no bandwidth
	toRescue           // one more loss would be fatal
	toCopy             // lacks copies
	toMove             // is on a node that leaves, or breaks the rack rule
	toConvert          // between replicas and shards
	toSpread           // is hot, or is on a node that is too full
	priorities
)

// workQueue holds the blocks that wait for work, first in first out at each priority.
//
// A block's marks say at which priority it waits. To move a block, it is added again, and
// the old id is left in place. So whoever pops an id must skip it if the marks disagree.
type workQueue struct {
	wake     wake.Signal
	replicas *replicaMap
	waiting  [priorities][]uint64
	entry    blockmap.Entry // scratch space
}

// add queues a loaded block, unless it waits at that priority. The caller stores its entry.
func (q *workQueue) add(s *survey, p priority) {
	if marks(s.entry.Marks).priority() != p {
		setPriority(&s.entry, p)
		q.waiting[p] = append(q.waiting[p], s.block.ID)
		q.wake.Raise()
	}
}

// addID queues a block that is not loaded. It does not ask for a Tick.
func (q *workQueue) addID(id uint64, p priority) {
	q.replicas.Load(id, &q.entry)
	setPriority(&q.entry, p)
	q.replicas.Store(id, q.entry)
	q.waiting[p] = append(q.waiting[p], id)
}

func (q *workQueue) len(p priority) int { return len(q.waiting[p]) }

func (q *workQueue) pop(p priority) uint64 {
	id := q.waiting[p][0]
	q.waiting[p] = q.waiting[p][1:]
	if len(q.waiting[p]) == 0 {
		q.waiting[p] = nil // frees the array
	}
	return id
}

// wakeIfWaiting asks for a Tick if any block is queued. It is called when a node has
// finished an order, because a block may have been waiting for that node.
func (q *workQueue) wakeIfWaiting() {
	for _, ids := range &q.waiting {
		if len(ids) > 0 {
			q.wake.Raise()
			return
		}
	}
}
