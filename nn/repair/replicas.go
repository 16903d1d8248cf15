package repair

import (
	"math"
	"slices"

	"dfs/nn/blockmap"
	"dfs/rpc"
)

// skipsPerWork is how many entries filter can read and pass over for one unit of work.
const skipsPerWork = 8

// replicaMap is where the replicas are: the block map, and the node behind each holder in it.
//
// Each stream of a node gets a holder of its own. So when a full report ends, all that
// the node said on earlier streams is dropped in one step, without visiting any block.
type replicaMap struct {
	blockmap.Map
	// owners has the node of each holder. Nil means that the holder's replicas are out
	// of date. They are removed when their block is next examined.
	owners []*node
	ids    []uint64 // scratch space for filter
}

func newReplicaMap() *replicaMap { return &replicaMap{owners: []*node{nil}} }

// owner returns the node that has a replica, or nil if the replica is out of date.
func (m *replicaMap) owner(replica blockmap.Replica) *node { return m.owners[replica.Holder] }

// addHolder gives a node a holder for its new stream. It fails if all holders are in use.
func (m *replicaMap) addHolder(n *node) (blockmap.Holder, bool) {
	n.holders = slices.DeleteFunc(n.holders, func(holder blockmap.Holder) bool {
		empty := m.Holdings(holder).Replicas == 0
		if empty {
			m.owners[holder] = nil
		}
		return empty
	})
	for index := 1; index <= blockmap.MaxHolder; index++ {
		if index == len(m.owners) {
			m.owners = append(m.owners, nil)
		}
		if holder := blockmap.Holder(index); m.owners[holder] == nil && m.Holdings(holder).Replicas == 0 {
			m.owners[holder] = n
			n.holders = append(n.holders, holder)
			return holder, true
		}
	}
	return 0, false
}

// dropHolders makes a node's replicas out of date, except those of its newest few holders.
func (m *replicaMap) dropHolders(n *node, keep int) {
	dropped := len(n.holders) - keep
	for _, holder := range n.holders[:dropped] {
		m.owners[holder] = nil
	}
	n.holders = slices.Delete(n.holders, 0, dropped)
}

// neededOn counts the replicas that keep a node from being switched off.
func (m *replicaMap) neededOn(n *node) (replicas uint64) {
	for _, holder := range n.holders {
		replicas += uint64(m.Holdings(holder).Needed)
	}
	return replicas
}

// replace changes an entry to agree with a reported replica, and returns how many bytes
// the node has gained. The caller stores the entry. An unconfirmed replica stays if the
// report has fewer bytes, because that report was sent before the commit.
func (m *replicaMap) replace(entry *blockmap.Entry, stream *Stream, reported *rpc.Replica) (growth int64) {
	replica := blockmap.Replica{Holder: stream.holder, Shard: uint8(reported.GetShard()), Length: uint32(reported.GetLength())}
	state := reported.GetState()
	entry.Replicas = slices.DeleteFunc(entry.Replicas, func(old blockmap.Replica) bool {
		if old.Shard != replica.Shard || m.owner(old) != stream.node {
			return false
		}
		if old.Flags&blockmap.Unconfirmed != 0 {
			return state != rpc.Replica_GOOD || replica.Length >= old.Length
		}
		growth -= int64(old.Length)
		return true
	})
	if state == rpc.Replica_GONE {
		return growth
	}
	if state != rpc.Replica_GOOD {
		replica.Flags = blockmap.Corrupt
	}
	entry.Replicas = append(entry.Replicas, replica)
	return growth + int64(replica.Length)
}

// prefetch brings the entries of the first few replicas into the processor's cache.
func (m *replicaMap) prefetch(replicas []*rpc.Replica) {
	var ids [blockmap.PrefetchBatch]uint64
	if len(replicas) >= len(ids) {
		for i := range ids {
			ids[i] = replicas[i].GetBlock()
		}
		m.Prefetch(&ids)
	}
}

// filter reads one batch of entries, starting at an id, and returns the ids of those that
// are accepted. The slice is valid until the next call. Last is the last id that the batch
// covers, or math.MaxUint64 at the end of the map.
func (m *replicaMap) filter(from uint64, lock *priorityLock, accept func(*blockmap.Entry) bool) (ids []uint64, last uint64) {
	ids, last = m.ids[:0], math.MaxUint64
	read, work := 0, 0
	m.Scan(from, func(id uint64, entry *blockmap.Entry) bool {
		if accept(entry) {
			ids = append(ids, id)
			work += 1 + len(entry.Replicas)
		}
		read += 1 + len(entry.Replicas)/4
		if lock.batchDone(work + read/skipsPerWork) {
			last = id
			return false
		}
		return true
	})
	m.ids = ids
	return ids, last
}
