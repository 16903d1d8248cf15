package health

import (
	"fmt"
	"slices"

	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// datanodesIn returns the datanodes that are in a state.
func datanodesIn(status *rpc.ClusterStatus, state string) (names []string) {
	for _, node := range status.Datanodes {
		if node.State == state {
			names = append(names, node.Node.GetName())
		}
	}
	return names
}

// isDown says that a datanode's replicas cannot be read, and may be needed.
func isDown(node *rpc.DatanodeStatus) bool {
	return node.State == "stale" || node.State == "dead" || node.Silent && node.State != "decommissioned"
}

func downDatanodes(status *rpc.ClusterStatus) (names []string) {
	for _, node := range status.Datanodes {
		if isDown(node) {
			names = append(names, node.Node.GetName())
		}
	}
	return names
}

// datanodeProblem is a Problem without its subject, so that nodes with the same one can be named together.
type datanodeProblem struct {
	level Level
	what  string
}

// judgeDatanode returns what is wrong with a datanode, apart from its disks, and what to do.
func judgeDatanode(status *rpc.ClusterStatus, node *rpc.DatanodeStatus) (problem datanodeProblem, advice string) {
	facts := OfDatanode(node)
	forget := printable.Shell("dfs", "admin", "forget", facts.Name)
	if node.Unreachable != "" && node.State != "decommissioned" && node.State != "maintenance" {
		return datanodeProblem{Danger, "running, but cannot be reached for reading or writing"},
			fmt.Sprintf("Its address is %s (%s). Open that port in the firewall. If the address has changed, %s.",
				facts.Address, node.Unreachable, facts.rejoinCommands(" --address NEW-ADDRESS"))
	}
	switch node.State {
	case "dead":
		return datanodeProblem{Warning, "dead"}, "If it is gone for good, run " + forget + ". If not, " + facts.startAdvice()
	case "stale":
		return datanodeProblem{Warning, "not answering"}, "If it is running, check its machine and its network. If not, " + facts.startAdvice()
	case "decommissioning":
		return judgeDuty(status, node, "being decommissioned", "decommissioned")
	case "decommissioned":
		return datanodeProblem{Note, "decommissioned"}, "Switch it off, and run: " + forget
	case "entering-maintenance":
		return judgeDuty(status, node, "entering maintenance", "maintenance")
	case "maintenance":
		return datanodeProblem{Note, "in maintenance"}, "When it is back, run: " + printable.Shell("dfs", "admin", "maintenance", facts.Name, "--end")
	}
	return datanodeProblem{}, ""
}

// judgeDuty is judgeDatanode for a node whose blocks must be copied before it can be switched off.
func judgeDuty(status *rpc.ClusterStatus, node *rpc.DatanodeStatus, doing, goal string) (problem datanodeProblem, advice string) {
	if node.Silent {
		return datanodeProblem{Warning, "not answering, while " + doing},
			"Its blocks are copied from other replicas, where there are any. To bring it back, " + OfDatanode(node).startAdvice()
	}
	stalled := node.BlocksToMove > 0 && status.GetHealth().GetTasks() == 0
	switch targets := len(writableDatanodes(status)); {
	case stalled && node.State == "decommissioning" && targets < int(node.WidestBlock):
		return datanodeProblem{Warning, doing + ", with nowhere to copy to"},
			fmt.Sprintf("Some of its blocks need %d datanodes, and %d can take replicas. Add datanodes or disks, give those files fewer replicas or shards, or run: %s",
				node.WidestBlock, targets, printable.Shell("dfs", "admin", "decommission", node.Node.GetName(), "--cancel"))
	case stalled && targets == 0:
		return datanodeProblem{Warning, doing + ", with nowhere to copy to"}, "No other datanode can take replicas. Start or add one, or delete files."
	case stalled:
		return datanodeProblem{Note, doing}, "Keep it running until it shows as " + goal +
			". Nothing is being copied just now. If that lasts, close the files that are being written, and see that the other datanodes have room."
	}
	return datanodeProblem{Note, doing}, "Keep it running until it shows as " + goal + "."
}

// DatanodeProblem says what an admin should know of a datanode. Its level is OK if that is nothing.
func DatanodeProblem(status *rpc.ClusterStatus, node *rpc.DatanodeStatus) Problem {
	problem, advice := judgeDatanode(status, node)
	return Problem{problem.level, node.Node.GetName() + " is " + problem.what, advice}
}

func (r *Report) datanodes(status *rpc.ClusterStatus) {
	type kind struct {
		datanodeProblem
		advice string
		nodes  nodeGroup
	}
	var kinds []kind
	for _, node := range status.Datanodes {
		problem, advice := judgeDatanode(status, node)
		if problem.level == OK {
			continue
		}
		at := slices.IndexFunc(kinds, func(k kind) bool { return k.datanodeProblem == problem })
		if at < 0 {
			at, kinds = len(kinds), append(kinds, kind{datanodeProblem: problem, advice: advice})
		}
		kinds[at].nodes.add(OfDatanode(node))
	}
	for _, kind := range kinds {
		r.addGroup(kind.level, kind.nodes, kind.what, kind.advice)
	}
}

// obstacle says why a live datanode takes no writes, or is "" if it takes them.
func obstacle(node *rpc.DatanodeStatus) string {
	switch working := CountDisks(node, DiskOK) + CountDisks(node, DiskSlow); {
	case working == 0 && CountDisks(node, DiskHung) > 0:
		return "are hung"
	case working == 0 && len(node.Disks) > 0:
		return "are out of use"
	case node.FreeBytes <= rpc.RepairHeadroom(node.UsedBytes+node.FreeBytes):
		return "are full"
	}
	return ""
}

func writableDatanodes(status *rpc.ClusterStatus) []*rpc.DatanodeStatus {
	return slices.DeleteFunc(slices.Clone(status.Datanodes), func(node *rpc.DatanodeStatus) bool { return node.State != "live" || obstacle(node) != "" })
}

// writes finds out whether enough datanodes are left for a write.
func (r *Report) writes(status *rpc.ClusterStatus) {
	needed := min(2, settings.Replication.Get(status.Settings), max(1, len(status.Datanodes)))
	if len(writableDatanodes(status)) >= needed || status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING {
		return
	}
	if live := len(datanodesIn(status, "live")); live < needed {
		r.add(Danger, "nothing can be written with "+printable.Count(live, "live datanode"), "Start or add datanodes.")
		return
	}
	blocked := map[string][]string{}
	for _, node := range status.Datanodes {
		if node.State == "live" {
			blocked[obstacle(node)] = append(blocked[obstacle(node)], node.Node.GetName())
		}
	}
	for _, cause := range []struct{ obstacle, advice string }{
		{"are hung", "Writes wait for up to io_timeout. Check those disks."},
		{"are out of use", "Mend or replace those disks, or add datanodes."},
		{"are full", spaceAdvice(status)},
	} {
		if names := blocked[cause.obstacle]; len(names) > 0 {
			r.add(Danger, "nothing can be written while the disks of "+listNames(names)+" "+cause.obstacle, cause.advice)
		}
	}
}
