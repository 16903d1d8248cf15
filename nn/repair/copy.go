package repair

import (
	"cmp"
	"slices"

	"dfs/nn/placement"
	"dfs/rpc"
)

const (
	// maxSteps bounds the copies, or deletions, that one turn orders for a block.
	maxSteps = 16
	// maxWholeSources bounds the replicas that a task names.
	maxWholeSources = 8
	maxRecent       = 1 << 20
)

// shortfall is how many more copies a block needs, beside those with some traits.
type shortfall struct {
	copies int
	beside traits
}

func (k *Keeper) shortfall(s *survey) shortfall {
	if lacking := s.stored.Copies - s.count(s.stored, settled); lacking > 0 {
		// Damage is a loss that no unheard node explains.
		damaged := 0
		for i := range s.holdings {
			if h := &s.holdings[i]; h.has(reachable|serving) && !h.has(intact) {
				damaged++
			}
		}
		if lacking = max(lacking-k.unheardCopies(s), min(lacking, damaged)); lacking > 0 {
			return shortfall{lacking, settled}
		}
	}
	// Maintenance copies only what could not be read without the node.
	const remaining = readable | serving
	if s.canRead(readable) && !s.canRead(remaining) {
		return shortfall{s.stored.Needed - s.count(s.stored, remaining), remaining}
	}
	return shortfall{}
}

// unheardCopies is how many copies of a block may be on nodes that have not
// reported since the namenode started. Allowing for them is what keeps a restart
// of the whole cluster from causing a storm. It is not done for a block whose
// shortage is recent: one that was written, or given a new target, since.
func (k *Keeper) unheardCopies(s *survey) int {
	if k.recent[s.block.ID] {
		return 0
	}
	return k.awaited
}

func (k *Keeper) noteRecent(block uint64) {
	if k.awaited > 0 && k.mayAct() && len(k.recent) < maxRecent {
		k.recent[block] = true
	}
}

// replenish replaces the copies that a block has lost.
func (k *Keeper) replenish(s *survey) result {
	return k.addCopies(s, s.stored, k.shortfall(s), s.risk())
}

// addCopies orders the copies that a block lacks in some form.
func (k *Keeper) addCopies(s *survey, f form, lacking shortfall, l level) result {
	if lacking.copies <= 0 {
		return impossible
	}
	set := k.racksOf(s, f, lacking.beside)
	k.excludeOccupied(s, f)
	_, present := s.tally(f, lacking.beside)
	shard, _, _ := f.shards()
	outcome := impossible
	for range min(lacking.copies, maxSteps) {
		for f.coding != nil && present&(1<<shard) != 0 {
			shard++
		}
		present |= 1 << shard
		target, ok := k.pickTarget(set, f, l, nil)
		if !ok {
			break
		}
		if next := k.fetch(s, f, shard, target, nil, l); next != started {
			return max(outcome, next)
		}
		outcome = started
		set.Add(target.rack)
		k.exclude(target)
	}
	return outcome
}

// excludeOccupied begins a choice among the nodes that could take a copy. A node
// with a short or corrupt one can: the new copy takes its place.
func (k *Keeper) excludeOccupied(s *survey, f form) {
	k.excludeHolders(s, func(h *holding) bool { return h.is(f, intact) || !h.has(staying) })
}

// pickTarget chooses a node for a copy, among those that suits accepts, if it is
// given. The node may be too busy: waiting for it beats breaking the rack rule.
func (k *Keeper) pickTarget(set *placement.Set, f form, l level, suits func(*node) bool) (*node, bool) {
	window, bytes := k.windowFor(l), int64(f.length)
	return placement.Pick(set, k.serving, k.random.IntN(len(k.serving)+1), func(n *node) placement.Rating {
		k.rated++
		room := n.free - n.arriving
		if l > toMove {
			room = n.writable()
		}
		// A slow disk is better than none only for a block that one more loss would destroy.
		prompt := n.roomPace == rpc.Disk_PROMPT
		usable := prompt || n.roomPace == rpc.Disk_SLOW && l == toRescue
		if k.isExcluded(n) || !k.trusted(n) || !usable || room < bytes || suits != nil && !suits(n) {
			return placement.Rating{}
		}
		reluctance := rank(!prompt, k.now.Before(n.shunUntil), n.inbound >= window, room-n.promised < bytes)
		return placement.Rating{Fit: true, Reluctance: reluctance, Load: int(n.inbound)}
	})
}

// rank orders things by a list of drawbacks, the worst first. It is zero for none.
func rank(drawbacks ...bool) (total int) {
	for _, drawback := range drawbacks {
		if total *= 2; drawback {
			total++
		}
	}
	return total
}

