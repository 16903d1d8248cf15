package repair

import (
	"math"
	"slices"
	"time"

	"dfs/internal/wake"
	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// Stream is one stream of one datanode.
type Stream struct {
	node   *node
	holder blockmap.Holder
	wake   wake.Signal
	ended  error // why, once it has

	number   uint64 // of the latest report
	complete bool
	obeys    *rpc.Position
	orders
}

// Wake fires when TakeOrders has something, or the link has ended.
func (l *Stream) Wake() <-chan struct{} { return l.wake }

// Attach starts a stream, and ends the node's older one. The caller has checked
// the registration's protocol, cluster and identity. The report that carried it
// goes to Report like any other.
func (k *Keeper) Attach(registration *rpc.Registration, now time.Time) (*Stream, error) {
	name := registration.GetNode().GetName()
	if name == "" {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a datanode must have a name")
	}
	k.mu.lockInBackground()
	defer k.mu.unlockInBackground()
	k.advance(now)
	n := k.nodeNamed(name)
	k.endLink(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s has opened a newer stream", name))
	k.describe(n, registration.Node)
	if n.liveness == dead {
		k.revive(n)
	}
	k.regroup()
	if !k.addHolder(n) {
		return nil, rpc.Errorf(rpc.Code_UNAVAILABLE, "no room for datanode %s: a namenode follows at most %d streams", name, blockmap.MaxHolder)
	}
	n.version, n.heard, n.patience = registration.Version, k.now, k.staleAfter()
	n.level = rpc.LevelOf(registration.Level)
	n.link = &Stream{node: n, holder: n.holders[len(n.holders)-1], wake: wake.New()}
	return n.link, nil
}

// Detach ends a stream, which makes its node stale.
func (k *Keeper) Detach(link *Stream) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if link.ended == nil {
		k.endLink(link.node, rpc.Errorf(rpc.Code_UNAVAILABLE, "the stream of datanode %s has ended", link.node.name()))
	}
}

// endLink ends a node's stream, if it has one. The orders on it are forgotten: a
// datanode finishes or drops them before it names its replicas on the next.
func (k *Keeper) endLink(n *node, why error) {
	link := n.link
	if link == nil {
		return
	}
	if n.liveness == live {
		n.heard = k.now
		k.makeStale(n, why.Error())
	}
	k.touch(n) // for what it had named so far, and was to delete
	for _, bytes := range link.deleting {
		n.leaving -= bytes
	}
	n.link, link.ended, link.orders = nil, why, orders{}
	link.wake.Raise()
}

// Report takes a link's next report. After an error the stream must end.
func (k *Keeper) Report(link *Stream, report *rpc.Report, now time.Time) error {
	k.mu.lockInBackground()
	defer k.mu.unlockInBackground()
	k.advance(now)
	n := link.node
	switch {
	case link.ended != nil || report.Number <= link.number:
		return link.ended // a repeat says nothing new
	case report.Number != link.number+1:
		k.endLink(n, rpc.Errorf(rpc.Code_INVALID, "datanode %s sent report %d after report %d", n.name(), report.Number, link.number))
		return link.ended
	}
	link.number, n.heard, n.patience = report.Number, k.now, k.staleAfter()

	work := 0
	for i, replica := range report.Replicas {
		if i%blockmap.PrefetchBatch == 0 {
			k.prefetch(report.Replicas[i:])
		}
		if work += k.record(link, replica); !k.yield(link, &work) {
			return link.ended
		}
	}
	if len(report.Disks) > 0 {
		n.setDisks(report.Disks)
		k.bookings.measured(n)
	}
	if report.Load != nil {
		n.load = report.Load
	}
	k.updateStanding(link, report)
	for _, outcome := range report.Outcomes {
		if work += k.finishTask(link, outcome); !k.yield(link, &work) {
			return link.ended
		}
	}
	for _, hot := range report.Hot {
		if work += k.noteReaders(hot); !k.yield(link, &work) {
			return link.ended
		}
	}
	return nil
}

func (k *Keeper) prefetch(replicas []*rpc.Replica) {
	var ids [blockmap.PrefetchBatch]uint64
	if len(replicas) >= len(ids) {
		for i := range ids {
			ids[i] = replicas[i].GetBlock()
		}
		k.replicas.Prefetch(&ids)
	}
}

// yield lets other callers in after each share of work, and says whether the
// link has outlived them.
func (k *Keeper) yield(link *Stream, work *int) bool {
	if k.mu.enough(*work) {
		*work = 0
		k.mu.unlockInBackground()
		k.mu.lockInBackground()
	}
	return link.ended == nil
}

// updateStanding takes what a report says of the node itself. It must come after
// the report's replicas, which `complete` and `obeys` vouch for.
func (k *Keeper) updateStanding(link *Stream, report *rpc.Report) {
	n := link.node
	if len(report.Disks) > 0 {
		k.judgePaces(n)
	}
	if report.Obeys != nil && !sameTerm(report.Obeys, link.obeys) {
		link.obeys = report.Obeys
		k.requestAudit(unsettledBlocks)
	}
	if report.Complete && !link.complete {
		link.complete = true
		k.retire(n, 1)
	}
	if !link.complete || n.liveness == live {
		return
	}
	if n.reported {
		k.logger.Info("datanode is back", "datanode", n.name())
	}
	if n.awaited() {
		k.awaited--
	}
	n.liveness, n.reported = live, true
	k.touch(n)
}

// record takes a datanode's word on one of its replicas.
func (k *Keeper) record(link *Stream, reported *rpc.Replica) (work int) {
	if reported.GetShard() > blockmap.MaxShard || reported.GetLength() > math.MaxUint32 {
		return 1 // no policy or block size makes such a thing
	}
	// While a node names every replica, the log is not asked about each: one
	// audit does that afterwards, for many nodes at once.
	block, fate := namespace.Block{ID: reported.GetBlock()}, namespace.Unknown
	if link.complete {
		block, fate = k.lookUp(block.ID)
	}
	s := k.load(block, fate)
	growth := k.replace(&s.entry, link, reported)
	if !link.complete {
		k.replicas.Store(block.ID, s.entry)
		k.audit.overtaken = true
		return 1 + len(s.entry.Replicas)/4
	}
	link.node.grow(growth)
	switch reported.GetState() {
	case rpc.Replica_GONE:
		k.confirmDeletion(link, replicaKey{block.ID, uint8(reported.Shard)})
	case rpc.Replica_CORRUPT:
		k.logger.Warn("replica is corrupt", "datanode", link.node.name(), "block", blockName(block.ID), "shard", reported.Shard)
	}
	return k.examine(s)
}

// replace puts a reported replica in the place of what was known of it. A claim
// outlives a report of fewer bytes, which was sent before the commit.
func (k *Keeper) replace(entry *blockmap.Entry, link *Stream, reported *rpc.Replica) (growth int64) {
	replica := blockmap.Replica{Holder: link.holder, Shard: uint8(reported.GetShard()), Length: uint32(reported.GetLength())}
	state := reported.GetState()
	entry.Replicas = slices.DeleteFunc(entry.Replicas, func(old blockmap.Replica) bool {
		if old.Shard != replica.Shard || k.owners[old.Holder] != link.node {
			return false
		}
		if old.Flags&blockmap.Claimed != 0 {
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
