package repair

import (
	"cmp"
	"math"
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/nn/blockmap"
)

const (
	// The balancer starts when a node's fill is startGap from the mean, and goes
	// on until every node is within stopGap, so that it does not start again soon.
	startGap, stopGap = 0.10, 0.05
	// balanceBacklog is how many blocks it keeps waiting in the queue.
	balanceBacklog = 256
)

// balancer moves copies from fuller nodes to emptier ones. It walks the block map
// and offers the queue the blocks of full nodes, behind all other work. It also
// makes room on a node whose disks cannot hold the replicas of one that is draining.
type balancer struct {
	running    bool
	mean       float64
	hungry     bool // some node is far below the mean
	unbalanced uint64
	measured   time.Time

	cursor    uint64
	moved     bool      // during this walk
	restUntil time.Time // after a walk that moved nothing
}

func (k *Keeper) stepBalancer() (more bool) {
	b := &k.balancer
	if !k.mayAct() {
		return false
	}
	if k.now.Sub(b.measured) >= TickInterval {
		k.measureBalance()
	}
	if !b.running || k.now.Before(b.restUntil) || len(k.queue[toSpread]) >= balanceBacklog {
		return false
	}
	ids, last := k.skim(b.cursor, func(entry *blockmap.Entry) bool {
		return marks(entry.Marks) == marks(fine) && slices.ContainsFunc(entry.Replicas, func(replica blockmap.Replica) bool {
			n := k.owners[replica.Holder]
			return n != nil && b.gives(n)
		})
	})
	for _, id := range ids {
		k.requeue(id, toSpread)
	}
	if b.cursor = last + 1; last == math.MaxUint64 {
		pause := TickInterval
		if !b.moved {
			pause = settings.HeartbeatInterval.Get(k.settings) + time.Duration(k.source.BlockCount())*retryPace*10
		}
		b.moved, b.restUntil = false, k.now.Add(pause)
	}
	return true
}

func (k *Keeper) measureBalance() {
	b := &k.balancer
	var used, capacity int64
	for _, n := range k.serving {
		if balances(n) {
			used, capacity = used+n.used, capacity+n.capacity
		}
	}
	b.measured, b.mean, b.hungry = k.now, float64(used)/float64(max(capacity, 1)), false
	var widest, excess, lack, overflow float64
	for _, n := range k.serving {
		if n.liveness == live {
			overflow += float64(n.overflow)
		}
		if balances(n) {
			gap := float64(n.used)/float64(n.capacity) - b.mean
			widest = max(widest, math.Abs(gap))
			excess += max(gap-stopGap, 0) * float64(n.capacity)
			lack += max(-gap-stopGap, 0) * float64(n.capacity)
			b.hungry = b.hungry || n.fill(0) < b.mean-stopGap
		}
	}
	// The mean means little until every node has reported.
	b.running = k.awaited == 0 && (widest > startGap || b.running && widest > stopGap) || overflow > 0
	if b.unbalanced = 0; b.running {
		b.unbalanced = uint64(math.Ceil(max(excess, lack, overflow)))
	}
}

func balances(n *node) bool {
	return n.liveness == live && n.serves() && n.capacity > 0 && n.overflow == 0
}

// overflows says that a node's drain needs more room than its orders will make.
func overflows(n *node) bool { return n.overflow > n.leaving }

// gives says that a node should lose copies.
func (b *balancer) gives(n *node) bool {
	return overflows(n) || balances(n) && (n.fill(0) > b.mean+stopGap || b.hungry && n.fill(0) > b.mean)
}

// improves says that moving some bytes is progress: it takes one node towards the
// band around the mean, and leaves the other emptier than the first was. Any move
// is progress for a drain.
func (b *balancer) improves(from, to *node, bytes int64) bool {
	if overflows(from) {
		return true
	}
	fromGap, toGap := from.fill(0)-b.mean, to.fill(0)-b.mean
	return toGap < 0 && max(fromGap, -toGap) > stopGap && to.fill(bytes) < from.fill(0)
}

// rebalance moves one of a block's copies to an emptier node, if its placement
// would be no worse.
func (k *Keeper) rebalance(s *survey) result {
	b := &k.balancer
	if !b.running || !s.isSteady() {
		return impossible
	}
	var movers []*holding
	for i := range s.holdings {
		if h := &s.holdings[i]; h.is(s.target, proven) && b.gives(h.node) {
			movers = append(movers, h)
		}
	}
	slices.SortFunc(movers, func(x, y *holding) int { return cmp.Compare(y.node.fill(0), x.node.fill(0)) })
	for _, mover := range movers[:min(len(movers), maxSteps)] {
		suits := func(to *node) bool { return b.improves(mover.node, to, int64(mover.Length)) }
		outcome := k.move(s, mover, toSpread, suits, func(before, after int) bool { return after <= before })
		if outcome != impossible {
			b.moved = true
			return outcome
		}
	}
	return impossible
}
