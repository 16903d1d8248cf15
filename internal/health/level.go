package health

import (
	"fmt"

	"dfs/rpc"
)

// Below names the nodes that keep a cluster from a feature level: those that run an
// older version, and those that have not said which they run. Every namenode counts,
// because one that is down could return to a log that it cannot apply. A datanode counts
// until it is dead or decommissioned.
func Below(level rpc.Level, namenodes []*rpc.NamenodeStatus, datanodes []*rpc.DatanodeStatus) (old, silent []string) {
	add := func(name string, supported uint32) {
		if supported == 0 {
			silent = append(silent, name)
		} else if rpc.Level(supported) < level {
			old = append(old, name)
		}
	}
	for _, node := range namenodes {
		add(node.Name, node.Level)
	}
	for _, node := range datanodes {
		if node.State != "dead" && node.State != "decommissioned" {
			add(node.Node.GetName(), node.Level)
		}
	}
	return old, silent
}

// newestLevel returns the highest feature level that any node supports.
func newestLevel(status *rpc.ClusterStatus) rpc.Level {
	var newest uint32
	for _, node := range status.Namenodes {
		newest = max(newest, node.Level)
	}
	for _, node := range status.Datanodes {
		newest = max(newest, node.Level)
	}
	return rpc.LevelOf(newest)
}

func (r *Report) featureLevel(status *rpc.ClusterStatus) {
	level, newest := rpc.LevelOf(status.Level), newestLevel(status)
	what := fmt.Sprintf("the cluster stays at feature level %d, without the features of level %d", level, newest)
	switch old, silent := Below(newest, status.Namenodes, status.Datanodes); {
	case status.LevelHeld && status.UpgradeStarted == 0:
		r.add(Note, what+", so that the version of before the rollback can run",
			"Go back to the old package or, to stay with this one, run: dfs admin upgrade finalize")
	case len(old) > 0:
		r.add(Note, namesWithVerb(old)+" running an older version of dfs", "Install the new one, and restart one node at a time.")
	case level < newest && len(silent) > 0:
		r.add(Note, what+", as "+namesWithVerb(silent)+" not known to support it", "Start each, or remove it from the cluster.")
	}
}
