package repair

import (
	"math"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// level is a place in the queue. Earlier levels go first.
type level uint8

const (
	unqueued  level = iota
	toDiscard       // unknown, and given up by the admin
	toDelete        // freed, surplus or left over; this costs no bandwidth
	toRescue        // one more loss would be fatal
	toCopy
	toMove // off a node that leaves, or against the rack rule
	toConvert
	toSpread // for a hot block, or for balance
	levels
)

// queue holds the blocks that wait for work. A block's marks say which level it
// is at; an id that is found at another was moved, and is skipped.
type queue [levels][]uint64

// result is what came of trying to work on a block.
type result uint8

const (
	impossible result = iota // nothing to do, or no way to do it
	delayed                  // the nodes for it have all the work that they may have
	started
	proposed // an edit must be logged first
)

const (
	// actionCost is the work of giving a block's orders.
	actionCost = 4
	// ratingsPerWork is how many nodes can be considered as targets for a unit of work.
	ratingsPerWork = 16
	// maxDelays is how many delayed blocks in a row end a level's turn.
	maxDelays = 64
)

// enqueue marks a loaded block as queued. The caller stores its entry.
func (k *Keeper) enqueue(s *survey, l level) {
	if current := marks(s.entry.Marks); current.level() != l {
		s.entry.Marks = uint8(current.at(l))
		k.queue[l] = append(k.queue[l], s.block.ID)
		k.wake.Raise()
	}
}

// requeue puts a block in the queue without examining it.
func (k *Keeper) requeue(id uint64, l level) {
	s := k.load(namespace.Block{ID: id}, namespace.Unknown)
	s.entry.Marks = uint8(marks(s.entry.Marks).at(l))
	k.replicas.Store(id, s.entry)
	k.queue[l] = append(k.queue[l], id)
}

// capacityFreed wakes the queue, some of which may have been delayed.
func (k *Keeper) capacityFreed() {
	for _, ids := range &k.queue {
		if len(ids) > 0 {
			k.wake.Raise()
			return
		}
	}
}

// drainQueue works on a share of the queue. Deleting has a share of its own, so
// that a huge deletion and an urgent repair do not hold each other up.
func (k *Keeper) drainQueue() (more bool) {
	if !k.mayAct() {
		return false
	}
	more = k.drainLevels(toDiscard, toDelete)
	return k.drainLevels(toRescue, toSpread) || more
}

func (k *Keeper) drainLevels(first, last level) (more bool) {
	work, progress := 0, false
	k.rated = 0
	for l := first; l <= last; l++ {
		for left, delays := len(k.queue[l]), 0; left > 0 && delays < maxDelays; left-- {
			if k.mu.enough((work + k.rated/ratingsPerWork) / 2) {
				return progress
			}
			id := k.queue[l][0]
			if k.queue[l] = k.queue[l][1:]; len(k.queue[l]) == 0 {
				k.queue[l] = nil
			}
			outcome, cost := k.attend(id, l)
			if work += cost; outcome == delayed {
				delays++
			} else {
				delays, progress = 0, true
			}
		}
	}
	return false
}

// attend works on a block that has come to the head of a level.
func (k *Keeper) attend(id uint64, l level) (outcome result, work int) {
	s := k.survey(id)
	work = 1 + len(s.holdings)
	if marks(s.entry.Marks).level() != l {
		return impossible, work
	}
	if !k.mustWait(s) && !k.proposal.names(id) {
		outcome = k.act(s, l)
	}
	s.entry.Marks = uint8(marks(s.entry.Marks).at(unqueued))
	k.replicas.Store(id, s.entry)
	switch outcome {
	case impossible:
		if l != toSpread {
			k.retryLater()
		}
	case delayed:
		k.requeue(id, l)
	case proposed:
		k.proposal.add(id, l)
	case started:
		work *= actionCost
		k.examine(s)
	}
	return outcome, work
}

// act takes the first step that a block needs and can take.
func (k *Keeper) act(s *survey, l level) result {
	if s.fate == namespace.Freed || s.fate == namespace.Unknown && l == toDiscard && k.discarding {
		return k.deleteWhere(s, func(*holding) bool { return true })
	}
	switch {
	case s.fate != namespace.Live || s.block.Length == 0:
		return impossible
	case s.canPiece():
		return k.replenish(s)
	case !s.canRead(readable):
		return impossible
	}
	for _, step := range []func(*Keeper, *survey) result{
		(*Keeper).replenish, (*Keeper).trim, (*Keeper).clearLeftovers, (*Keeper).rearrange,
		(*Keeper).convert, (*Keeper).spreadHeat, (*Keeper).rebalance,
	} {
		if outcome := step(k, s); outcome != impossible {
			return outcome
		}
	}
	return impossible
}

// DiscardUnknown gives up the replicas, known now, of blocks that the log never
// made. Those on unreachable nodes stay, and are counted until it is called again.
func (k *Keeper) DiscardUnknown() {
	for from, done := uint64(0), false; !done; {
		k.mu.lockInBackground()
		ids, last := k.skim(from, func(entry *blockmap.Entry) bool { return marks(entry.Marks).class() <= unknown })
		for _, id := range ids {
			if _, fate := k.source.Block(id); fate == namespace.Unknown {
				k.requeue(id, toDiscard)
			}
		}
		k.discarding = k.position != nil
		k.mu.unlockInBackground()
		from, done = last+1, last == math.MaxUint64
	}
	k.wake.Raise()
}

// proposal is what one Tick asks to have logged.
type proposal struct {
	seals   []uint64
	codings []*rpc.CodeBlock
	waiting []uint64         // the blocks that those name
	levels  map[uint64]level // and where each returns to the queue
}

func (p *proposal) add(id uint64, l level) {
	if p.levels == nil {
		p.levels = map[uint64]level{}
	}
	p.waiting, p.levels[id] = append(p.waiting, id), l
}

func (p *proposal) names(id uint64) bool { return p.levels[id] != unqueued }

// needsSeal asks for a block to be sealed, unless it is. It is called only when
// there is work that can be done, as a sealed block cannot be appended to.
func (k *Keeper) needsSeal(s *survey) bool {
	if s.fate != namespace.Live || s.block.State == namespace.Sealed {
		return false
	}
	k.proposal.seals = append(k.proposal.seals, s.block.ID)
	return true
}

func (k *Keeper) takeProposal() (edits []*rpc.Edit) {
	p := k.proposal
	k.proposal = proposal{}
	for _, id := range p.waiting {
		k.requeue(id, p.levels[id])
	}
	if len(p.seals) > 0 {
		edits = append(edits, &rpc.Edit{Op: &rpc.Edit_SealBlocks{SealBlocks: &rpc.SealBlocks{Blocks: p.seals}}})
	}
	for _, coding := range p.codings {
		edits = append(edits, &rpc.Edit{Op: &rpc.Edit_CodeBlock{CodeBlock: coding}})
	}
	for _, edit := range edits {
		edit.Time = k.now.UnixNano()
	}
	return edits
}
