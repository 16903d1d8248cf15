package repair

import (
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/nn/blockmap"
	"dfs/nn/placement"
	"dfs/rpc"
)

const (
	// A longer gap between Ticks means that the namenode itself was held up.
	longestGap = 10 * TickInterval
	// pickHalfLife is how fast placement forgets where it has put blocks.
	pickHalfLife = 30 * time.Second
)

// roster is the datanodes, and what follows from them.
type roster struct {
	nodes  []*node
	byName map[string]*node
	racks  map[string]placement.Rack
	// owners has the node of each holder in the block map. Nil means that the
	// holder's replicas are out of date, and are dropped when next seen.
	owners []*node

	serving     []*node // in service and not dead, in random order
	onMachine   map[string][]*node
	topology    *placement.Topology
	awaited     int
	meanStreams int
	usualDelay  time.Duration // see compareDisks

	// exclusion marks, in node.excluded, the nodes that one choice must pass over.
	exclusion uint64

	watched, faded time.Time
}

func newRoster(now time.Time) roster {
	return roster{
		byName:   map[string]*node{},
		racks:    map[string]placement.Rack{},
		owners:   []*node{nil},
		topology: &placement.Topology{},
		watched:  now,
		faded:    now,
	}
}

// SetNodes takes the logged registry: the known datanodes and their duties. A
// node that has left the registry is forgotten, with its replicas.
func (k *Keeper) SetNodes(records []*rpc.DatanodeRecord, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.advance(now)
	listed := map[*node]bool{}
	for _, record := range records {
		n := k.nodeNamed(record.Node.GetName())
		if len(n.holders) == 0 {
			k.describe(n, record.Node)
		}
		n.record, listed[n] = record, true
		n.dutyEnds = now.Add(time.Duration(record.Until - now.UnixNano()))
		k.updateDuty(n)
	}
	k.nodes = slices.DeleteFunc(k.nodes, func(n *node) bool {
		forgotten := n.record != nil && !listed[n]
		if forgotten {
			k.endLink(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s was dropped from the cluster", n.name()))
			k.retire(n, 0)
			delete(k.byName, n.name())
			k.requestAudit(everyBlock)
		}
		return forgotten
	})
	k.regroup()
}

func (k *Keeper) nodeNamed(name string) *node {
	n := k.byName[name]
	if n == nil {
		n = &node{heard: k.now}
		k.byName[name] = n
		k.nodes = append(k.nodes, n)
	}
	return n
}

func (k *Keeper) describe(n *node, info *rpc.Datanode) {
	name := info.GetPlace().GetRack()
	rack, ok := k.racks[name]
	if !ok {
		rack = placement.Rack(len(k.racks))
		k.racks[name] = rack
	}
	if n.info == nil || n.rack != rack {
		k.requestAudit(everyBlock) // the rack rule may now ask for more, or less
	}
	n.info, n.rack = info, rack
}

func (k *Keeper) updateDuty(n *node) (changed bool) {
	duty, until := n.record.GetDuty(), n.record.GetUntil()
	if duty == rpc.Duty_DUTY_MAINTENANCE && until != 0 && !k.now.Before(n.dutyEnds) {
		duty = rpc.Duty_DUTY_SERVE
	}
	if duty == n.duty {
		return false
	}
	n.duty = duty
	k.touch(n)
	k.requestAudit(everyBlock)
	return true
}

// regroup recomputes what follows from the nodes' places, duties and deaths.
func (k *Keeper) regroup() {
	k.serving, k.onMachine, k.awaited = nil, map[string][]*node{}, 0
	for _, n := range k.nodes {
		if n.awaited() {
			k.awaited++
		}
		if !n.serves() || n.liveness == dead {
			continue
		}
		k.serving = append(k.serving, n)
		if machine := n.info.GetPlace().GetMachine(); machine != "" {
			k.onMachine[machine] = append(k.onMachine[machine], n)
		}
	}
	k.random.Shuffle(len(k.serving), func(i, j int) { k.serving[i], k.serving[j] = k.serving[j], k.serving[i] })
	k.topology = placement.NewTopology(k.serving)
}

// addHolder gives a node's new stream a name in the block map.
func (k *Keeper) addHolder(n *node) bool {
	n.holders = slices.DeleteFunc(n.holders, func(holder blockmap.Holder) bool {
		empty := k.replicas.Holdings(holder).Replicas == 0
		if empty {
			k.owners[holder] = nil
		}
		return empty
	})
	for index := 1; index <= blockmap.MaxHolder; index++ {
		if index == len(k.owners) {
			k.owners = append(k.owners, nil)
		}
		if holder := blockmap.Holder(index); k.owners[holder] == nil && k.replicas.Holdings(holder).Replicas == 0 {
			k.owners[holder], n.holders = n, append(n.holders, holder)
			return true
		}
	}
	return false
}

// retire disowns the replicas of all but a node's newest few streams.
func (k *Keeper) retire(n *node, keep int) {
	retired := len(n.holders) - keep
	for _, holder := range n.holders[:retired] {
		k.owners[holder] = nil
	}
	n.holders = slices.Delete(n.holders, 0, retired)
}

func (k *Keeper) staleAfter() time.Duration { return 3 * settings.HeartbeatInterval.Get(k.settings) }

// watchNodes applies the passing of time to the nodes.
func (k *Keeper) watchNodes() {
	gap := k.now.Sub(k.watched)
	if gap < TickInterval/2 {
		return
	}
	k.watched = k.now
	fade := k.now.Sub(k.faded) >= pickHalfLife
	if fade {
		k.faded = k.now
	}
	changed, streams, liveNodes := false, 0, 0
	for _, n := range k.nodes {
		if gap > longestGap && n.liveness != dead {
			// It was the namenode that did not listen.
			n.heard = n.heard.Add(min(gap, k.now.Sub(n.heard)))
		}
		if fade {
			n.picks /= 2
		}
		changed = k.updateDuty(n) || changed
		changed = k.judgeSilence(n) || changed
		if n.liveness == live {
			liveNodes++
			streams += int(n.load.GetStreams())
			k.chaseOrders(n)
		}
	}
	k.meanStreams = streams / max(liveNodes, 1)
	if changed {
		k.regroup()
	}
	k.compareDisks()
}

func (k *Keeper) judgeSilence(n *node) (died bool) {
	silence := k.now.Sub(n.heard)
	// A node that has not yet learnt of a shorter interval keeps to the old one.
	if n.liveness == dead || n.link != nil && silence <= max(n.patience, k.staleAfter()) {
		return false
	}
	if n.liveness == live {
		k.makeStale(n, "it has missed three heartbeats")
	}
	if silence < settings.DeadAfter.Get(k.settings) {
		return false
	}
	if n.serves() {
		k.logger.Warn("datanode is dead: its blocks will be copied", "datanode", n.name(), "silent", silence.Round(time.Second))
	}
	// Its replicas may be forgotten now, so it must name them all if it returns.
	k.endLink(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s was silent for too long", n.name()))
	n.liveness = dead
	k.requestAudit(everyBlock)
	return true
}

// makeStale does not warn: every restart of a datanode comes this way.
func (k *Keeper) makeStale(n *node, why string) {
	k.logger.Info("datanode is stale", "datanode", n.name(), "cause", why)
	n.liveness = stale
	k.abandonTasks(n.link)
	k.touch(n)
}

// revive brings a node back from the dead. If all were dead, the cluster is
// being switched on again, and the others get their full time to follow.
func (k *Keeper) revive(returned *node) {
	outage := !slices.ContainsFunc(k.nodes, func(n *node) bool { return n.liveness != dead })
	for _, n := range k.nodes {
		if n == returned || outage {
			n.liveness, n.heard = stale, k.now
		}
	}
	k.requestAudit(everyBlock)
}
