package repair

import (
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/nn/blockmap"
	"dfs/rpc"
)

const (
	// A longer gap between Ticks means that the namenode itself was paused.
	longestGap = 10 * TickInterval
	// pickHalfLife is how fast placement forgets where it has put blocks.
	pickHalfLife = 30 * time.Second
	// orderTimeout is how long a node may go without finishing any of its orders,
	// beyond the time that the bandwidth limit explains.
	orderTimeout = 10 * time.Minute
)

// livenessMonitor opens and ends the datanodes' streams, and moves the nodes between
// stale, live and dead. No other type changes a node's stream or liveness.
type livenessMonitor struct {
	env      *env
	nodes    *registry
	replicas *replicaMap
	tasks    *taskTable
	scans    *scanRequests

	checked     time.Time // when check last looked at the nodes
	picksHalved time.Time
}

// attach opens a stream for a node, and ends its older one.
func (m *livenessMonitor) attach(registration *rpc.Registration) (*Stream, error) {
	name := registration.Node.GetName()
	n := m.nodes.findOrAdd(name)
	m.endStream(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s has opened a newer stream", name))
	m.nodes.setInfo(n, registration.Node)
	if n.liveness == dead {
		m.revive(n)
	}
	m.nodes.regroup()
	holder, ok := m.replicas.addHolder(n)
	if !ok {
		return nil, rpc.Errorf(rpc.Code_UNAVAILABLE, "no room for datanode %s: a namenode follows at most %d streams", name, blockmap.MaxHolder)
	}
	m.noteHeard(n)
	n.version, n.level = registration.Version, rpc.LevelOf(registration.Level)
	n.stream = &Stream{node: n, holder: holder, wake: wake.New()}
	return n.stream, nil
}

// endStream ends a node's stream, if it has one. The stream's orders are forgotten:
// a datanode finishes or drops them before it sends its next full report.
func (m *livenessMonitor) endStream(n *node, why error) {
	if n.stream == nil {
		return
	}
	if n.liveness == live {
		n.heard = m.env.now
		m.makeStale(n, why.Error())
	}
	m.scans.requestNode(n) // for the replicas of an unfinished full report, and those it was to delete
	n.stream.end(why)
	n.stream = nil
}

// remove forgets a node that has left the registry, with its replicas.
func (m *livenessMonitor) remove(n *node) {
	m.endStream(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s was dropped from the cluster", n.name()))
	m.replicas.dropHolders(n, 0)
}

func (m *livenessMonitor) noteHeard(n *node) {
	n.heard, n.allowedSilence = m.env.now, m.env.staleAfter()
}

// makeLive is for a stale node that was just heard, and whose full report is complete.
func (m *livenessMonitor) makeLive(n *node) {
	if n.reported {
		m.env.logger.Info("datanode is back", "datanode", n.name())
	}
	m.nodes.markReported(n)
	n.liveness = live
	m.scans.requestNode(n)
}

// makeStale logs no warning, because every restart of a datanode comes this way.
func (m *livenessMonitor) makeStale(n *node, why string) {
	m.env.logger.Info("datanode is stale", "datanode", n.name(), "cause", why)
	n.liveness = stale
	m.tasks.abandon(n.stream)
	m.scans.requestNode(n)
}

// revive makes a dead node stale. If all nodes were dead, the cluster is being
// switched on again, so the others get another dead_after to connect.
func (m *livenessMonitor) revive(returned *node) {
	outage := !slices.ContainsFunc(m.nodes.all, func(n *node) bool { return n.liveness != dead })
	for _, n := range m.nodes.all {
		if n == returned || outage {
			n.liveness, n.heard = stale, m.env.now
		}
	}
	m.scans.request(fullScan)
}

// check applies the passing of time to the nodes.
func (m *livenessMonitor) check() {
	now := m.env.now
	gap := now.Sub(m.checked)
	if gap < TickInterval/2 {
		return
	}
	m.checked = now
	halvePicks := now.Sub(m.picksHalved) >= pickHalfLife
	if halvePicks {
		m.picksHalved = now
	}
	changed := false
	for _, n := range m.nodes.all {
		if gap > longestGap && n.liveness != dead {
			// The namenode was not listening, so the gap does not count as the node's silence.
			n.heard = n.heard.Add(min(gap, now.Sub(n.heard)))
		}
		if halvePicks {
			n.picks /= 2
		}
		changed = m.nodes.updateDuty(n) || changed
		changed = m.checkSilence(n) || changed
		if n.liveness == live {
			m.checkOrders(n)
		}
	}
	if changed {
		m.nodes.regroup()
	}
	m.nodes.updateAverages()
}

func (m *livenessMonitor) checkSilence(n *node) (died bool) {
	silence := m.env.now.Sub(n.heard)
	// A node that has not yet learnt of a shorter heartbeat interval keeps to the old one.
	if n.liveness == dead || n.stream != nil && silence <= max(n.allowedSilence, m.env.staleAfter()) {
		return false
	}
	if n.liveness == live {
		m.makeStale(n, "it has missed three heartbeats")
	}
	if silence < settings.DeadAfter.Get(m.env.settings) {
		return false
	}
	if n.serves() {
		m.env.logger.Warn("datanode is dead: its blocks will be copied", "datanode", n.name(), "silent", silence.Round(time.Second))
	}
	// Its replicas may be forgotten now, so it must send a full report if it returns.
	m.endStream(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s was silent for too long", n.name()))
	n.liveness = dead
	m.scans.request(fullScan)
	return true
}

// checkOrders ends the stream of a live node that has stopped carrying out orders. It is
// not safe to repeat an order, but a new stream starts with a full report.
func (m *livenessMonitor) checkOrders(n *node) {
	taskTimeout := orderTimeout
	if bandwidth := settings.RepairBandwidth.Get(m.env.settings); bandwidth > 0 {
		taskTimeout += time.Duration(min(16*n.pending.inbound/bandwidth, 1<<30)) * time.Second
	}
	deletions, tasks := n.stream.stalledFor(m.env.now)
	if deletions > orderTimeout || tasks > taskTimeout {
		m.endStream(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s has not carried out its orders: check its disks", n.name()))
	}
}
