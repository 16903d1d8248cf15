package repair

import (
	"cmp"
	"slices"

	"dfs/nn/placement"
	"dfs/rpc"
)

// maxWholeSources bounds the whole replicas that a task names as its sources.
const maxWholeSources = 8

// copier orders datanodes to fetch new copies of a block. It never deletes one.
type copier struct {
	targets  *targetPicker
	tasks    *taskTable
	proposal *proposal
}

// replaceLost orders the copies that a block has lost.
func (cp *copier) replaceLost(s *survey) result {
	return cp.addCopies(s, s.stored, s.shortfall(), s.risk())
}

// addHotReplicas orders a hot block's extra replicas, once it has its usual ones.
func (cp *copier) addHotReplicas(s *survey) result {
	copies := s.count(s.target, settled)
	if copies < s.stored.Copies {
		return impossible
	}
	return cp.addCopies(s, s.target, shortfall{s.target.Copies - copies, settled}, toSpread)
}

// addCopies orders the copies that a block lacks in some form.
func (cp *copier) addCopies(s *survey, f form, lacking shortfall, p priority) result {
	if lacking.copies <= 0 {
		return impossible
	}
	set := s.racks(f, lacking.beside)
	cp.targets.beginBeside(s, f)
	_, present := s.tally(f, lacking.beside)
	shard, _, _ := f.shards()
	outcome := impossible
	for range min(lacking.copies, maxSteps) {
		for f.coding != nil && present&(1<<shard) != 0 {
			shard++
		}
		present |= 1 << shard
		target, ok := cp.targets.pick(set, f, p, nil)
		if !ok {
			break
		}
		if next := cp.fetch(s, f, shard, target, nil, p); next != started {
			return max(outcome, next)
		}
		outcome = started
	}
	return outcome
}

// fixPlacement moves one copy of a misplaced block.
func (cp *copier) fixPlacement(s *survey) result {
	if !s.isSteady() || !s.isMisplaced() {
		return impossible
	}
	moved := s.leastWanted(s.racks(s.target, proven), anyCopy)
	return cp.move(s, moved, toMove, nil, func(before, after int) bool { return after < before || s.sharesNode(s.target, moved) })
}

// move begins to move one copy of a steady block to a node that suits, if accept agrees
// to the placement's Flaw before and after. It only orders the new copy. The old one is
// deleted later as a surplus, which survey.leastWanted picks for the caller's own reasons.
func (cp *copier) move(s *survey, moved *blockCopy, p priority, suits func(*node) bool, accept func(before, after int) bool) result {
	set := s.racks(s.target, proven)
	before := set.Flaw()
	set.Remove(moved.node.rack)
	cp.targets.beginBeside(s, s.target)
	target, ok := cp.targets.pick(set, s.target, p, suits)
	if !ok || !accept(before, set.Flaw()) {
		return impossible
	}
	return cp.fetch(s, s.target, moved.Shard, target, moved.node, p)
}

// fetch orders a node to store a shard or, for shard 0, the whole block. If this moves
// a copy, from is the node that is expected to lose it.
func (cp *copier) fetch(s *survey, f form, shard uint8, target, from *node, p priority) result {
	window := cp.tasks.windowFor(p)
	sources, read := s.sourcesFor(shard, target, window)
	if read == 0 {
		return impossible
	}
	if target.pending.inbound >= window || slices.ContainsFunc(sources[:read], func(c *blockCopy) bool { return c.node.pending.outbound >= window }) {
		return delayed
	}
	if cp.proposal.requireSeal(s) {
		return proposed
	}
	t := cp.tasks.start(target, s, &rpc.Task{
		Sources:   sourceMessages(sources),
		Coding:    s.block.Coding,
		ShardCrcs: s.block.ShardCRCs,
		Work:      &rpc.Task_Fetch{Fetch: uint32(shard)},
	})
	t.bytes = int64(f.length)
	t.charge(&target.pending.arriving, t.bytes)
	t.charge(&target.pending.inbound, cp.tasks.costOf(uint64(read)*uint64(sources[0].Length)))
	for _, source := range sources[:read] {
		t.charge(&source.node.pending.outbound, cp.tasks.costOf(uint64(source.Length)))
	}
	if from != nil {
		t.charge(&from.pending.leaving, t.bytes)
	}
	return started
}

// sourcesFor lists the copies that a shard, or the whole block, can be made from, best
// first. It also says how many of them are likely to be read: one for a plain copy,
// several to decode, and none if there are too few.
func (s *survey) sourcesFor(shard uint8, target *node, window int64) (sources []*blockCopy, read int) {
	wholes, usable := 0, readable
	if s.canSalvage() {
		usable = salvageable
	}
	for i := range s.copies {
		c := &s.copies[i]
		if c.is(s.stored, usable) || shard == 0 && c.is(s.whole, readable) {
			sources = append(sources, c)
		}
	}
	drawbacks := func(c *blockCopy) int {
		return rank(c.Shard != shard, !c.has(reported), c.node.disks.delayed(), c.node.pending.outbound >= window)
	}
	slices.SortFunc(sources, func(a, b *blockCopy) int {
		return cmp.Or(
			drawbacks(a)-drawbacks(b),
			cmp.Compare(a.node.pending.outbound, b.node.pending.outbound),
			placement.Distance(a.node.info.Place, target.info.Place)-placement.Distance(b.node.info.Place, target.info.Place),
		)
	})
	sources = slices.DeleteFunc(sources, func(c *blockCopy) bool {
		if c.Shard == 0 {
			wholes++
		}
		return c.Shard == 0 && wholes > maxWholeSources
	})
	switch {
	case len(sources) > 0 && sources[0].Shard == shard:
		return sources, 1
	case s.count(s.stored, readable) >= s.stored.Needed:
		return sources, s.stored.Needed
	}
	return nil, 0
}

func sourceMessages(copies []*blockCopy) []*rpc.Source {
	sources := make([]*rpc.Source, len(copies))
	for i, c := range copies {
		sources[i] = &rpc.Source{Node: c.node.info, Shard: uint32(c.Shard)}
	}
	return sources
}
