package repair

import (
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// proposal collects the edits that one Tick asks to have logged, and the blocks that wait for them.
type proposal struct {
	seals      []uint64
	codings    []*rpc.CodeBlock
	waiting    []uint64            // in order
	priorities map[uint64]priority // at which each waiting block returns to the queue
}

// requireSeal says whether a block must be sealed before it is worked on, and proposes
// that if so. Call it only when the work can be done, because a sealed block cannot be appended to.
func (p *proposal) requireSeal(s *survey) (proposed bool) {
	if s.liveness != namespace.Live || s.block.State == namespace.Sealed {
		return false
	}
	p.seals = append(p.seals, s.block.ID)
	return true
}

func (p *proposal) addCoding(edit *rpc.CodeBlock) { p.codings = append(p.codings, edit) }

// addWaiting keeps a block out of the queue until the edits are taken.
func (p *proposal) addWaiting(id uint64, at priority) {
	if p.priorities == nil {
		p.priorities = map[uint64]priority{}
	}
	p.waiting = append(p.waiting, id)
	p.priorities[id] = at
}

func (p *proposal) isWaiting(id uint64) bool { return p.priorities[id] != unqueued }

// take empties the proposal. It returns the edits, and puts their blocks back in the queue.
func (p *proposal) take(queue *workQueue, now time.Time) (edits []*rpc.Edit) {
	for _, id := range p.waiting {
		queue.addID(id, p.priorities[id])
	}
	if len(p.seals) > 0 {
		edits = append(edits, &rpc.Edit{Time: now.UnixNano(), Op: &rpc.Edit_SealBlocks{SealBlocks: &rpc.SealBlocks{Blocks: p.seals}}})
	}
	for _, coding := range p.codings {
		edits = append(edits, &rpc.Edit{Time: now.UnixNano(), Op: &rpc.Edit_CodeBlock{CodeBlock: coding}})
	}
	*p = proposal{}
	return edits
}
