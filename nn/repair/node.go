package repair

import (
	"time"

	"dfs/nn/blockmap"
	"dfs/nn/placement"
	"dfs/rpc"
)

type liveness uint8

const (
	stale liveness = iota // unreachable, or still sending its full report
	live                  // reachable, and its full report is complete
	dead                  // silent for dead_after
)

// node is what is known of one datanode. A live node always has a stream.
type node struct {
	info    *rpc.Datanode // replaced but never changed, because replies share it
	rack    placement.Rack
	version string
	level   rpc.Level // the highest feature level that it supports; 0 until it has registered
	duty    duty

	stream *Stream // nil while it is not connected
	// holders are its ids in the block map, one for each stream. The last is the newest
	// stream's. The others are used until that stream's full report is complete.
	holders        []blockmap.Holder
	liveness       liveness
	reported       bool // it has, at some time, completed a full report to this namenode
	heard          time.Time
	allowedSilence time.Duration // env.staleAfter when it was last heard

	disks diskSet
	load  *rpc.Load

	pending    pendingWork
	picks      int       // counts the blocks placed on it; halved every pickHalfLife
	avoidUntil time.Time // after one of its tasks failed, other nodes are preferred

	inNextScan    bool   // its blocks wait for the next scan
	inCurrentScan bool   // its blocks are examined by the current scan
	excludedAt    uint64 // see exclusions
}

// pendingWork is what this leader's grants and orders will do to a node.
type pendingWork struct {
	openBlocks        int
	openGrowth        int64 // the most bytes that the open blocks may grow by
	arriving, leaving int64 // bytes that tasks and deletions will add and remove
	inbound, outbound int64 // the cost of tasks that it runs, and of tasks that read from it
}

// duty is what the admin wants of a node: service, maintenance or decommissioning.
type duty struct {
	record  *rpc.DatanodeRecord // nil until the edit log has one
	current rpc.Duty            // the record's duty, unless its maintenance is over
	// ends is the record's Until with a monotonic reading, so that setting the clock does not move it.
	ends time.Time
	// widestBlock is the most copies of any block that the current duty has waited for.
	widestBlock int
}

func (d *duty) setRecord(record *rpc.DatanodeRecord, now time.Time) {
	d.record = record
	d.ends = now.Add(time.Duration(record.Until - now.UnixNano()))
}

// update brings the current duty up to date with the record and the time.
func (d *duty) update(now time.Time) (changed bool) {
	wanted := d.record.GetDuty()
	if wanted == rpc.Duty_DUTY_MAINTENANCE && d.record.GetUntil() != 0 && !now.Before(d.ends) {
		wanted = rpc.Duty_DUTY_SERVE
	}
	changed = wanted != d.current
	if changed {
		d.current, d.widestBlock = wanted, 0
	}
	return changed
}

// Rack implements placement.Node.
func (n *node) Rack() placement.Rack { return n.rack }

func (n *node) name() string { return n.info.GetName() }

func (n *node) serves() bool          { return n.duty.current == rpc.Duty_DUTY_SERVE }
func (n *node) inMaintenance() bool   { return n.duty.current == rpc.Duty_DUTY_MAINTENANCE }
func (n *node) decommissioning() bool { return n.duty.current == rpc.Duty_DUTY_DECOMMISSION }

// expected says that the node is there or will return, so its replicas need not be replaced.
func (n *node) expected() bool { return n.inMaintenance() || n.serves() && n.liveness != dead }

// awaited says that the node may hold replicas that this namenode has not yet heard of.
func (n *node) awaited() bool { return !n.reported && n.expected() }

// obeys says that the node takes orders only from the leader at this position. Such a
// node has completed its full report, and has reported all that it deleted for earlier leaders.
func (n *node) obeys(leader *rpc.Position) bool {
	return n.liveness == live && sameTerm(n.stream.obeys, leader)
}

// writable returns the bytes that clients may write. It leaves a little free, so
// that a full cluster can still repair.
func (n *node) writable() int64 {
	headroom := int64(rpc.RepairHeadroom(uint64(n.disks.used + n.disks.free)))
	return max(n.disks.free-n.pending.arriving-headroom, 0)
}

// fill returns the fraction of its capacity that the node will use once its orders
// are done and it has been given some more bytes.
func (n *node) fill(more int64) float64 {
	return float64(n.disks.used+n.pending.arriving-n.pending.leaving+more) / float64(max(n.disks.capacity, 1))
}

func infos(nodes []*node) []*rpc.Datanode {
	list := make([]*rpc.Datanode, len(nodes))
	for i, n := range nodes {
		list[i] = n.info
	}
	return list
}

// exclusions is a set of nodes that one choice must pass over. It allocates nothing and
// is emptied in constant time, because membership is a mark in the node. For the same
// reason a Keeper has only one, which its parts share: each choice starts with reset.
type exclusions struct{ generation uint64 }

func (e *exclusions) reset()           { e.generation++ }
func (e *exclusions) add(n *node)      { n.excludedAt = e.generation }
func (e *exclusions) has(n *node) bool { return n.excludedAt == e.generation }

// resetTo makes the set hold just the nodes of some of a block's copies.
func (e *exclusions) resetTo(s *survey, excluded func(*blockCopy) bool) {
	e.reset()
	for i := range s.copies {
		if c := &s.copies[i]; excluded(c) {
			e.add(c.node)
		}
	}
}
