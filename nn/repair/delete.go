package repair

// deleter gives every order to delete. It deletes a copy of a live block only if the
// block is sealed, and has enough proven copies without that one.
type deleter struct {
	proposal *proposal
}

// deleteSurplus deletes good copies that a block has too many of. A copy that is not
// proven is neither counted nor deleted.
func (d *deleter) deleteSurplus(s *survey) result {
	if !s.hasSurplus(proven) {
		return impossible
	}
	set := s.racks(s.target, proven)
	first, last, each := s.target.shards()
	outcome := impossible
	for shard := first; shard <= last; shard++ {
		for range min(s.countShard(s.target, shard, proven)-each, maxSteps) {
			victim := s.leastWanted(set, func(c *blockCopy) bool { return c.Shard == shard })
			if next := d.deleteWhere(s, func(c *blockCopy) bool { return c == victim }); next != started {
				return max(outcome, next)
			}
			outcome = started
			set.Remove(victim.node.rack)
		}
	}
	return outcome
}

// deleteLeftovers deletes the useless copies that have been replaced.
func (d *deleter) deleteLeftovers(s *survey) result {
	copies := s.count(s.stored, proven)
	atTarget := copies >= s.stored.Copies && !s.anySharesNode(s.stored, proven)
	return d.deleteWhere(s, func(c *blockCopy) bool {
		switch {
		case !s.isLeftover(c):
			return false
		case s.stored.coding == nil && c.Shard != 0:
			return copies >= s.attainableReplicas()
		case s.stored.coding != nil && s.stored.matches(c):
			return s.isReplaced(c, proven)
		}
		return atTarget
	})
}

// deleteWhere orders the chosen copies of a block deleted, on the nodes that obey this
// leader. The caller must have the proof that they are not needed.
func (d *deleter) deleteWhere(s *survey, chosen func(*blockCopy) bool) result {
	outcome := impossible
	for i := range s.copies {
		c := &s.copies[i]
		if !c.has(staying|reported|obedient) || !chosen(c) {
			continue
		}
		stream := c.node.stream
		if len(stream.orders.deleting) >= maxDeletions {
			outcome = delayed
			continue
		}
		if d.proposal.requireSeal(s) {
			return proposed
		}
		stream.orderDeletion(replicaKey{s.block.ID, c.Shard}, int64(c.Length))
		c.traits &^= staying
		if outcome == impossible {
			outcome = started
		}
	}
	return outcome
}
