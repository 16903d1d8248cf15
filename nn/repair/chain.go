package repair

import (
	"slices"
	"time"

	"dfs/nn/namespace"
	"dfs/nn/placement"
	"dfs/rpc"
)

const (
	// arrivalTime is how long writes wait for a datanode that should be about to
	// report. After that they fail if there are too few nodes without it.
	arrivalTime = 10 * time.Second
	// pickWeight lets a count of picks be halved a few times without rounding to nothing.
	pickWeight = 16
)

// openChains remembers the chain of each open block, and how much the block may grow.
// It keeps the nodes' sums of both. Most blocks stay small, so possible growth makes a
// node less wanted for new blocks, but never full.
type openChains struct {
	byBlock map[uint64]openChain
}

type openChain struct {
	nodes  []*node
	growth int64
}

func (o *openChains) reset() { o.byBlock = map[uint64]openChain{} }

func (o *openChains) nodes(block uint64) []*node { return o.byBlock[block].nodes }

func (o *openChains) has(block uint64) bool {
	_, ok := o.byBlock[block]
	return ok
}

// add records the chain of a block that has none.
func (o *openChains) add(block uint64, chain []*node, growth int64) {
	o.byBlock[block] = openChain{chain, growth}
	for _, n := range chain {
		n.picks += pickWeight
		n.pending.openBlocks++
		n.pending.openGrowth += growth
	}
}

func (o *openChains) remove(block uint64) {
	chain := o.byBlock[block]
	for _, n := range chain.nodes {
		n.pending.openBlocks--
		n.pending.openGrowth -= chain.growth
	}
	delete(o.byBlock, block)
}

// chainPicker chooses the chain of datanodes that a client writes a block to.
type chainPicker struct {
	env      *env
	nodes    *registry
	surveyor *surveyor
	open     *openChains
	excluded *exclusions

	racks placement.Set // scratch space
}

// fill sets a grant's chain and required, or its refusal. A grant to append gets neither
// a chain nor a refusal if too few of the block's holders can take the bytes.
func (cp *chainPicker) fill(grant *rpc.Grant, writer *rpc.Place, avoid []string) {
	cp.open.remove(grant.Block)
	wanted, required := cp.lengths(grant.Replication)
	s := cp.surveyor.survey(grant.Block)

	var chain []*node
	if grant.Offset > 0 {
		chain = appendChain(s, grant.Offset, max(min(wanted, len(cp.nodes.serving)), required), writer, avoid)
	} else {
		chain = cp.newChain(wanted, required, growthOf(grant), writer, avoid)
	}
	grant.Chain, grant.Required, grant.Refusal = nil, uint32(required), nil
	if len(chain) >= required {
		cp.assign(grant, chain, s)
	} else if grant.Offset == 0 {
		grant.Refusal = cp.refusal(required)
	}
}

// override replaces a grant's refusal with a chain of the caller's choice.
func (cp *chainPicker) override(grant *rpc.Grant, chain []*node) {
	grant.Refusal = nil
	cp.assign(grant, chain, cp.surveyor.survey(grant.Block))
}

// assign gives a grant its chain. The survey is of the grant's block.
func (cp *chainPicker) assign(grant *rpc.Grant, chain []*node, s *survey) {
	grant.Chain = infos(chain)
	// A retried request may be answered after its block was closed.
	if s.liveness == namespace.Live && s.block.State == namespace.Open {
		cp.open.add(grant.Block, chain, growthOf(grant))
	}
}

// lengths returns how many nodes a write should have, and how many it must have.
func (cp *chainPicker) lengths(replication uint32) (wanted, required int) {
	wanted = max(int(replication), 1)
	if wanted == 1 || len(cp.nodes.all) == 1 {
		return wanted, 1
	}
	return wanted, 2
}

// growthOf returns the most that may be written under a grant.
func growthOf(grant *rpc.Grant) int64 { return int64(grant.Limit - min(grant.Offset, grant.Limit)) }

func takesWrites(n *node) bool {
	return n.liveness == live && n.serves() && n.disks.writePace == rpc.Disk_PROMPT && n.writable() > 0
}

