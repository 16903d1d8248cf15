package repair

import (
	"slices"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

const maxRecentChanges = 1 << 20

// surveyor gathers all that is known of a block into a survey. It has only one survey,
// which it reuses: loading a block ends the use of the previous one.
type surveyor struct {
	source      Source
	env         *env
	nodes       *registry
	replicas    *replicaMap
	unconfirmed *unconfirmedReplicas
	hot         *hotBlocks
	encodings   *encodings
	recent      *recentChanges
	excluded    *exclusions

	current survey
}

// survey returns a block as the namespace and the block map have it now.
func (sv *surveyor) survey(id uint64) *survey {
	s := sv.load(id)
	sv.inspect(s)
	return s
}

// load begins a survey with the block's state in the namespace, and its entry in the block map.
func (sv *surveyor) load(id uint64) *survey {
	block, liveness := sv.source.Block(id)
	block.ID = id
	return sv.loadAs(block, liveness)
}

// loadAs is load for a caller that already has the block's state.
func (sv *surveyor) loadAs(block namespace.Block, liveness namespace.Liveness) *survey {
	s := &sv.current
	s.block, s.liveness = block, liveness
	sv.replicas.Load(block.ID, &s.entry)
	return s
}

// inspect fills in the rest of a loaded survey. Call it again after changing the entry's replicas.
func (sv *surveyor) inspect(s *survey) {
	id := s.block.ID
	var hot hotBlock
	hot, s.hot = sv.hot.byBlock[id]
	s.setForms(hot.replicas)
	s.topology = sv.nodes.topology
	s.unheard = sv.recent.unheardCopies(id)
	s.encoded = sv.encodings.finished(id)

	s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(r blockmap.Replica) bool { return sv.replicas.owner(r) == nil })
	s.copies = s.copies[:0]
	for i := range s.entry.Replicas {
		replica := &s.entry.Replicas[i]
		n := sv.replicas.owner(*replica)
		s.copies = append(s.copies, blockCopy{replica, n, traitsOf(id, replica, n, sv.env.position)})
	}
	if sv.unconfirmed.has(id) {
		sv.preferUnconfirmed(s)
	}
}

// preferUnconfirmed leaves out a reported replica if a later commit names the same node.
func (sv *surveyor) preferUnconfirmed(s *survey) {
	sv.excluded.resetTo(s, func(c *blockCopy) bool { return !c.has(reported) })
	s.copies = slices.DeleteFunc(s.copies, func(c blockCopy) bool {
		return c.Shard == 0 && c.has(reported) && sv.excluded.has(c.node)
	})
}

// recentChanges keeps a restart of the whole cluster from causing a storm of copies.
//
// While some nodes have not yet reported, a block that lacks copies is assumed to have
// them on those nodes. That is not assumed of a block that was written, or given a new
// target, in the meantime. This type remembers those blocks.
type recentChanges struct {
	env    *env
	nodes  *registry
	blocks map[uint64]bool
}

func (r *recentChanges) reset()              { r.blocks = map[uint64]bool{} }
func (r *recentChanges) forget(block uint64) { delete(r.blocks, block) }

func (r *recentChanges) note(block uint64) {
	if r.nodes.awaited > 0 && r.env.mayAct() && len(r.blocks) < maxRecentChanges {
		r.blocks[block] = true
	}
}

// unheardCopies returns how many copies of a block may be on nodes that have not yet reported.
func (r *recentChanges) unheardCopies(block uint64) int {
	if r.nodes.awaited == 0 || r.blocks[block] {
		return 0
	}
	return r.nodes.awaited
}
