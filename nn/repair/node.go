package repair

import (
	"time"

	"dfs/nn/blockmap"
	"dfs/nn/placement"
	"dfs/rpc"
)

type liveness uint8

const (
	stale liveness = iota // unreachable, or still naming its replicas
	live
	dead // silent for dead_after
)

// node is a datanode.
type node struct {
	info    *rpc.Datanode // never changed, only replaced: replies share it
	rack    placement.Rack
	version string
	level   rpc.Level           // the highest that it supports; 0 until it has registered
	record  *rpc.DatanodeRecord // nil until the log has one
	duty    rpc.Duty            // the record's, unless its maintenance is over
	// dutyEnds is the record's Until with a monotonic reading, so that setting the clock does not move it.
	dutyEnds time.Time

	link *Stream // nil while there is no stream
	// holders name its replicas in the block map. The last is its newest stream's.
	// The others stand in until that stream has named every replica.
	holders  []blockmap.Holder
	liveness liveness
	reported bool // it has, at some time, named every replica to this namenode
	heard    time.Time
	patience time.Duration // the silence allowed when it was last heard

	disks []*rpc.Disk
	load  *rpc.Load
	// These sum the working disks, and follow reported replicas between heartbeats.
	capacity, used, free int64
	diskCondition

	commitments
	picks     int       // a fading count of the blocks placed on it
	shunUntil time.Time // after a failed task

	touched  bool   // its blocks wait for the next audit
	auditing bool   // its blocks are in the current one
	excluded uint64 // see roster.exclusion
}

// commitments are what this leader's grants and orders will do to a node.
type commitments struct {
	openBlocks        int
	promised          int64 // the most that those may grow
	arriving, leaving int64 // bytes that tasks and deletions will add and remove
	inbound, outbound int64 // the cost of tasks that it runs, and that read from it
}

// Rack implements placement.Node.
func (n *node) Rack() placement.Rack { return n.rack }

func (n *node) name() string { return n.info.GetName() }

func (n *node) serves() bool { return n.duty == rpc.Duty_DUTY_SERVE }

// awaited says that the node may hold replicas that are not known of.
func (n *node) awaited() bool {
	return !n.reported && n.expected()
}

// expected says that the node's replicas need not be replaced.
func (n *node) expected() bool {
	return n.duty == rpc.Duty_DUTY_MAINTENANCE || n.serves() && n.liveness != dead
}

// writable returns the room for clients' writes. It leaves a little, so that a
// full cluster can still repair.
func (n *node) writable() int64 {
	headroom := 1<<20 + min((n.used+n.free)/100, 1<<30)
	return max(n.free-n.arriving-headroom, 0)
}

// fill returns the share of its capacity that the node will use once its orders
// are done, with some bytes more.
func (n *node) fill(more int64) float64 {
	return float64(n.used+n.arriving-n.leaving+more) / float64(max(n.capacity, 1))
}

// grow accounts for a change in the size of its replicas. Freed space is counted
// only once the node says that it has come back.
func (n *node) grow(bytes int64) {
	n.used = max(n.used+bytes, 0)
	n.free = max(n.free-max(bytes, 0), 0)
}

// trusted says that the node has named every replica, has reported all that it
// deleted for earlier leaders, and takes orders from this one alone.
func (k *Keeper) trusted(n *node) bool {
	return n.liveness == live && sameTerm(n.link.obeys, k.position)
}
