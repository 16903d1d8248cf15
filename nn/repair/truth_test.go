package repair

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// These checks look at the simulated disks, never at what a Keeper believes.

// isGood says that a copy is sound, and of the block's logged form.
func (r *replica) isGood(block namespace.Block) bool {
	return !r.corrupt && sameCoding(r.coding, block.Coding) && (r.coding != nil || r.length >= block.Length)
}

type located struct {
	dn    *datanode
	shard uint8
	*replica
}

func (c *cluster) copies(id uint64) (found []located) {
	for _, dn := range c.datanodes {
		for shard := range uint8(15) {
			if r := dn.replicas[replicaKey{id, shard}]; r != nil {
				found = append(found, located{dn, shard, r})
			}
		}
	}
	return found
}

func (c *cluster) holders(id uint64) (list []*datanode) {
	for _, found := range c.copies(id) {
		list = append(list, found.dn)
	}
	return list
}

// goodCopies counts a block's good replicas, or distinct shards, on some datanodes.
func (c *cluster) goodCopies(block namespace.Block, on func(*datanode) bool) int {
	count, shards := 0, map[uint8]bool{}
	for _, found := range c.copies(block.ID) {
		if found.isGood(block) && on(found.dn) && (found.shard == 0 || !shards[found.shard]) {
			count++
			shards[found.shard] = true
		}
	}
	return count
}

func anywhere(*datanode) bool { return true }

func target(block namespace.Block) int {
	if block.Coding != nil {
		return block.Coding.Shards()
	}
	return block.Replication
}

// unknowable counts a block's losses that a namenode could not know of at some time.
func (c *cluster) unknowable(id uint64, at time.Time) (count int) {
	for _, lost := range c.losses[id] {
		if !lost.Before(at.Add(-c.maxDelay - 4*heartbeat)) {
			count++
		}
	}
	return count
}

// checkDeletion judges a deletion that was just carried out, by the least that
// the block has asked for since the order was given.
func (c *cluster) checkDeletion(key replicaKey, deleted *replica, order sentOrders) {
	block, liveness := c.leader.log.Block(key.block)
	switch {
	case liveness == namespace.Freed || liveness == namespace.Unknown && c.discarded:
		return
	case liveness == namespace.Unknown:
		c.Fatalf("deleted a replica of the unknown block %x", key.block)
	case block.State != namespace.Sealed:
		c.Fatalf("deleted a replica of block %x, which is not sealed", key.block)
	}
	seen := order.blocks[key.block]
	floor, converted := target(seen), false
	for _, change := range c.history[order.applied:] {
		if change.Block.ID == key.block {
			floor = min(floor, target(change.Block))
			converted = converted || !sameCoding(change.Block.Coding, seen.Coding)
		}
	}
	switch {
	case converted, block.Coding == nil && key.shard != 0:
		// Replicas take over from shards as soon as the nodes in service have theirs.
		floor = max(int(block.Coding.GetData()), 1)
	case block.Coding != nil && sameCoding(deleted.coding, block.Coding):
		if slices.ContainsFunc(c.copies(key.block), func(l located) bool { return l.shard == key.shard && l.isGood(block) }) {
			return
		}
	}
	if left := c.goodCopies(block, anywhere); left+c.unknowable(key.block, order.issued) < floor {
		c.Fatalf("deleting shard %d (%+v) of %+v left %d good copies of %d", key.shard, *deleted, block, left, floor)
	}
}

// checkCoded judges a change of form that was just logged.
func (c *cluster) checkCoded(block namespace.Block) {
	if have := c.goodCopies(block, anywhere) + c.unknowable(block.ID, c.now); have < max(block.Coding.Shards(), 1) {
		c.Fatalf("%+v was logged with %d copies", block, have)
	}
}

// lose destroys a copy, or leaves it corrupt for a reader or the scrubber to find.
func (c *cluster) lose(dn *datanode, key replicaKey, corrupt bool) {
	c.losses[key.block] = append(c.losses[key.block], c.now)
	if corrupt {
		dn.replicas[key].corrupt = true
	} else {
		dn.store(key, nil)
	}
}

// checkPerfect checks that every block has just its copies, well placed, that the
// disks hold nothing else, and that the leader agrees and has nothing left over.
func (c *cluster) checkPerfect() {
	c.Helper()
	for _, id := range c.blockIDs() {
		c.checkBlock(c.block(id))
	}
	want := &rpc.BlockHealth{Blocks: c.leader.log.BlockCount()}
	for _, dn := range c.datanodes {
		for key := range dn.replicas {
			if _, liveness := c.leader.log.Block(key.block); liveness == namespace.Freed {
				c.Fatalf("%s still has the freed block %x", dn.info.Name, key.block)
			} else if liveness == namespace.Unknown {
				want.UnknownReplicas++
			}
		}
	}
	for _, nn := range c.namenodes {
		health := nn.Health()
		health.CopiedBytes = 0
		if !proto.Equal(health, want) {
			c.Fatalf("health is %v, want %v", health, want)
		}
	}
	k := c.leader
	e := k.examiner
	for what, left := range map[string]int{
		"unconfirmed replicas": len(e.unconfirmed.byBlock),
		"open chains":          len(e.chains.byBlock),
		"recent changes":       len(e.recent.blocks),
		"hot blocks":           len(e.hot.byBlock),
		"encodings":            len(e.encodings.byBlock),
		"backoffs":             len(e.backoffs.byBlock),
		"blocks with tasks":    len(e.tasks.perBlock),
	} {
		expect(c, "the leader's "+what, left, 0)
	}
	for _, n := range k.nodes.all {
		if n.pending != (pendingWork{}) {
			c.Fatalf("%s is still committed to %+v", n.name(), n.pending)
		}
	}
}

func (c *cluster) checkBlock(block namespace.Block) {
	c.Helper()
	copies, nodes, racks := c.copies(block.ID), map[*datanode]bool{}, map[string]int{}
	for _, found := range copies {
		nodes[found.dn] = true
		racks[found.dn.info.Place.Rack]++
	}
	wanted := target(block)
	if good := c.goodCopies(block, anywhere); good != wanted || len(copies) != wanted || len(nodes) != wanted {
		c.Fatalf("%+v has %d copies on %d nodes, %d of them good", block, len(copies), len(nodes), good)
	}
	if block.Length >= mib && !sameCoding(block.Coding, block.WantCoding) {
		c.Fatalf("%+v was not converted", block)
	}
	// A rack may be fatal only if no other rack could relieve it.
	most := slices.Max(slices.Collect(maps.Values(racks)))
	for _, dn := range c.datanodes {
		if wanted-most < max(int(block.Coding.GetData()), 1) && !nodes[dn] && racks[dn.info.Place.Rack] < most-1 {
			c.Fatalf("%+v lies on racks %v", block, racks)
		}
	}
	if judged := c.leader.Judge(block.ID); judged.Verdict != rpc.FileHealth_HEALTHY || judged.Live != wanted || len(judged.Holders) != wanted {
		c.Fatalf("%+v is judged %+v", block, judged)
	}
}

func (c *cluster) state(dn *datanode) string {
	statuses := c.leader.Nodes()
	return statuses[slices.IndexFunc(statuses, func(s *rpc.DatanodeStatus) bool { return s.Node.Name == dn.info.Name })].State
}

// expect fails the test unless got equals want.
func expect[T comparable](c *cluster, what string, got, want T) {
	c.Helper()
	same(c, what, got, want)
}
