package repair

import (
	"math"
	"testing"

	"dfs/nn/blockmap"
	"dfs/rpc"
)

func TestAHolderIsNotReusedWhileItHasReplicas(t *testing.T) {
	m, first, second := newReplicaMap(), liveNode(), liveNode()
	old, _ := m.addHolder(first)
	replica := blockmap.Replica{Holder: old, Length: 1}
	m.Store(1, blockmap.Entry{Replicas: []blockmap.Replica{replica}})
	m.addHolder(first)
	same(t, "the owner during the next full report", m.owner(replica), first)

	m.dropHolders(first, 1)
	m.addHolder(second)
	same(t, "the owner after that report", m.owner(replica), nil)

	m.Store(1, blockmap.Entry{})
	reused, _ := m.addHolder(liveNode())
	same(t, "the next holder, once the replica is gone", reused, old)
}

func TestAShorterReportLeavesAnUnconfirmedReplica(t *testing.T) {
	m, n := newReplicaMap(), liveNode()
	n.stream.holder, _ = m.addHolder(n)
	entry := blockmap.Entry{Replicas: []blockmap.Replica{{Holder: n.stream.holder, Length: 200, Flags: blockmap.Unconfirmed}}}
	same(t, "growth", m.replace(&entry, n.stream, &rpc.Replica{Length: 150}), 150)
	same(t, "replicas", len(entry.Replicas), 2)
	same(t, "growth", m.replace(&entry, n.stream, &rpc.Replica{Length: 200}), 50)
	same(t, "replicas once it is confirmed", len(entry.Replicas), 1)
	same(t, "growth", m.replace(&entry, n.stream, &rpc.Replica{State: rpc.Replica_GONE}), -200)
	same(t, "replicas once it is gone", len(entry.Replicas), 0)
}

func TestFilterTakesShortBatchesWhileAClientWaits(t *testing.T) {
	const blocks = fullBatch / 2
	m, lock := newReplicaMap(), new(priorityLock)
	for id := range uint64(blocks) {
		m.Store(id, blockmap.Entry{Marks: 1})
	}
	all := func(*blockmap.Entry) bool { return true }
	ids, last := m.filter(0, lock, all)
	same(t, "one batch covers all", len(ids) == blocks && last == math.MaxUint64, true)

	lock.clients.Add(1)
	ids, last = m.filter(0, lock, all)
	same(t, "the batch is short", len(ids) <= shortBatch, true)
	same(t, "the last id", last, ids[len(ids)-1])
}
