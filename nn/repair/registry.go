package repair

import (
	"slices"
	"time"

	"dfs/nn/placement"
	"dfs/rpc"
)

// registry is the list of datanodes, with their places and duties. When a change to
// a node affects its blocks, the registry requests a scan.
type registry struct {
	env   *env
	scans *scanRequests

	all    []*node
	byName map[string]*node
	racks  map[string]placement.Rack

	// These follow from the nodes. Call regroup after a change of place or duty, a death or a revival.
	serving   []*node            // in service and not dead, in random order
	onMachine map[string][]*node // the serving nodes of each machine
	topology  *placement.Topology
	awaited   int // see node.awaited

	// These are set by updateAverages.
	meanStreams int           // the mean load of the live nodes
	usualDelay  time.Duration // the median, over the live and serving nodes, of the quickest disk's delay
}

func newRegistry(env *env, scans *scanRequests) *registry {
	return &registry{
		env:      env,
		scans:    scans,
		byName:   map[string]*node{},
		racks:    map[string]placement.Rack{},
		topology: &placement.Topology{},
	}
}

// setRecords takes the edit log's records of the datanodes. It removes and returns the
// nodes that had a record and no longer have one.
func (r *registry) setRecords(records []*rpc.DatanodeRecord, now time.Time) (removed []*node) {
	listed := map[*node]bool{}
	for _, record := range records {
		n := r.findOrAdd(record.Node.GetName())
		if len(n.holders) == 0 { // otherwise it has registered, which is newer than the record
			r.setInfo(n, record.Node)
		}
		listed[n] = true
		n.duty.setRecord(record, now)
		r.updateDuty(n)
	}
	r.all = slices.DeleteFunc(r.all, func(n *node) bool {
		if n.duty.record == nil || listed[n] {
			return false
		}
		removed = append(removed, n)
		delete(r.byName, n.name())
		r.scans.request(fullScan)
		return true
	})
	r.regroup()
	return removed
}

func (r *registry) findOrAdd(name string) *node {
	n := r.byName[name]
	if n == nil {
		n = &node{heard: r.env.now}
		r.byName[name] = n
		r.all = append(r.all, n)
	}
	return n
}

func (r *registry) setInfo(n *node, info *rpc.Datanode) {
	name := info.GetPlace().GetRack()
	rack, ok := r.racks[name]
	if !ok {
		rack = placement.Rack(len(r.racks))
		r.racks[name] = rack
	}
	if n.info == nil || n.rack != rack {
		r.scans.request(fullScan) // the rack rule may now ask more, or less, of any block
	}
	n.info, n.rack = info, rack
}

func (r *registry) updateDuty(n *node) (changed bool) {
	if !n.duty.update(r.env.now) {
		return false
	}
	r.scans.requestNode(n)
	r.scans.request(fullScan)
	return true
}

// regroup recomputes what follows from the nodes' places, duties and deaths.
func (r *registry) regroup() {
	r.serving, r.onMachine, r.awaited = nil, map[string][]*node{}, 0
	for _, n := range r.all {
		if n.awaited() {
			r.awaited++
		}
		if !n.serves() || n.liveness == dead {
			continue
		}
		r.serving = append(r.serving, n)
		if machine := n.info.GetPlace().GetMachine(); machine != "" {
			r.onMachine[machine] = append(r.onMachine[machine], n)
		}
	}
	r.env.random.Shuffle(len(r.serving), func(i, j int) { r.serving[i], r.serving[j] = r.serving[j], r.serving[i] })
	r.topology = placement.NewTopology(r.serving)
}

// markReported notes that a node has completed a full report.
func (r *registry) markReported(n *node) {
	if n.awaited() {
		r.awaited--
	}
	n.reported = true
}

// updateAverages recomputes the load and the disk delay that each node is compared with.
func (r *registry) updateAverages() {
	var streams, liveNodes int
	var delays []time.Duration
	for _, n := range r.all {
		if n.liveness != live {
			continue
		}
		liveNodes++
		streams += int(n.load.GetStreams())
		if delay, ok := n.disks.leastDelay(); ok && n.serves() {
			delays = append(delays, delay)
		}
	}
	r.meanStreams = streams / max(liveNodes, 1)

	var usual time.Duration
	if len(delays) > 0 {
		slices.Sort(delays)
		usual = delays[(len(delays)-1)/2]
	}
	if usual != r.usualDelay {
		r.usualDelay = usual
		for _, n := range r.all {
			r.updatePaces(n)
		}
	}
}

func (r *registry) updatePaces(n *node) {
	if n.disks.updatePaces(r.usualDelay) {
		r.scans.requestNode(n) // a replica on a node with a hung disk is not proven
	}
}

// reset forgets the work that the last term gave the nodes. A node that is not in service
// is scanned again, because each leader needs its own proof that the node can be switched off.
func (r *registry) reset() {
	for _, n := range r.all {
		n.pending = pendingWork{}
		if !n.serves() {
			r.scans.requestNode(n)
		}
		if n.stream != nil {
			for _, t := range n.stream.orders.tasks {
				t.report(errTaskAbandoned)
			}
			n.stream.orders = orders{}
		}
	}
}

// checkCoding refuses a policy that has more shards than there are nodes in service.
func (r *registry) checkCoding(coding *rpc.Coding) error {
	if len(r.serving) < coding.Shards() {
		return rpc.Errorf(rpc.Code_INVALID, "%s needs %d datanodes, one for each shard, and the cluster has %d in service: add datanodes or choose a narrower policy",
			coding.Name(), coding.Shards(), len(r.serving))
	}
	return nil
}
