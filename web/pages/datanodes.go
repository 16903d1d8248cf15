package pages

import (
	"cmp"
	"slices"
	"strings"

	"dfs/internal/health"
	"dfs/rpc"
)

type nodeView struct {
	*rpc.DatanodeStatus
	Name, Rack, Tone string
	Facts            health.Facts
	// Fill is the share, in percent, of the node's room for replicas that they take.
	Fill     float64
	Replicas uint64
	// WorstDisks counts the disks that are in the worst state, and is nil if all are well.
	WorstDisks *diskCount
}

type diskCount struct {
	State string
	Disks uint64
}

func describeNodes(status *rpc.ClusterStatus) (nodes []nodeView) {
	for _, node := range status.Datanodes {
		view := nodeView{
			DatanodeStatus: node, Name: node.Node.GetName(), Rack: node.Node.GetPlace().GetRack(),
			Facts: health.OfDatanode(node).Facts, Tone: tone(node.State), Fill: share(node.UsedBytes, node.UsedBytes+node.FreeBytes),
		}
		for _, disk := range node.Disks {
			view.Replicas += disk.Replicas
		}
		for _, state := range []string{health.DiskFailed, health.DiskHung, health.DiskSlow, health.DiskDraining} {
			if count := health.CountDisks(node, state); count > 0 {
				view.WorstDisks = &diskCount{state, uint64(count)}
				break
			}
		}
		const nearlyFull = 95
		if view.Tone == "ok" && (view.WorstDisks != nil || view.Fill > nearlyFull) {
			view.Tone = "warning"
		}
		nodes = append(nodes, view)
	}
	slices.SortFunc(nodes, func(a, b nodeView) int { return cmp.Or(compareNames(a.Rack, b.Rack), compareNames(a.Name, b.Name)) })
	return nodes
}

// compareNames orders names so that dn2 comes before dn10.
func compareNames(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(cmp.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

type rackView struct {
	Name  string
	Nodes []nodeView
	Used  uint64
}

// byRack groups nodes that are in the order of their racks.
func byRack(nodes []nodeView) (racks []rackView) {
	for _, node := range nodes {
		if len(racks) == 0 || racks[len(racks)-1].Name != node.Rack {
			racks = append(racks, rackView{Name: node.Rack})
		}
		rack := &racks[len(racks)-1]
		rack.Nodes, rack.Used = append(rack.Nodes, node), rack.Used+node.UsedBytes
	}
	return racks
}

type stateCount struct {
	State string
	Nodes int
}

// countStates counts the nodes in each state, the commonest first.
func countStates(nodes []nodeView) (counts []stateCount) {
	byState := map[string]int{}
	for _, node := range nodes {
		byState[node.State]++
	}
	for state, nodes := range byState {
		counts = append(counts, stateCount{state, nodes})
	}
	slices.SortFunc(counts, func(a, b stateCount) int { return cmp.Or(b.Nodes-a.Nodes, cmp.Compare(a.State, b.State)) })
	return counts
}

type datanodesView struct {
	Nodes  []nodeView
	States []stateCount
}

func (r *request) datanodes() error {
	status, err := r.status()
	if err != nil {
		return err
	}
	nodes, worstFirst := describeNodes(status), []string{"danger", "warning", "note", "ok"}
	slices.SortStableFunc(nodes, func(a, b nodeView) int { return slices.Index(worstFirst, a.Tone) - slices.Index(worstFirst, b.Tone) })
	return r.render("datanodes", "Datanodes", datanodesView{nodes, countStates(nodes)})
}

type datanodeView struct {
	nodeView
	DiskViews []diskView
	Problem   health.Problem
}

type diskView struct {
	*rpc.Disk
	Fill, Scrub float64
	State       string
	Problem     health.Problem
}

func (r *request) datanode() error {
	status, err := r.status()
	if err != nil {
		return err
	}
	name, nodes := r.http.PathValue("name"), describeNodes(status)
	at := slices.IndexFunc(nodes, func(node nodeView) bool { return node.Name == name })
	if at < 0 {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "there is no datanode %q", name)
	}
	view := datanodeView{nodeView: nodes[at], Problem: health.DatanodeProblem(status, nodes[at].DatanodeStatus)}
	for _, disk := range view.Disks {
		view.DiskViews = append(view.DiskViews, diskView{
			Disk: disk, Fill: share(disk.UsedBytes, disk.UsedBytes+disk.FreeBytes), Scrub: 100 * disk.Scrubbed,
			State: health.DiskState(disk), Problem: health.DiskProblem(status, view.DatanodeStatus, disk),
		})
	}
	return r.render("datanode", name, view)
}
