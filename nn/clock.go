package nn

import (
	"time"

	"dfs/internal/clock"
	"dfs/internal/monitor"
	"dfs/internal/settings"
	"dfs/rpc"
)

// A namenode has three clocks. Silence, as of leases and datanodes, is timed by the
// monotonic clock. What is kept for a time expires by the steadyClock. Dates, as of files,
// tokens and certificates, come from s.clock.Now: the time that most nodes agree on.

// leastSilence is the least time for which a silent node's clock counts in a vote.
const leastSilence = 10 * time.Second

// hearClock notes what another node's clock shows.
func (s *server) hearClock(role rpc.Role, name string, shown int64) {
	if s.clock.Hear(clock.Node{Role: role, Name: name}, shown) {
		s.agreeOnTime()
	}
}

func (s *server) agreeOnTime() {
	if s.clock.Vote(max(leastSilence, 3*settings.HeartbeatInterval.Get(s.state.Settings()))) {
		s.logger.Warn("a clock has jumped, or this namenode's differs from most", "ahead_of_most", -s.clock.Correction().Round(time.Second))
		s.news.raise() // the datanodes need the time to judge block tokens
	}
}

// addClockOffsets says in a status how far each node's clock is from the agreed one.
func (s *server) addClockOffsets(status *rpc.ClusterStatus) {
	offset := func(role rpc.Role, name string) *int64 {
		if role == rpc.RoleNamenode && name == s.config.Name {
			return new(int64(-s.clock.Correction()))
		}
		if ahead, known := s.clock.Offset(clock.Node{Role: role, Name: name}); known {
			return new(int64(ahead))
		}
		return nil
	}
	for _, node := range status.Namenodes {
		node.ClockOffset = offset(rpc.RoleNamenode, node.Name)
	}
	for _, node := range status.Datanodes {
		node.ClockOffset = offset(rpc.RoleDatanode, node.Node.GetName())
		if node.LastHeard != 0 {
			node.LastHeard += int64(s.clock.Correction())
		}
	}
}

func collectClocks(out monitor.Samples, status *rpc.ClusterStatus) {
	gauge := func(role rpc.Role, name string, offset *int64) {
		if offset != nil {
			out.Gauge("dfs_cluster_clock_offset_seconds", "How far a node's clock is ahead of the time that most nodes agree on.",
				time.Duration(*offset).Seconds(), "role", string(role), "node", name)
		}
	}
	for _, node := range status.Namenodes {
		gauge(rpc.RoleNamenode, node.Name, node.ClockOffset)
	}
	for _, node := range status.Datanodes {
		gauge(rpc.RoleDatanode, node.Node.GetName(), node.ClockOffset)
	}
}
