package health

import (
	"fmt"

	"dfs/internal/printable"
	"dfs/rpc"
)

// Space is the room on the live datanodes, counting every replica.
type Space struct {
	Capacity, Used, Free uint64
	// Trash is the part of Used that the trash takes.
	Trash uint64
}

// SpaceOf adds up the live datanodes. A file system that several of them use counts once.
func SpaceOf(status *rpc.ClusterStatus) (space Space) {
	shared := rpc.FileSystems{}
	for _, node := range status.Datanodes {
		if node.State == "live" {
			shared.Add(node.Disks)
		}
	}
	for _, node := range status.Datanodes {
		if node.State == "live" {
			othersCapacity, othersFree := shared.Surplus(node.Disks)
			space.Capacity += node.CapacityBytes - min(othersCapacity, node.CapacityBytes)
			space.Used += node.UsedBytes
			space.Free += node.FreeBytes - min(othersFree, node.FreeBytes)
		}
	}
	// The namespace counts the replicas on nodes that are down too. Files and trash lack them alike.
	space.Trash = status.GetTrash().GetRawBytes()
	if all := space.Trash + status.GetUsage().GetRawBytes(); all > space.Used {
		space.Trash = uint64(float64(space.Used) * (float64(space.Trash) / float64(all)))
	}
	return space
}

// IsLow says that under a twentieth is free.
func (s Space) IsLow() bool { return s.Free < s.Capacity/20 }

func (r *Report) space(status *rpc.ClusterStatus) {
	if space := SpaceOf(status); space.IsLow() {
		r.add(Warning, "the datanodes have only "+printable.Size(space.Free)+" free", spaceAdvice(status))
	}
}

func spaceAdvice(status *rpc.ClusterStatus) string {
	advice := "Delete files, or add disks or datanodes."
	if trash := status.GetTrash().GetBytes(); trash > 0 {
		advice += fmt.Sprintf(" The trash holds %s. dfs status says whose it is, and dfs trash empty --user NAME frees one user's.", printable.Size(trash))
	}
	return advice
}
