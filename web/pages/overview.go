package pages

import (
	"dfs/gateway"
	"dfs/internal/health"
	"dfs/rpc"
)

// maxNamedNodes is how many datanodes are drawn with their names. More become small cells.
const maxNamedNodes = 48

type overviewView struct {
	health.Status
	Space   []spaceShare
	Charts  []chart
	Jobs    []jobView
	Racks   []rackView
	States  []stateCount
	Compact bool
}

func (r *request) overview() error {
	if subdir := gateway.Bearer(r.ctx).GetSubdir(); len(subdir) > 0 { // a confined user has no view of the cluster
		return r.redirect(routeURL("files", string(subdir)))
	}
	status, activity, err := r.statusAndActivity()
	if err != nil {
		return err
	}
	nodes := describeNodes(status)
	return r.render("overview", "Overview", overviewView{
		Status: health.Describe(status), Space: shareSpace(status), Charts: drawCharts(activity), Jobs: describeJobs(activity.Jobs),
		Racks: byRack(nodes), States: countStates(nodes), Compact: len(nodes) > maxNamedNodes,
	})
}

// spaceShare is one segment of the capacity bar. Start and Width are in percent.
type spaceShare struct {
	Class, Label string
	Bytes        uint64
	Start, Width float64
}

func shareSpace(status *rpc.ClusterStatus) []spaceShare {
	space := health.SpaceOf(status)
	shares := []spaceShare{
		{Class: "first", Label: "Files", Bytes: space.Used - space.Trash},
		{Class: "second", Label: "Trash", Bytes: space.Trash},
		{Class: "other", Label: "Other data", Bytes: space.Capacity - min(space.Used+space.Free, space.Capacity)},
		{Class: "free", Label: "Free", Bytes: space.Free},
	}
	start := 0.0
	for i := range shares {
		if part := &shares[i]; part.Bytes > 0 {
			const minWidth = 0.4 // so that a small share is still visible
			part.Start, part.Width = start, max(minWidth, share(part.Bytes, space.Capacity))
			start += part.Width
		}
	}
	return shares
}

type jobView struct {
	What, Left string
	Done       float64
}

func describeJobs(jobs []*rpc.Job) (views []jobView) {
	for _, job := range jobs {
		view := jobView{Left: count(job.Left, "block"), Done: share(job.Total-job.Left, job.Total)}
		switch job.Kind {
		case rpc.Job_REPAIR:
			view.What = "Repair"
		case rpc.Job_CONVERT:
			view.What = "Erasure coding"
		case rpc.Job_BALANCE:
			view.What, view.Left = "Balancing", size(job.Left)
		case rpc.Job_DECOMMISSION:
			view.What = "Decommissioning " + job.Node
		case rpc.Job_MAINTENANCE:
			view.What = "Preparing " + job.Node + " for maintenance"
		}
		views = append(views, view)
	}
	return views
}
