package repair

import (
	"cmp"
	"math"
	"slices"
	"time"

	"dfs/nn/blockmap"
)

const (
	// Balancing starts when some node's fill is startGap from the mean. It goes on until
	// every node is within stopGap, so that it does not start again soon.
	startGap, stopGap = 0.10, 0.05
	// balanceBacklog is how many blocks the balancer keeps waiting in the queue.
	balanceBacklog = 256
)

// balancer moves copies from fuller nodes to emptier ones. It walks the block map, and
// queues the blocks of full nodes behind all other work. It also makes space on a node
// whose other disks cannot hold the replicas of a disk that is draining.
type balancer struct {
	lock     *priorityLock
	source   Source
	env      *env
	nodes    *registry
	replicas *replicaMap
	queue    *workQueue
	copier   *copier

	balance  balance
	measured time.Time // when balance was last measured

	cursor     uint64
	moved      bool      // some copy was moved during this walk
	pauseUntil time.Time // between walks
}

func (b *balancer) reset() {
	b.balance, b.measured = balance{}, time.Time{}
	b.cursor, b.moved, b.pauseUntil = 0, false, time.Time{}
}

// step queues a batch of blocks to be moved, and says whether to call it again at once.
func (b *balancer) step() (more bool) {
	if !b.env.mayAct() {
		return false
	}
	now := b.env.now
	if now.Sub(b.measured) >= TickInterval {
		b.measured = now
		b.balance.measure(b.nodes.serving, b.nodes.awaited == 0)
	}
	if !b.balance.needed || now.Before(b.pauseUntil) || b.queue.len(toSpread) >= balanceBacklog {
		return false
	}
	ids, last := b.replicas.filter(b.cursor, b.lock, func(entry *blockmap.Entry) bool {
		return marks(entry.Marks) == marks(fine) && slices.ContainsFunc(entry.Replicas, func(replica blockmap.Replica) bool {
			n := b.replicas.owner(replica)
			return n != nil && b.balance.shouldShrink(n)
		})
	})
	for _, id := range ids {
		b.queue.addID(id, toSpread)
	}
	b.cursor = last + 1 // wraps to 0 at the end of the map
	if last == math.MaxUint64 {
		pause := TickInterval
		if !b.moved {
			pause = b.env.heartbeat() + time.Duration(b.source.BlockCount())*pausePerBlock*10
		}
		b.moved, b.pauseUntil = false, now.Add(pause)
	}
	return true
}

// moveCopy moves one of a block's copies to an emptier node, if the block's placement
// would be no worse.
func (b *balancer) moveCopy(s *survey) result {
	if !b.balance.needed || !s.isSteady() {
		return impossible
	}
	var candidates []*blockCopy
	for i := range s.copies {
		if c := &s.copies[i]; c.is(s.target, proven) && b.balance.shouldShrink(c.node) {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(x, y *blockCopy) int { return cmp.Compare(y.node.fill(0), x.node.fill(0)) })
	for _, c := range candidates[:min(len(candidates), maxSteps)] {
		suits := func(to *node) bool { return b.balance.improves(c.node, to, int64(c.Length)) }
		outcome := b.copier.move(s, c, toSpread, suits, func(before, after int) bool { return after <= before })
		if outcome != impossible {
			b.moved = true
			return outcome
		}
	}
	return impossible
}

// balance is how evenly the nodes are filled.
type balance struct {
	needed      bool    // copies should be moved
	meanFill    float64 // of the nodes that are inBalancing
	underfilled bool    // some node is far below the mean
	bytesToMove uint64
}

// measure brings the balance up to date. The mean is not relied on until all nodes have reported.
func (b *balance) measure(serving []*node, allReported bool) {
	var used, capacity int64
	for _, n := range serving {
		if inBalancing(n) {
			used += n.disks.used
			capacity += n.disks.capacity
		}
	}
	b.meanFill, b.underfilled = float64(used)/float64(max(capacity, 1)), false
	var widest, excess, lack, overflow float64
	for _, n := range serving {
		if n.liveness == live {
			overflow += float64(n.disks.overflow)
		}
		if inBalancing(n) {
			size := float64(n.disks.capacity)
			gap := float64(n.disks.used)/size - b.meanFill
			widest = max(widest, math.Abs(gap))
			excess += max(gap-stopGap, 0) * size
			lack += max(-gap-stopGap, 0) * size
			b.underfilled = b.underfilled || n.fill(0) < b.meanFill-stopGap
		}
	}
	b.needed = allReported && (widest > startGap || b.needed && widest > stopGap) || overflow > 0
	b.bytesToMove = 0
	if b.needed {
		b.bytesToMove = uint64(math.Ceil(max(excess, lack, overflow)))
	}
}

// inBalancing says that a node's fill is compared with the others'.
func inBalancing(n *node) bool {
	return n.liveness == live && n.serves() && n.disks.capacity > 0 && n.disks.overflow == 0
}

// overflows says that draining a node's disk needs more space than the node's orders will free.
func overflows(n *node) bool { return n.disks.overflow > n.pending.leaving }

// shouldShrink says that a node should lose copies.
func (b *balance) shouldShrink(n *node) bool {
	return overflows(n) || inBalancing(n) && (n.fill(0) > b.meanFill+stopGap || b.underfilled && n.fill(0) > b.meanFill)
}

// improves says that moving some bytes is progress. The move must bring one of the nodes
// nearer to being within stopGap, and leave the receiver emptier than the giver was.
// For a node that overflows, any move is progress.
func (b *balance) improves(from, to *node, bytes int64) bool {
	if overflows(from) {
		return true
	}
	fromGap, toGap := from.fill(0)-b.meanFill, to.fill(0)-b.meanFill
	return toGap < 0 && max(fromGap, -toGap) > stopGap && to.fill(bytes) < from.fill(0)
}
