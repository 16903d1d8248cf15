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
	// report, before they fail for want of it.
	arrivalTime = 10 * time.Second
	// pickWeight lets a count of picks be halved a few times without rounding to nothing.
	pickWeight = 16
)

// promise is the room that an open block may come to take on its chain. Most
// blocks stay small, so promised room makes a node less wanted, and never full.
type promise struct {
	chain []*node
	bytes int64
}

// Chain fills in a grant's chain and required, or its refusal.
func (k *Keeper) Chain(grant *rpc.Grant, writer *rpc.Place, avoid []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.releasePromise(grant.Block)
	wanted, required := k.chainLengths(grant.Replication)
	s := k.survey(grant.Block)

	var chain []*node
	if grant.Offset > 0 {
		chain = k.reopenedChain(s, grant.Offset, max(min(wanted, len(k.serving)), required), writer, avoid)
	} else {
		chain = k.freshChain(wanted, required, growthOf(grant), writer, avoid)
	}
	grant.Chain, grant.Required, grant.Refusal = nil, uint32(required), nil
	if len(chain) < required {
		if grant.Offset == 0 {
			grant.Refusal = k.refusal(required)
		}
		return
	}
	k.grantChain(grant, chain, s)
}

// chainLengths returns how many nodes a write should have, and how many it must.
func (k *Keeper) chainLengths(replication uint32) (wanted, required int) {
	wanted = max(int(replication), 1)
	if wanted == 1 || len(k.nodes) == 1 {
		return wanted, 1
	}
	return wanted, 2
}

// grantChain gives a grant its chain. The survey is of the grant's block.
func (k *Keeper) grantChain(grant *rpc.Grant, chain []*node, s *survey) {
	grant.Chain = infos(chain)
	// A retried request may be answered after its block was closed.
	if s.fate == namespace.Live && s.block.State == namespace.Open {
		bytes := growthOf(grant)
		k.promises[grant.Block] = promise{chain, bytes}
		for _, n := range chain {
			n.picks += pickWeight
			n.openBlocks++
			n.promised += bytes
		}
	}
}

// growthOf returns the most that may be written under a grant.
func growthOf(grant *rpc.Grant) int64 { return int64(grant.Limit - min(grant.Offset, grant.Limit)) }

func (k *Keeper) releasePromise(block uint64) {
	p := k.promises[block]
	for _, n := range p.chain {
		n.openBlocks--
		n.promised -= p.bytes
	}
	delete(k.promises, block)
}

func takesWrites(n *node) bool {
	return n.liveness == live && n.serves() && n.roomPace == rpc.Disk_PROMPT && n.writable() > 0
}

// reopenedChain returns a block's holders if enough of them can be appended to.
func (k *Keeper) reopenedChain(s *survey, length uint64, wanted int, writer *rpc.Place, avoid []string) (chain []*node) {
	for i := range s.holdings {
		h := &s.holdings[i]
		if h.Shard == 0 && uint64(h.Length) == length && h.has(good) && takesWrites(h.node) && !slices.Contains(avoid, h.node.name()) {
			chain = append(chain, h.node)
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

func (k *Keeper) freshChain(wanted, required int, bytes int64, writer *rpc.Place, avoid []string) (chain []*node) {
	k.exclusion++
	var avoided []*node
	for _, name := range avoid {
		if n := k.byName[name]; n != nil && !k.isExcluded(n) {
			k.exclude(n)
			avoided = append(avoided, n)
		}
	}
	rate := func(n *node) placement.Rating {
		busy := int(n.load.GetStreams()) > 2*k.meanStreams+8
		return placement.Rating{
			Fit:        !k.isExcluded(n) && takesWrites(n),
			Reluctance: rank(n.writable() < bytes, n.writable()-n.promised < bytes, busy),
			Load:       n.picks,
		}
	}
	k.set.Reset(k.topology, placement.Shape{Copies: wanted, Needed: 1})
	pick := func(nodes []*node) (*node, bool) {
		return placement.Pick(&k.set, nodes, k.random.IntN(len(nodes)+1), rate)
	}
	add := func(n *node) {
		chain = append(chain, n)
		k.set.Add(n.rack)
		k.exclude(n)
	}

	// Where every node is the writer's own, none is nearer, and evenness decides.
	if local := k.onMachine[writer.GetMachine()]; len(local) < len(k.serving) {
		if n, ok := pick(local); ok && rate(n).Reluctance == 0 {
			add(n)
			k.set.Anchored = true
		}
	}
	for len(chain) < wanted {
		n, ok := pick(k.serving)
		if !ok {
			break
		}
		add(n)
	}
	for _, n := range avoided {
		if len(chain) < required && takesWrites(n) {
			chain = append(chain, n)
		}
	}
	chain = k.addSlowNodes(chain, required)
	groupByRack(chain)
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
func (k *Keeper) refusal(required int) *rpc.Error {
	liveNodes, arriving := 0, 0
	for _, n := range k.serving {
		if n.liveness == live && n.capacity > 0 {
			liveNodes++
		} else if n.liveness == stale && (n.link != nil || !n.reported) && k.now.Sub(n.heard) < arrivalTime {
			arriving++
		}
	}
	switch {
	case arriving > 0 || len(k.nodes) == 0 && k.now.Sub(k.started) < arrivalTime:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "waiting for datanodes to report")
	case slices.ContainsFunc(k.serving, hasHungRoom):
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "waiting for disks that do not answer: see `dfs status`")
	case liveNodes < required:
		return rpc.Errorf(rpc.Code_NO_DATANODES, "a write needs %d live datanodes with working disks, and there are %d: see `dfs status`", required, liveNodes)
	}
	return rpc.Errorf(rpc.Code_NO_SPACE, "fewer than %d datanodes have room: delete files and run `dfs trash empty`, or add disks", required)
}

func infos(nodes []*node) []*rpc.Datanode {
	list := make([]*rpc.Datanode, len(nodes))
	for i, n := range nodes {
		list[i] = n.info
	}
	return list
}
