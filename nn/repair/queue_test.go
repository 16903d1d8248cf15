package repair

import (
	"testing"

	"dfs/internal/wake"
)

func TestABlockWaitsOnceAtAPriority(t *testing.T) {
	q, s := &workQueue{wake: wake.New()}, surveyOf(1)
	s.entry.Marks = uint8(marks(underReplicated) | misplaced)
	q.add(s, toCopy)
	q.add(s, toCopy)
	same(t, "waiting", q.len(toCopy), 1)
	same(t, "Ticks asked for", len(q.wake), 1)

	q.add(s, toRescue)
	same(t, "marks", marks(s.entry.Marks), (marks(underReplicated) | misplaced).withPriority(toRescue))
	same(t, "the most urgent block", q.pop(toRescue), s.block.ID)
}

func TestBlocksReturnToTheQueueWhenTheirEditsAreTaken(t *testing.T) {
	q, now := &workQueue{replicas: newReplicaMap()}, leaderEnv().now
	p := &proposal{seals: []uint64{9, 8}}
	p.addWaiting(9, toCopy)
	p.addWaiting(8, toCopy)
	edits := p.take(q, now)
	same(t, "blocks to seal", len(edits[0].GetSealBlocks().Blocks), 2)
	same(t, "the queue", [2]uint64{q.pop(toCopy), q.pop(toCopy)}, [2]uint64{9, 8})
	same(t, "edits the second time", len(p.take(q, now)), 0)
}
