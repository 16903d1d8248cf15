package repair

import (
	"cmp"
	"slices"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/nn/placement"
)

// diagnose returns a live block's marks, and the most urgent work that it needs.
func (s *survey) diagnose() (marks, priority) {
	if s.block.Length == 0 {
		if slices.ContainsFunc(s.copies, func(c blockCopy) bool { return !c.has(serving) }) {
			return marks(irregular), unqueued
		}
		return marks(fine), unqueued
	}
	var flags marks
	if s.isMisplaced() {
		flags |= misplaced
	}
	if s.needsConversion() {
		flags |= converting
	}
	if !s.canRead(readable) {
		if s.canSalvage() && s.shortfall().copies > 0 {
			return flags | marks(missing), toRescue
		}
		if s.canRead(0) || slices.ContainsFunc(s.copies, func(c blockCopy) bool { return !c.has(intact) }) {
			return flags | marks(missing), unqueued
		}
		return flags | marks(unreported), unqueued
	}

	need, condition := s.need(flags), fine
	switch {
	case s.count(s.stored, readable) < s.stored.Copies:
		condition = underReplicated
	case s.hasSurplus(intact | reachable | serving): // a copy counts until it is reported gone
		condition = overReplicated
	case need != unqueued || len(s.copies) != s.stored.Copies || s.count(s.stored, safe) != s.stored.Copies || s.target != s.stored:
		condition = irregular
	}
	return flags | marks(condition), need
}

// need returns the most urgent work that a readable block with these flags needs.
func (s *survey) need(flags marks) priority {
	switch {
	case s.shortfall().copies > 0:
		return s.risk()
	case s.hasSurplus(safe) || s.hasLeftovers():
		return toDelete
	case flags&misplaced != 0:
		return toMove
	case flags&converting != 0:
		return toConvert
	case s.target.Copies > s.stored.Copies && s.count(s.target, settled) < s.target.Copies:
		return toSpread
	}
	return unqueued
}

// risk is how urgently a block that lacks copies needs them.
func (s *survey) risk() priority {
	switch live := s.count(s.stored, readable); {
	case live >= s.stored.Copies:
		return toMove
	case live <= s.stored.Needed:
		return toRescue
	}
	return toCopy
}

// shortfall is how many more copies a block needs, beside those that have some traits.
type shortfall struct {
	copies int
	beside traits
}

func (s *survey) shortfall() shortfall {
	if lacking := s.stored.Copies - s.count(s.stored, settled); lacking > 0 {
		// A corrupt copy is replaced even if some nodes have not yet reported.
		corrupt := 0
		for i := range s.copies {
			if c := &s.copies[i]; c.has(reachable|serving) && !c.has(intact) {
				corrupt++
			}
		}
		if wanted := max(lacking-s.unheard, min(lacking, corrupt)); wanted > 0 {
			return shortfall{wanted, settled}
		}
	}
	// For maintenance, a block is copied only if it could not be read without the node.
	const remaining = readable | serving
	if s.canRead(readable) && !s.canRead(remaining) {
		return shortfall{s.stored.Needed - s.count(s.stored, remaining), remaining}
	}
	return shortfall{}
}

// hasSurplus says that some shard, or the whole block, has more copies than it should.
func (s *survey) hasSurplus(wanted traits) bool {
	copies, _ := s.tally(s.target, wanted)
	return copies > min(s.count(s.target, wanted), s.target.Copies)
}

// isMisplaced says that a block has the right number of copies, but that they break the
// rack rule or that two shards share a node.
func (s *survey) isMisplaced() bool {
	set := s.racks(s.target, settled)
	return set.Len() == s.target.Copies && (set.Misplaced() || s.anySharesNode(s.target, settled))
}

// isSteady says that a block has exactly its copies, and that all are proven.
func (s *survey) isSteady() bool {
	copies, _ := s.tally(s.target, settled)
	return copies == s.target.Copies && s.count(s.target, proven) == copies
}

