package repair

import (
	"slices"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

// class is a block's condition, for counting.
type class uint8

const (
	unexamined class = iota // or freed
	unknown                 // no logged epoch made it
	unreported              // no datanode has ever named enough of it
	missing                 // unreadable
	underReplicated
	overReplicated
	untidy // at its target, but with more to it than that
	fine
)

// marks is the byte that the block map keeps for each block: its class, its place
// in the queue, and two flags.
type marks uint8

const (
	classMask  marks = 7
	levelShift       = 3
	levelMask  marks = 7 << levelShift
	misplaced  marks = 1 << 6
	converting marks = 1 << 7
)

func (m marks) class() class { return class(m & classMask) }
func (m marks) level() level { return level(m & levelMask >> levelShift) }

func (m marks) at(l level) marks { return m&^levelMask | marks(l)<<levelShift }

// isSettled says that the block needs nothing until one of its holders changes.
func (m marks) isSettled() bool { return m.at(unqueued) == marks(fine) }

func (k *Keeper) reexamine(id uint64) (work int) { return k.examine(k.load(k.lookUp(id))) }

// examine brings a loaded block's marks up to date, queues it if it needs work,
// and stores its entry.
func (k *Keeper) examine(s *survey) (work int) {
	work = 1 + len(s.entry.Replicas)
	k.expireClaims(s)
	k.expireHeat(s)
	k.expireEncoding(s)
	k.inspect(s)
	k.forgetUnreachable(s)

	var found marks
	need := unqueued
	switch {
	case s.fate == namespace.Live:
		found, need = k.diagnose(s)
	case len(s.holdings) == 0:
		s.entry.Marks = 0
	case s.fate == namespace.Freed:
		if slices.ContainsFunc(s.holdings, func(h holding) bool { return h.has(staying | reachable) }) {
			need = toDelete
		}
	default:
		found = marks(unknown)
	}
	k.markNeeded(s)
	if found.class() != underReplicated {
		delete(k.recent, s.block.ID)
	}
	if need == unqueued && k.working[s.block.ID] == 0 {
		delete(k.backoffs, s.block.ID)
	}
	s.entry.Marks = uint8(found.at(marks(s.entry.Marks).level()))
	if need != unqueued && k.position != nil && !k.mustWait(s) {
		k.enqueue(s, need)
	}
	k.replicas.Store(s.block.ID, s.entry)
	return work
}

// forgetUnreachable saves the memory of copies that no longer matter, on nodes
// that must name their replicas again before they are heard.
func (k *Keeper) forgetUnreachable(s *survey) {
	forgettable := func(n *node) bool {
		return n.link == nil && (s.fate == namespace.Freed || n.liveness == dead && !n.expected())
	}
	if !slices.ContainsFunc(s.holdings, func(h holding) bool { return forgettable(h.node) }) ||
		s.fate == namespace.Unknown || s.fate == namespace.Live && s.count(s.stored, safe) < s.stored.Copies {
		return
	}
	s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(r blockmap.Replica) bool { return forgettable(k.owners[r.Holder]) })
	k.inspect(s)
}

// diagnose returns a live block's marks, and the most urgent work that it needs.
func (k *Keeper) diagnose(s *survey) (marks, level) {
	if s.block.Length == 0 {
		if slices.ContainsFunc(s.holdings, func(h holding) bool { return !h.has(serving) }) {
			return marks(untidy), unqueued
		}
		return marks(fine), unqueued
	}
	var flags marks
	if k.isMisplaced(s) {
		flags |= misplaced
	}
	if !sameCoding(s.stored.coding, k.wantedForm(s).coding) {
		flags |= converting
	}
	if !s.canRead(readable) {
		if s.canPiece() && k.shortfall(s).copies > 0 {
			return flags | marks(missing), toRescue
		}
		if s.canRead(0) || slices.ContainsFunc(s.holdings, func(h holding) bool { return !h.has(intact) }) {
			return flags | marks(missing), unqueued
		}
		return flags | marks(unreported), unqueued
	}

	need, condition := k.need(s, flags), fine
	switch {
	case s.count(s.stored, readable) < s.stored.Copies:
		condition = underReplicated
	case s.hasSurplus(intact | reachable | serving): // until it is reported gone
		condition = overReplicated
	case need != unqueued || len(s.holdings) != s.stored.Copies || s.count(s.stored, safe) != s.stored.Copies || s.target != s.stored:
		condition = untidy
	}
	return flags | marks(condition), need
}

func (k *Keeper) need(s *survey, flags marks) level {
	switch {
	case k.shortfall(s).copies > 0:
		return s.risk()
	case s.hasSurplus(safe) || k.hasLeftovers(s):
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
func (s *survey) risk() level {
	switch live := s.count(s.stored, readable); {
	case live >= s.stored.Copies:
		return toMove
	case live <= s.stored.Needed:
		return toRescue
	}
	return toCopy
}

// hasSurplus says that some shard, or the whole block, has more copies than it should.
func (s *survey) hasSurplus(wanted traits) bool {
	copies, _ := s.tally(s.target, wanted)
	return copies > min(s.count(s.target, wanted), s.target.Copies)
}

// isMisplaced says that a block has just its copies, and that they break the rule.
func (k *Keeper) isMisplaced(s *survey) bool {
	set := k.racksOf(s, s.target, settled)
	return set.Len() == s.target.Copies && (set.Misplaced() || s.crowded(s.target, settled))
}

// markNeeded flags the copies that keep a node's duty from being done.
func (k *Keeper) markNeeded(s *survey) {
	for i := range s.entry.Replicas {
		s.entry.Replicas[i].Flags &^= blockmap.Needed
	}
	for i := range s.holdings {
		if h := &s.holdings[i]; !h.has(serving) && s.fate == namespace.Live && s.dependsOn(h) {
			h.Flags |= blockmap.Needed
		}
	}
}

// dependsOn asks for the same proof as a deletion: a node that is let go may be wiped.
func (s *survey) dependsOn(h *holding) bool {
	leaving := !h.has(expected)
	if leaving && s.block.State == namespace.Open {
		return true
	}
	if s.block.Length == 0 || !h.is(s.stored, good) && !h.is(s.whole, good) {
		return false
	}
	if _, _, each := s.stored.shards(); leaving && s.stored.matches(h) {
		return s.countShard(s.stored, h.Shard, proven) < each
	}
	return !s.canRead(proven)
}

// mustWait says that a live block is to be left alone for now. Whatever ends the
// wait examines it again.
func (k *Keeper) mustWait(s *survey) bool {
	id := s.block.ID
	// The source shows a commit before Changed brings its holders: until then, the
	// promise stands.
	_, promised := k.promises[id]
	return s.fate == namespace.Live &&
		(s.block.State == namespace.Open || promised || k.working[id] > 0 || k.now.Before(k.backoffs[id].until))
}
