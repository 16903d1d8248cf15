package placement

import "slices"

// Set is the racks of one block's copies. Reset prepares it, and reuses its memory.
type Set struct {
	// FirstIsLocal says that the first copy is on the writer's own node. The third
	// copy should then go to the rack of the second, and not to that of the first.
	FirstIsLocal bool

	topology *Topology
	shape    Shape
	limit    int // the most copies that one rack may have

	members []Rack // in the order added
	counts  []int  // by Rack
	racks   int    // how many have a copy
	excess  int    // copies beyond a rack's limit
}

// Reset empties the set, for a block of that shape in that cluster.
func (s *Set) Reset(topology *Topology, shape Shape) {
	for _, rack := range s.members {
		s.counts[rack] = 0
	}
	*s = Set{topology: topology, shape: shape, limit: topology.rackLimit(shape), members: s.members[:0], counts: s.counts}
}

// Add puts a copy on a rack.
func (s *Set) Add(rack Rack) {
	s.members = append(s.members, rack)
	s.counts = extendTo(s.counts, int(rack))
	s.racks, s.excess = s.after(rack, +1)
	s.counts[rack]++
}

// Remove takes away a copy that was added.
func (s *Set) Remove(rack Rack) {
	index := slices.Index(s.members, rack)
	s.members = slices.Delete(s.members, index, index+1)
	s.racks, s.excess = s.after(rack, -1)
	s.counts[rack]--
}

// Len returns the number of copies.
func (s *Set) Len() int { return len(s.members) }

// Misplaced says that some rack has more of the copies than it should.
func (s *Set) Misplaced() bool { return s.excess > 0 }

// SurvivesRackLoss says that the block can be read without any one rack.
func (s *Set) SurvivesRackLoss() bool {
	return !slices.ContainsFunc(s.members, func(rack Rack) bool { return s.Len()-s.counts[rack] < s.shape.Needed })
}

// Flaw is how far the set is from the rule: zero at best.
func (s *Set) Flaw() int { return s.flaw(s.racks, s.excess) }

// FlawWithout is what Flaw would be after Remove.
func (s *Set) FlawWithout(rack Rack) int { return s.flaw(s.after(rack, -1)) }

// flaw counts a copy beyond a rack's limit twice, because it endangers the block. Three
// replicas on three racks count once, because that only costs bandwidth.
func (s *Set) flaw(racks, excess int) int {
	if s.shape == (Shape{Copies: 3, Needed: 1}) {
		return 2*excess + max(racks-2, 0)
	}
	return 2 * excess
}

// after returns what racks and excess would be with one copy more, or less.
func (s *Set) after(rack Rack, change int) (racks, excess int) {
	before := countOf(s.counts, rack)
	after := before + change
	return s.racks + min(after, 1) - min(before, 1), s.excess + max(after-s.limit, 0) - max(before-s.limit, 0)
}

// cost is how poor a choice a rack is for the next copy: zero at best.
func (s *Set) cost(rack Rack) int {
	count := countOf(s.counts, rack)
	if s.shape.Needed > 1 || s.shape.Copies < 3 {
		return count
	}
	switch {
	case s.Len() == 1 && count > 0:
		return 2
	case s.Len() == 1:
		// One of the first two racks must have room for the third replica.
		if countOf(s.topology.sizes, rack) < 2 && countOf(s.topology.sizes, s.members[0]) < 2 {
			return 1
		}
	case s.Len() == 2 && s.racks == 2:
		if count == 0 {
			return 2
		}
		if s.FirstIsLocal && rack == s.members[0] {
			return 1
		}
	default:
		return count
	}
	return 0
}

// leastCost is the cost of the best rack that has a node to spare.
func (s *Set) leastCost() int {
	least := s.Len() + 2
	for rack := Rack(0); int(rack) < len(s.topology.sizes) && least > 0; rack++ {
		if s.topology.sizes[rack] > countOf(s.counts, rack) {
			least = min(least, s.cost(rack))
		}
	}
	return least
}