// wantedForm returns the form that a block should be converted to, or stay in.
func (s *survey) wantedForm() form {
	wanted := s.block.WantCoding
	if !wanted.IsWorthIt(s.block.Length) {
		return s.whole
	}
	if s.stored.coding != nil && s.count(s.stored, settled) < s.stored.Needed && s.count(s.whole, readable) > 0 {
		return s.whole // too many shards were lost before the last replica was deleted: start again
	}
	return coded(&s.block, wanted)
}

func (s *survey) needsConversion() bool { return !sameCoding(s.stored.coding, s.wantedForm().coding) }

// attainableReplicas returns how many replicas a block must have before its shards are
// deleted: all of them, unless the cluster has too few nodes in service.
func (s *survey) attainableReplicas() int { return max(min(s.whole.Copies, s.topology.Nodes()), 1) }

// isLeftover says that a copy is of no use. It is short or corrupt, or it is of a form
// that the block has left or has failed to reach.
func (s *survey) isLeftover(c *blockCopy) bool {
	if !c.has(staying|reported|reachable) || c.is(s.stored, intact) {
		return false
	}
	if s.stored.coding != nil {
		return !s.needsConversion() || !c.is(s.whole, intact)
	}
	return s.encoded == nil || c.Shard == 0
}

func (s *survey) hasLeftovers() bool {
	return slices.ContainsFunc(s.copies, func(c blockCopy) bool { return !c.is(s.stored, intact) && s.isLeftover(&c) })
}

// leastWanted returns the eligible, proven copy that the block can best do without. The
// set has the racks of all the proven copies. In order, it prefers a copy that shares a
// node, one that the rack rule can spare, one on a node that needs space to drain a disk,
// and the one on the fullest node.
func (s *survey) leastWanted(set *placement.Set, eligible func(*blockCopy) bool) (worst *blockCopy) {
	for i := range s.copies {
		c := &s.copies[i]
		if !c.is(s.target, proven) || !eligible(c) {
			continue
		}
		if worst == nil || cmp.Or(
			rank(s.sharesNode(s.target, c))-rank(s.sharesNode(s.target, worst)),
			set.FlawWithout(worst.node.rack)-set.FlawWithout(c.node.rack),
			cmp.Compare(c.node.disks.overflow, worst.node.disks.overflow),
			cmp.Compare(c.node.fill(0), worst.node.fill(0)),
		) > 0 {
			worst = c
		}
	}
	return worst
}

// flagNeeded flags the copies that keep a node from finishing its decommissioning, or
// from entering maintenance.
func (s *survey) flagNeeded() {
	for i := range s.entry.Replicas {
		s.entry.Replicas[i].Flags &^= blockmap.Needed
	}
	for i := range s.copies {
		if c := &s.copies[i]; !c.has(serving) && s.liveness == namespace.Live && s.dependsOn(c) {
			c.Flags |= blockmap.Needed
			c.node.duty.widestBlock = max(c.node.duty.widestBlock, s.stored.Copies)
		}
	}
}

// dependsOn says that the block needs a copy whose node is out of service. It asks for
// the same proof as a deletion does, because the admin may wipe that node.
func (s *survey) dependsOn(c *blockCopy) bool {
	leaving := !c.has(expected)
	if leaving && s.block.State == namespace.Open {
		return true
	}
	if s.block.Length == 0 || !c.is(s.stored, good) && !c.is(s.whole, good) {
		return false
	}
	if leaving && s.stored.matches(c) {
		return !s.isReplaced(c, proven)
	}
	return !s.canRead(proven)
}

// rank turns a list of drawbacks, the worst first, into a number to sort by. It is zero for none.
func rank(drawbacks ...bool) (total int) {
	for _, drawback := range drawbacks {
		total *= 2
		if drawback {
			total++
		}
	}
	return total
}
