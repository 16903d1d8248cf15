package nn

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/config"
	"dfs/internal/monitor"
	"dfs/nn/metrics"
	"dfs/nn/upgrade"
	"dfs/rpc"
)

// status gathers what each part knows of the cluster.
func (s *server) status(t *term) *rpc.ClusterStatus {
	s.checkStarted()
	mode := t.safeMode.Current()
	status := &rpc.ClusterStatus{
		Cluster:        s.state.Cluster(),
		Leader:         s.config.Name,
		SafeMode:       mode,
		SafeModeReason: t.safeMode.Explain(mode),
		Http:           s.config.HTTP,
		Health:         s.keeper.Health(),
		Namenodes:      s.namenodes(t),
		Datanodes:      s.keeper.Nodes(),
		Settings:       s.state.Settings(),
		UpgradeStarted: s.state.UpgradeStarted(),
		Level:          uint32(s.state.Level()),
		LevelHeld:      upgrade.LevelIsHeld(s.state),
		StatesSplit:    t.comparison.Split(),
		Sessions:       uint64(len(s.state.Sessions())),
	}
	status.Usage, status.Trash = s.state.Usage()
	s.agreed.AddOffsets(status)
	s.trust.AddExpiries(status)
	for _, node := range status.Namenodes {
		node.Folder = s.folderOf(rpc.RoleNamenode, node.Name, node.Endpoint)
	}
	for _, node := range status.Datanodes {
		node.Folder = s.folderOf(rpc.RoleDatanode, node.Node.GetName(), node.Node.GetEndpoint())
	}
	return status
}

// folderOf returns the folder of a node, which may be down, or "" if it is in no usual place.
// A node's socket is named after its folder, so that confirms a guess.
func (s *server) folderOf(role rpc.Role, name string, endpoint *rpc.Endpoint) string {
	for _, sibling := range []string{name, string(role)} {
		if folder := filepath.Join(filepath.Dir(s.config.Dir), sibling); config.Socket(folder) == endpoint.GetSocket() {
			return folder
		}
	}
	return ""
}

// namenodes describes the members of the log, with what they say of themselves.
func (s *server) namenodes(t *term) []*rpc.NamenodeStatus {
	members := s.log.Members()
	for _, member := range members {
		report := t.peers.Of(member.Name)
		member.Version, member.Level, member.State = report.GetVersion(), report.GetLevel(), report.GetState()
		member.Divergence = s.divergence.Of(member.Name)
	}
	return members
}

// registerMetrics gives the monitor this namenode's metrics. The log must be open.
func (s *server) registerMetrics() {
	s.config.Monitor.Watch(s.ready, slices.Concat(s.requests.Collectors(), s.recalls.Collectors(), s.compacted.Collectors(), []prometheus.Collector{monitor.Collector(s.collect)})...)
}

// ready answers the readiness probe.
func (s *server) ready() error {
	switch {
	case s.log.Stuck():
		return errors.New("its edit log is stuck: check its disk")
	case s.log.Leader() == nil:
		return errors.New("no namenode leads")
	case !s.safeMode.HasStarted():
		_, progress := s.keeper.Reported()
		return errors.New("it is starting: " + progress)
	}
	return nil
}

func (s *server) collect(out monitor.Samples) {
	t := s.leading()
	metrics.CollectNode(out, t != nil, s.state.Index())
	if t != nil {
		metrics.CollectCluster(out, s.status(t), s.activity.Totals())
		t.delegations.Collect(out)
		t.compactor.Collect(out)
	}
}
