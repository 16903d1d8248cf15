package health

import (
	"fmt"

	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// The states of a disk.
const (
	DiskOK       = "ok"
	DiskSlow     = "slow"
	DiskHung     = "hung"
	DiskFailed   = "failed"
	DiskDraining = "draining"
	DiskDrained  = "drained"
)

// DiskState returns the state that matters most, for a disk that is in several.
func DiskState(disk *rpc.Disk) string {
	switch {
	case disk.Pace == rpc.Disk_HUNG:
		return DiskHung
	case disk.Failure != "":
		return DiskFailed
	case disk.Removal == rpc.Disk_DRAINED:
		return DiskDrained
	case disk.Removal == rpc.Disk_DRAINING:
		return DiskDraining
	case disk.Pace == rpc.Disk_SLOW:
		return DiskSlow
	}
	return DiskOK
}

// CountDisks returns how many of a datanode's disks are in a state.
func CountDisks(node *rpc.DatanodeStatus, state string) (count int) {
	for _, disk := range node.Disks {
		if DiskState(disk) == state {
			count++
		}
	}
	return count
}

// DiskProblem says what an admin should know of a disk. Its level is OK if that is nothing.
func DiskProblem(status *rpc.ClusterStatus, node *rpc.DatanodeStatus, disk *rpc.Disk) Problem {
	subject := fmt.Sprintf("the disk %s of %s", disk.Path, node.Node.GetName())
	switch DiskState(disk) {
	case DiskFailed:
		return Problem{
			Warning, fmt.Sprintf("%s has failed (%s)", subject, disk.Failure),
			"Mend or replace it, correct the disks in the node's node.toml, and send the node SIGHUP.",
		}
	case DiskHung:
		copies := "Its replicas are copied elsewhere after " + settings.DeadAfter.Format(status.Settings)
		if disk.Failure != "" {
			copies = "Its replicas count as lost"
		}
		return Problem{
			Warning, subject + " is hung, and gets no blocks",
			"Check the disk and the kernel's log. " + copies + ", and it is taken back as soon as it answers.",
		}
	case DiskSlow:
		return Problem{
			Note, fmt.Sprintf("%s is slow (a call takes %s), and gets no blocks", subject, disk.Delay()),
			"It is taken back when it is quick again. If it stays slow, check it, and what else uses it.",
		}
	case DiskDraining:
		what := fmt.Sprintf("%s is being drained, with %s (%s) left", subject, printable.Count(disk.Replicas, "replica"), printable.Size(disk.UsedBytes))
		if disk.LacksRoom {
			return Problem{
				Warning, what + " and no room for them on the node's other disks",
				"Do not pull it yet. Replicas move to other datanodes where they can. If the count stays, add a disk or a datanode, or delete files.",
			}
		}
		return Problem{Note, what, "Do not pull it yet."}
	case DiskDrained:
		return Problem{Note, subject + " is drained, and can be pulled", "Unmount it. This note goes when the node next gets SIGHUP."}
	}
	return Problem{}
}

func (r *Report) disks(status *rpc.ClusterStatus) {
	for _, node := range status.Datanodes {
		for _, disk := range node.Disks {
			if problem := DiskProblem(status, node, disk); problem.Level != OK {
				r.add(problem.Level, problem.What, problem.Advice)
			}
		}
	}
}