// appendChain returns a block's holders, if enough of them can be appended to.
func appendChain(s *survey, length uint64, wanted int, writer *rpc.Place, avoid []string) (chain []*node) {
	for i := range s.copies {
		c := &s.copies[i]
		if c.Shard == 0 && uint64(c.Length) == length && c.has(good) && takesWrites(c.node) && !slices.Contains(avoid, c.node.name()) {
			chain = append(chain, c.node)
		}
	}
	if len(chain) < wanted {
		return nil
	}
	slices.SortFunc(chain, func(a, b *node) int {
		return placement.Distance(writer, a.info.Place) - placement.Distance(writer, b.info.Place)
	})
	groupByRack(chain)
	return chain
}

// newChain chooses the nodes for a new block. It uses nodes that the writer wants to
// avoid, and then nodes with slow disks, only to reach the required length.
func (cp *chainPicker) newChain(wanted, required int, bytes int64, writer *rpc.Place, avoid []string) (chain []*node) {
	cp.excluded.reset()
	var avoided []*node
	for _, name := range avoid {
		if n := cp.nodes.byName[name]; n != nil && !cp.excluded.has(n) {
			cp.excluded.add(n)
			avoided = append(avoided, n)
		}
	}
	rate := func(n *node) placement.Rating {
		busy := int(n.load.GetStreams()) > 2*cp.nodes.meanStreams+8
		return placement.Rating{
			Fit:     !cp.excluded.has(n) && takesWrites(n),
			Penalty: rank(n.writable() < bytes, n.writable()-n.pending.openGrowth < bytes, busy),
			Load:    n.picks,
		}
	}
	cp.racks.Reset(cp.nodes.topology, placement.Shape{Copies: wanted, Needed: 1})
	pick := func(nodes []*node) (*node, bool) {
		return placement.Pick(&cp.racks, nodes, cp.env.random.IntN(len(nodes)+1), rate)
	}
	add := func(n *node) {
		chain = append(chain, n)
		cp.racks.Add(n.rack)
		cp.excluded.add(n)
	}

	// Start on the writer's machine. If all nodes are on it, spread the blocks evenly instead.
	if local := cp.nodes.onMachine[writer.GetMachine()]; len(local) < len(cp.nodes.serving) {
		if n, ok := pick(local); ok && rate(n).Penalty == 0 {
			add(n)
			cp.racks.FirstIsLocal = true
		}
	}
	for len(chain) < wanted {
		n, ok := pick(cp.nodes.serving)
		if !ok {
			break
		}
		add(n)
	}
	chain = extend(chain, required, avoided, takesWrites)
	chain = extend(chain, required, cp.nodes.serving, func(n *node) bool {
		return n.disks.writePace == rpc.Disk_SLOW && n.liveness == live && n.writable() > 0
	})
	groupByRack(chain)
	return chain
}

// extend adds usable candidates to a chain until it has the length.
func extend(chain []*node, length int, candidates []*node, usable func(*node) bool) []*node {
	for _, n := range candidates {
		if len(chain) >= length {
			break
		}
		if usable(n) {
			chain = append(chain, n)
		}
	}
	return chain
}

// groupByRack orders a chain so that it enters each rack once. The first node stays first.
func groupByRack(chain []*node) {
	for i := 1; i < len(chain); i++ {
		if next := slices.IndexFunc(chain[i:], func(n *node) bool { return n.rack == chain[i-1].rack }); next > 0 {
			chain[i], chain[i+next] = chain[i+next], chain[i]
		}
	}
}

// refusal says why a write cannot have the nodes that it requires.
func (cp *chainPicker) refusal(required int) *rpc.Error {
	liveNodes, arriving, hung := 0, false, false
	for _, n := range cp.nodes.serving {
		if n.liveness == live && n.disks.capacity > 0 {
			liveNodes++
		}
		arriving = arriving || n.liveness == stale && (n.stream != nil || !n.reported) && cp.env.now.Sub(n.heard) < arrivalTime
		hung = hung || n.liveness == live && n.disks.writePace == rpc.Disk_HUNG
	}
	switch {
	case arriving || len(cp.nodes.all) == 0 && cp.env.now.Sub(cp.env.started) < arrivalTime:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "waiting for datanodes to report")
	case hung:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "waiting for disks that do not answer: see `dfs status`")
	case liveNodes < required:
		return rpc.Errorf(rpc.Code_NO_DATANODES, "a write needs %d live datanodes with working disks, and there are %d: see `dfs status`", required, liveNodes)
	}
	return rpc.Errorf(rpc.Code_NO_SPACE, "fewer than %d datanodes have room: delete files and run `dfs trash empty`, or add disks", required)
}