// fetch orders a node to store a shard or, for 0, the whole block. If this moves
// a copy, from is the node that is expected to lose it.
func (k *Keeper) fetch(s *survey, f form, shard uint8, target, from *node, l level) result {
	window := k.windowFor(l)
	sources, read := k.sourcesFor(s, shard, target, window)
	if read == 0 {
		return impossible
	}
	if target.inbound >= window || slices.ContainsFunc(sources[:read], func(h *holding) bool { return h.node.outbound >= window }) {
		return delayed
	}
	if k.needsSeal(s) {
		return proposed
	}
	t := k.assign(target, s, &rpc.Task{
		Sources:   sourceMessages(sources),
		Coding:    s.block.Coding,
		ShardCrcs: s.block.ShardCRCs,
		Work:      &rpc.Task_Fetch{Fetch: uint32(shard)},
	})
	t.bytes = int64(f.length)
	t.charge(&target.arriving, t.bytes)
	t.charge(&target.inbound, k.costOf(uint64(read)*uint64(sources[0].Length)))
	for _, source := range sources[:read] {
		t.charge(&source.node.outbound, k.costOf(uint64(source.Length)))
	}
	if from != nil {
		t.charge(&from.leaving, t.bytes)
	}
	return started
}

// sourcesFor lists the copies that a shard, or the whole block, can be made from,
// best first. It also says how many of them are likely to be read: one for a plain
// copy, several to decode, and none if there are too few.
func (k *Keeper) sourcesFor(s *survey, shard uint8, target *node, window int64) (sources []*holding, read int) {
	wholes, usable := 0, readable
	if s.canPiece() {
		usable = piece
	}
	for i := range s.holdings {
		h := &s.holdings[i]
		if h.is(s.stored, usable) || shard == 0 && h.is(s.whole, readable) {
			sources = append(sources, h)
		}
	}
	drawbacks := func(h *holding) int {
		return rank(h.Shard != shard, !h.has(reported), h.node.worstPace != rpc.Disk_PROMPT, h.node.outbound >= window)
	}
	slices.SortFunc(sources, func(a, b *holding) int {
		return cmp.Or(
			drawbacks(a)-drawbacks(b),
			cmp.Compare(a.node.outbound, b.node.outbound),
			placement.Distance(a.node.info.Place, target.info.Place)-placement.Distance(b.node.info.Place, target.info.Place),
		)
	})
	sources = slices.DeleteFunc(sources, func(h *holding) bool {
		if h.Shard == 0 {
			wholes++
		}
		return h.Shard == 0 && wholes > maxWholeSources
	})
	switch {
	case len(sources) > 0 && sources[0].Shard == shard:
		return sources, 1
	case s.count(s.stored, readable) >= s.stored.Needed:
		return sources, s.stored.Needed
	}
	return nil, 0
}

func sourceMessages(holdings []*holding) []*rpc.Source {
	sources := make([]*rpc.Source, len(holdings))
	for i, h := range holdings {
		sources[i] = &rpc.Source{Node: h.node.info, Shard: uint32(h.Shard)}
	}
	return sources
}

// isSteady says that a block has exactly its copies, and that all are proven.
func (s *survey) isSteady() bool {
	copies, _ := s.tally(s.target, settled)
	return copies == s.target.Copies && s.count(s.target, proven) == copies
}

// rearrange mends a misplaced block.
func (k *Keeper) rearrange(s *survey) result {
	if !s.isSteady() || !k.isMisplaced(s) {
		return impossible
	}
	mover := k.leastWanted(s, k.racksOf(s, s.target, proven), func(*holding) bool { return true })
	return k.move(s, mover, toMove, nil, func(before, after int) bool { return after < before || s.sharesNode(s.target, mover) })
}

// move begins to move one copy of a steady block, if the flaws of its placement
// before and after are acceptable. It only makes the new copy: trim drops the old
// one later, on proof, and picks it for the reasons that the caller did.
func (k *Keeper) move(s *survey, mover *holding, l level, suits func(*node) bool, accept func(before, after int) bool) result {
	set := k.racksOf(s, s.target, proven)
	before := set.Flaw()
	set.Remove(mover.node.rack)
	k.excludeOccupied(s, s.target)
	target, ok := k.pickTarget(set, s.target, l, suits)
	if !ok {
		return impossible
	}
	if set.Add(target.rack); !accept(before, set.Flaw()) {
		return impossible
	}
	return k.fetch(s, s.target, mover.Shard, target, mover.node, l)
}
