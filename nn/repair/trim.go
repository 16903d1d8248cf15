package repair

import (
	"cmp"
	"slices"

	"dfs/nn/placement"
)

// trim deletes good copies that a block has too many of. Those that are not
// proven neither count nor go.
func (k *Keeper) trim(s *survey) result {
	if !s.hasSurplus(proven) {
		return impossible
	}
	set := k.racksOf(s, s.target, proven)
	first, last, each := s.target.shards()
	outcome := impossible
	for shard := first; shard <= last; shard++ {
		for range min(s.countShard(s.target, shard, proven)-each, maxSteps) {
			victim := k.leastWanted(s, set, func(h *holding) bool { return h.Shard == shard })
			if next := k.deleteWhere(s, func(h *holding) bool { return h == victim }); next != started {
				return max(outcome, next)
			}
			outcome = started
			set.Remove(victim.node.rack)
		}
	}
	return outcome
}

// leastWanted returns the eligible, proven copy that a block is best without: one
// that shares a node, then one that the rack rule can spare, then one on a node that
// needs room for a drain, then the one on the fullest node. The set has the racks of all the proven copies.
func (k *Keeper) leastWanted(s *survey, set *placement.Set, eligible func(*holding) bool) (worst *holding) {
	for i := range s.holdings {
		h := &s.holdings[i]
		if !h.is(s.target, proven) || !eligible(h) {
			continue
		}
		if worst == nil || cmp.Or(
			rank(s.sharesNode(s.target, h))-rank(s.sharesNode(s.target, worst)),
			set.FlawWithout(worst.node.rack)-set.FlawWithout(h.node.rack),
			cmp.Compare(h.node.overflow, worst.node.overflow),
			cmp.Compare(h.node.fill(0), worst.node.fill(0)),
		) > 0 {
			worst = h
		}
	}
	return worst
}

// isLeftover says that a copy is of no use: it is short or corrupt, or of a form
// that the block has left or failed to reach.
func (k *Keeper) isLeftover(s *survey, h *holding) bool {
	if !h.has(staying|reported|reachable) || h.is(s.stored, intact) {
		return false
	}
	if s.stored.coding != nil {
		decoding := !sameCoding(s.stored.coding, k.wantedForm(s).coding)
		return !decoding || !h.is(s.whole, intact)
	}
	_, encoded := k.encoded[s.block.ID]
	return !encoded || h.Shard == 0
}

func (k *Keeper) hasLeftovers(s *survey) bool {
	return slices.ContainsFunc(s.holdings, func(h holding) bool {
		return !h.is(s.stored, intact) && k.isLeftover(s, &h)
	})
}

// clearLeftovers deletes the useless copies that have been replaced.
func (k *Keeper) clearLeftovers(s *survey) result {
	copies := s.count(s.stored, proven)
	atTarget := copies >= s.stored.Copies && !s.crowded(s.stored, proven)
	return k.deleteWhere(s, func(h *holding) bool {
		switch {
		case !k.isLeftover(s, h):
			return false
		case s.stored.coding == nil && h.Shard != 0:
			return copies >= k.attainable(s)
		case s.stored.coding != nil && s.stored.matches(h):
			return s.countShard(s.stored, h.Shard, proven) > 0
		}
		return atTarget
	})
}
