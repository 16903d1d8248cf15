package repair

import (
	"cmp"
	"slices"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// converter changes blocks from replicas to erasure-coded shards, and back.
//
// It adds the new form beside the old, waits until the new copies are proven, and has the
// change logged. The old form is then a leftover, which the deleter removes. A change from
// one policy to another goes by way of replicas.
type converter struct {
	env      *env
	targets  *targetPicker
	tasks    *taskTable
	copier   *copier
	backoffs *backoffs
	proposal *proposal
}

// convert takes the next step towards the form that a block should have.
func (cv *converter) convert(s *survey) result {
	wanted := s.wantedForm()
	switch {
	case !s.needsConversion() || wanted.coding != nil && wanted.Copies > s.topology.Nodes():
		return impossible
	case s.stored.coding != nil:
		return cv.decode(s)
	case s.encoded == nil:
		return cv.encode(s, wanted)
	case sameCoding(s.encoded.Coding, wanted.coding) && s.count(wanted, proven) >= wanted.Copies:
		return cv.propose(s.encoded)
	}
	return impossible
}

// propose asks for a change of form to be logged. The namespace may refuse it, as during
// an upgrade. So the block starts a backoff, which ends early if the block changes.
func (cv *converter) propose(edit *rpc.CodeBlock) result {
	cv.backoffs.start(edit.Block)
	cv.proposal.addCoding(edit)
	return proposed
}

func (cv *converter) decode(s *survey) result {
	if s.count(s.whole, proven) >= s.attainableReplicas() {
		return cv.propose(&rpc.CodeBlock{Block: s.block.ID})
	}
	lacking := s.whole.Copies - s.count(s.whole, settled)
	if s.count(s.whole, readable) == 0 {
		lacking = min(lacking, 1) // decode one replica, and copy the others from it
	}
	return cv.copier.addCopies(s, s.whole, shortfall{lacking, settled}, toConvert)
}

// encode has a holder of a replica write the shards. The shards of earlier attempts must
// be gone first. This attempt's shards are not deleted while its task runs.
func (cv *converter) encode(s *survey, wanted form) result {
	var sources []*blockCopy
	for i := range s.copies {
		c := &s.copies[i]
		if c.Shard != 0 && c.has(reachable) {
			return impossible
		}
		if c.is(s.whole, proven) {
			sources = append(sources, c)
		}
	}
	targets := cv.pickShardTargets(s, wanted)
	if len(sources) == 0 || targets == nil {
		return impossible
	}
	avoided := func(c *blockCopy) int { return rank(cv.env.now.Before(c.node.avoidUntil)) }
	slices.SortFunc(sources, func(a, b *blockCopy) int {
		return cmp.Or(avoided(a)-avoided(b), cmp.Compare(a.node.pending.inbound, b.node.pending.inbound))
	})
	worker, window := sources[0].node, cv.tasks.windowFor(toConvert)
	busy := func(n *node) bool { return n.pending.inbound >= window }
	if busy(worker) || slices.ContainsFunc(targets, busy) {
		return delayed
	}
	if cv.proposal.requireSeal(s) {
		return proposed
	}
	t := cv.tasks.start(worker, s, &rpc.Task{
		Sources: sourceMessages(sources[:min(len(sources), maxWholeSources)]),
		Coding:  wanted.coding,
		Work:    &rpc.Task_Encode{Encode: &rpc.Encode{Targets: infos(targets)}},
	})
	t.encodes, t.bytes = wanted.coding, int64(wanted.length)*int64(wanted.Copies)
	t.charge(&worker.pending.inbound, cv.tasks.costOf(s.block.Length))
	for _, target := range targets {
		t.charge(&target.pending.inbound, int64(wanted.length))
		t.charge(&target.pending.arriving, int64(wanted.length))
	}
	return started
}

// pickShardTargets chooses a node for each shard, or returns nil.
func (cv *converter) pickShardTargets(s *survey, wanted form) (targets []*node) {
	set := s.noRacks(wanted)
	cv.targets.begin(s, func(c *blockCopy) bool { return c.Shard != 0 })
	for range wanted.Copies {
		target, ok := cv.targets.pick(set, wanted, toConvert, nil)
		if !ok {
			return nil
		}
		targets = append(targets, target)
	}
	return targets
}

// encodings remembers the Encode tasks that have succeeded, until the change of form is
// logged. Meanwhile their shards are not leftovers.
type encodings struct {
	env     *env
	timers  *timers
	byBlock map[uint64]encoding
}

type encoding struct {
	edit     *rpc.CodeBlock
	deadline time.Time // for all shards to be proven
}

func (e *encodings) reset() { e.byBlock = map[uint64]encoding{} }

// finished returns the edit that would complete a block's encoding, or nil.
func (e *encodings) finished(block uint64) *rpc.CodeBlock { return e.byBlock[block].edit }

func (e *encodings) add(block uint64, coding *rpc.Coding, crcs []uint32) error {
	if len(crcs) != coding.Shards() {
		return rpc.Errorf(rpc.Code_INVALID, "%s came back with %d checksums", coding.Name(), len(crcs))
	}
	edit := &rpc.CodeBlock{Block: block, Coding: coding, ShardCrcs: crcs}
	e.byBlock[block] = encoding{edit, e.timers.set(block, e.env.reportDelay())}
	return nil
}

// expire forgets an inspected block's encoding if it was logged, if it is no longer
// wanted, or if some of its shards were not proven in time.
func (e *encodings) expire(s *survey) {
	if s.encoded == nil {
		return
	}
	shards := coded(&s.block, s.encoded.Coding)
	wanted := s.liveness == namespace.Live && s.block.Coding == nil && sameCoding(s.block.WantCoding, shards.coding)
	late := !e.env.now.Before(e.byBlock[s.block.ID].deadline) && s.count(shards, proven) < shards.Copies
	if !wanted || late {
		delete(e.byBlock, s.block.ID)
		s.encoded = nil
	}
}
