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

// shards returns the first and last shard numbers, and how many copies each has.
func (f form) shards() (first, last uint8, each int) {
	if f.coding == nil {
		return 0, 0, f.Copies
	}
	return 1, uint8(f.Copies), 1
}

// matches says that a copy is of this form, and has all its bytes. Only its
// length tells a shard from that of another policy with the same number; see
// leastShardLength. Shards of one policy are the same at every attempt.
func (f form) matches(h *holding) bool {
	if f.coding == nil {
		return h.Shard == 0 && uint64(h.Length) >= f.length
	}
	return h.Shard != 0 && int(h.Shard) <= f.Copies && uint64(h.Length) == f.length
}

// traits are what speaks for a copy.
type traits uint8

const (
	intact     traits = 1 << iota // not known to be corrupt
	staying                       // not being deleted
	reported                      // by its node, not just named by a commit
	reachable                     // its node is live
	serving                       // its node is neither in maintenance nor leaving
	expected                      // see node.expected
	obedient                      // see Keeper.trusted
	responsive                    // its node has no hung disk

	good     = intact | staying
	readable = good | reachable
	piece    = staying | reachable // has chunks that can be read, even if it is corrupt
	settled  = good | expected
	safe     = readable | reported | serving
	// proven is what a copy must be for another to be deleted.
	proven = safe | obedient | responsive
)

// holding is a copy of a block: a replica or a shard.
type holding struct {
	*blockmap.Replica // in the survey's entry
	node              *node
	traits            traits
}

func (h *holding) has(wanted traits) bool { return h.traits&wanted == wanted }

// is says that the copy is of a form, and has the traits.
func (h *holding) is(f form, wanted traits) bool { return h.has(wanted) && f.matches(h) }

// survey is all that is known of one block.
type survey struct {
	block namespace.Block
	fate  namespace.Liveness
	entry blockmap.Entry

	// The rest is set by inspect.
	holdings []holding
	stored   form // as the log has it
	target   form // the same, with a hot block's extra replicas
	whole    form // as replicas
}

func blockName(id uint64) string { return fmt.Sprintf("%016x", id) }

func (k *Keeper) lookUp(id uint64) (namespace.Block, namespace.Liveness) {
	block, fate := k.source.Block(id)
	block.ID = id
	return block, fate
}

// load begins a survey with the block map's entry.
func (k *Keeper) load(block namespace.Block, fate namespace.Liveness) *survey {
	s := &k.current
	s.block, s.fate = block, fate
	k.replicas.Load(block.ID, &s.entry)
	return s
}

// survey looks at a block as the log and the block map have it now.
func (k *Keeper) survey(id uint64) *survey {
	s := k.load(k.lookUp(id))
	k.inspect(s)
	return s
}

// inspect works out what the entry's replicas are worth.
func (k *Keeper) inspect(s *survey) {
	s.whole = replicated(&s.block, max(s.block.Replication, 1))
	s.stored, s.target = s.whole, s.whole
	if s.block.Coding != nil {
		s.stored = coded(&s.block, s.block.Coding)
		s.target = s.stored
	} else {
		s.target.Copies = max(s.target.Copies, k.hot[s.block.ID].replicas)
	}

	s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(r blockmap.Replica) bool { return k.owners[r.Holder] == nil })
	s.holdings = s.holdings[:0]
	for i := range s.entry.Replicas {
		replica := &s.entry.Replicas[i]
		n := k.owners[replica.Holder]
		s.holdings = append(s.holdings, holding{replica, n, k.traitsOf(s.block.ID, replica, n)})
	}
	if _, claimed := k.claims[s.block.ID]; claimed {
		k.preferClaims(s)
	}
}

// preferClaims leaves out the reported replicas that a claim has overtaken.
func (k *Keeper) preferClaims(s *survey) {
	k.excludeHolders(s, func(h *holding) bool { return !h.has(reported) })
	s.holdings = slices.DeleteFunc(s.holdings, func(h holding) bool {
		return h.Shard == 0 && h.has(reported) && k.isExcluded(h.node)
	})
}

func (k *Keeper) traitsOf(block uint64, replica *blockmap.Replica, n *node) traits {
	when := func(condition bool, trait traits) traits {
		if condition {
			return trait
		}
		return 0
	}
	return when(replica.Flags&blockmap.Corrupt == 0, intact) |
		when(n.link == nil || !n.link.isDeleting(replicaKey{block, replica.Shard}), staying) |
		when(replica.Flags&blockmap.Claimed == 0, reported) |
		when(n.liveness == live, reachable) |
		when(n.serves(), serving) |
		when(n.expected(), expected) |
		when(k.trusted(n), obedient) |
		when(n.worstPace != rpc.Disk_HUNG, responsive)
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
	for i := range s.holdings {
		if h := &s.holdings[i]; h.is(f, wanted) {
			copies++
			shards |= 1 << h.Shard
		}
	}
	return copies, shards
}

// countShard returns how many copies of one shard have the traits.
func (s *survey) countShard(f form, shard uint8, wanted traits) (copies int) {
	for i := range s.holdings {
		if h := &s.holdings[i]; h.Shard == shard && h.is(f, wanted) {
			copies++
		}
	}
	return copies
}

// canRead says that the copies with these traits are enough to read the block.
func (s *survey) canRead(wanted traits) bool {
	return s.count(s.stored, wanted) >= s.stored.Needed || s.stored.coding != nil && s.count(s.whole, wanted) > 0
}

// canPiece says that a whole replica might be pieced together from corrupt ones,
// as they are seldom damaged in the same place.
func (s *survey) canPiece() bool {
	return s.stored.coding == nil && s.count(s.stored, readable) == 0 && s.count(s.stored, piece) > 1
}

// sharesNode says that a shard's node has another shard of the same form.
func (s *survey) sharesNode(f form, h *holding) bool {
	return f.coding != nil && slices.ContainsFunc(s.holdings, func(other holding) bool {
		return other.node == h.node && other.Shard != h.Shard && other.is(f, good)
	})
}

// crowded says that one node has two of the shards that have the traits.
func (s *survey) crowded(f form, wanted traits) bool {
	return f.coding != nil && slices.ContainsFunc(s.holdings, func(h holding) bool { return h.is(f, wanted) && s.sharesNode(f, &h) })
}

// racksOf fills the Keeper's scratch set with the copies that have the traits.
func (k *Keeper) racksOf(s *survey, f form, wanted traits) *placement.Set {
	k.set.Reset(k.topology, f.Shape)
	for i := range s.holdings {
		if h := &s.holdings[i]; h.is(f, wanted) {
			k.set.Add(h.node.rack)
		}
	}
	return &k.set
}

// excludeHolders begins a choice of nodes, by excluding some of a block's holders.
func (k *Keeper) excludeHolders(s *survey, excluded func(*holding) bool) {
	k.exclusion++
	for i := range s.holdings {
		if h := &s.holdings[i]; excluded(h) {
			k.exclude(h.node)
		}
	}
}

func (k *Keeper) exclude(n *node)         { n.excluded = k.exclusion }
func (k *Keeper) isExcluded(n *node) bool { return n.excluded == k.exclusion }
