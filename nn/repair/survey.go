package repair

import (
	"fmt"
	"math/bits"
	"slices"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/nn/placement"
	"dfs/rpc"
)

// form is a way to store one block: as whole replicas, or as shards.
type form struct {
	coding *rpc.Coding // nil for replicas
	length uint64      // of each copy
	placement.Shape
}

func replicated(block *namespace.Block, replicas int) form {
	return form{length: block.Length, Shape: placement.Shape{Copies: replicas, Needed: 1}}
}

func coded(block *namespace.Block, coding *rpc.Coding) form {
	shape := placement.Shape{Copies: coding.Shards(), Needed: int(coding.Data)}
	return form{coding: coding, length: coding.ShardLength(block.Length), Shape: shape}
}

func sameCoding(a, b *rpc.Coding) bool {
	return a.GetData() == b.GetData() && a.GetParity() == b.GetParity()
}

// shards returns the first and last shard numbers, and how many copies each should have.
func (f form) shards() (first, last uint8, each int) {
	if f.coding == nil {
		return 0, 0, f.Copies
	}
	return 1, uint8(f.Copies), 1
}

// matches says that a copy is of this form, and has all its bytes. Shards of different
// policies are told apart only by their length: see rpc.LeastShardLength. Encoding a block
// twice with one policy gives the same shards.
func (f form) matches(c *blockCopy) bool {
	if f.coding == nil {
		return c.Shard == 0 && uint64(c.Length) >= f.length
	}
	return c.Shard != 0 && int(c.Shard) <= f.Copies && uint64(c.Length) == f.length
}

// traits are the reasons to rely on a copy.
type traits uint8

const (
	intact     traits = 1 << iota // not known to be corrupt
	staying                       // not being deleted
	reported                      // by its node, not just named by a commit
	reachable                     // its node is live
	serving                       // its node is neither in maintenance nor being decommissioned
	expected                      // see node.expected
	obedient                      // see node.obeys
	responsive                    // its node has no hung disk

	good        = intact | staying
	readable    = good | reachable
	salvageable = staying | reachable // has chunks that can be read, even if it is corrupt
	settled     = good | expected     // need not be replaced
	safe        = readable | reported | serving
	// proven is what a copy must be for another to be deleted.
	proven = safe | obedient | responsive
)

func traitsOf(block uint64, replica *blockmap.Replica, n *node, leader *rpc.Position) traits {
	when := func(condition bool, trait traits) traits {
		if condition {
			return trait
		}
		return 0
	}
	return when(replica.Flags&blockmap.Corrupt == 0, intact) |
		when(n.stream == nil || !n.stream.isDeleting(replicaKey{block, replica.Shard}), staying) |
		when(replica.Flags&blockmap.Unconfirmed == 0, reported) |
		when(n.liveness == live, reachable) |
		when(n.serves(), serving) |
		when(n.expected(), expected) |
		when(n.obeys(leader), obedient) |
		when(!n.disks.hung(), responsive)
}

// blockCopy is one copy of a block on one node: a whole replica or a shard.
type blockCopy struct {
	*blockmap.Replica // in the survey's entry
	node              *node
	traits            traits
}

func (c *blockCopy) has(wanted traits) bool { return c.traits&wanted == wanted }

// is says that the copy is of a form, and has the traits.
func (c *blockCopy) is(f form, wanted traits) bool { return c.has(wanted) && f.matches(c) }

func anyCopy(*blockCopy) bool { return true }

// survey is all that is known of one block. Its methods judge the block, and look at
// nothing but the survey and its nodes. Those that count copies are here, and those that
// say what the block needs are in diagnose.go.
type survey struct {
	// These are set by surveyor.load.
	block    namespace.Block
	liveness namespace.Liveness // of the block: live, freed or unknown
	entry    blockmap.Entry

	// These are set by surveyor.inspect.
	copies   []blockCopy
	stored   form // as the namespace has it
	target   form // the stored form, with a hot block's extra replicas
	whole    form // as replicas, even if it is stored as shards
	topology *placement.Topology
	unheard  int            // see recentChanges.unheardCopies
	hot      bool           // see hotBlocks
	encoded  *rpc.CodeBlock // see encodings.finished

	rackSet placement.Set // scratch space for racks
}

func blockName(id uint64) string { return fmt.Sprintf("%016x", id) }

func (s *survey) setForms(hotReplicas int) {
	s.whole = replicated(&s.block, max(s.block.Replication, 1))
	s.stored, s.target = s.whole, s.whole
	if s.block.Coding != nil {
		s.stored = coded(&s.block, s.block.Coding)
		s.target = s.stored
	} else {
		s.target.Copies = max(s.target.Copies, hotReplicas)
	}
}

// count returns how many replicas, or distinct shards, have the traits.
func (s *survey) count(f form, wanted traits) int {
	copies, shards := s.tally(f, wanted)
	if f.coding != nil {
		return bits.OnesCount32(shards)
	}
	return copies
}

// tally counts every copy that has the traits, and sets a bit for each shard.
func (s *survey) tally(f form, wanted traits) (copies int, shards uint32) {
	for i := range s.copies {
		if c := &s.copies[i]; c.is(f, wanted) {
			copies++
			shards |= 1 << c.Shard
		}
	}
	return copies, shards
}

// countShard returns how many copies of one shard have the traits.
func (s *survey) countShard(f form, shard uint8, wanted traits) (copies int) {
	for i := range s.copies {
		if c := &s.copies[i]; c.Shard == shard && c.is(f, wanted) {
			copies++
		}
	}
	return copies
}

// isReplaced says that a copy of the stored form is not needed, because enough copies of
// its shard have the traits.
func (s *survey) isReplaced(c *blockCopy, wanted traits) bool {
	_, _, each := s.stored.shards()
	return s.countShard(s.stored, c.Shard, wanted) >= each
}

// canRead says that the copies with these traits are enough to read the block.
func (s *survey) canRead(wanted traits) bool {
	return s.count(s.stored, wanted) >= s.stored.Needed || s.stored.coding != nil && s.count(s.whole, wanted) > 0
}

// canSalvage says that no replica is readable, but that one might be put together from
// several corrupt ones. They are seldom damaged in the same place.
func (s *survey) canSalvage() bool {
	return s.stored.coding == nil && s.count(s.stored, readable) == 0 && s.count(s.stored, salvageable) > 1
}

// sharesNode says that a shard's node has another shard of the same form.
func (s *survey) sharesNode(f form, c *blockCopy) bool {
	return f.coding != nil && slices.ContainsFunc(s.copies, func(other blockCopy) bool {
		return other.node == c.node && other.Shard != c.Shard && other.is(f, good)
	})
}

// anySharesNode says that sharesNode is true of some shard that has the traits.
func (s *survey) anySharesNode(f form, wanted traits) bool {
	return f.coding != nil && slices.ContainsFunc(s.copies, func(c blockCopy) bool { return c.is(f, wanted) && s.sharesNode(f, &c) })
}

// racks returns the racks of the copies that have the traits. The caller may change the
// set, which is valid until the next call of racks or noRacks.
func (s *survey) racks(f form, wanted traits) *placement.Set {
	set := s.noRacks(f)
	for i := range s.copies {
		if c := &s.copies[i]; c.is(f, wanted) {
			set.Add(c.node.rack)
		}
	}
	return set
}

// noRacks is racks for a form that has no copies yet.
func (s *survey) noRacks(f form) *placement.Set {
	s.rackSet.Reset(s.topology, f.Shape)
	return &s.rackSet
}
