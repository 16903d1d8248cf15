package health

import (
	"encoding/hex"

	"dfs/rpc"
)

// Status is a cluster's status as scripts read it. Fields are added, and never
// renamed or left out.
type Status struct {
	Cluster        string `json:"cluster"`
	Leader         string `json:"leader"`
	SafeMode       bool   `json:"safe_mode"`
	SafeModeReason string `json:"safe_mode_reason"`
	HTTP           string `json:"http"`
	HDFS           string `json:"hdfs"` // the URI of this machine's gateway, or empty
	Health         Report `json:"health"`
	Upgrading      bool   `json:"upgrading"`
	FeatureLevel   uint32 `json:"feature_level"`

	Files         uint64 `json:"files"`
	Directories   uint64 `json:"directories"`
	Bytes         uint64 `json:"bytes"`
	TrashFiles    uint64 `json:"trash_files"`
	TrashBytes    uint64 `json:"trash_bytes"`
	UsedBytes     uint64 `json:"used_bytes"`
	FreeBytes     uint64 `json:"free_bytes"`
	CapacityBytes uint64 `json:"capacity_bytes"`
	Clients       uint64 `json:"clients"`

	Blocks          uint64 `json:"blocks"`
	UnderReplicated uint64 `json:"under_replicated"`
	Missing         uint64 `json:"missing"`
	OverReplicated  uint64 `json:"over_replicated"`
	Misplaced       uint64 `json:"misplaced"`
	CorruptReplicas uint64 `json:"corrupt_replicas"`
	UnknownReplicas uint64 `json:"unknown_replicas"`
	Converting      uint64 `json:"converting"`
	Copying         uint64 `json:"copying"`
	UnbalancedBytes uint64 `json:"unbalanced_bytes"`

	Namenodes []Namenode `json:"namenodes"`
	Datanodes []Datanode `json:"datanodes"`
}

// Namenode is one namenode of a Status.
type Namenode struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Lag   uint64 `json:"lag"`
	// StateHash is that of its whole state after the log entry StateIndex.
	StateHash  string `json:"state_hash"`
	StateIndex uint64 `json:"state_index"`
	HTTP       string `json:"http"`
	Facts
}

// Datanode is one datanode of a Status.
type Datanode struct {
	Name          string `json:"name"`
	Rack          string `json:"rack"`
	Host          string `json:"host"`
	HTTP          string `json:"http"`
	State         string `json:"state"`
	UsedBytes     uint64 `json:"used_bytes"`
	FreeBytes     uint64 `json:"free_bytes"`
	CapacityBytes uint64 `json:"capacity_bytes"`
	BlocksToMove  uint64 `json:"blocks_to_move"`
	Disks         []Disk `json:"disks"`
	// DrainedDisks were removed, are empty, and can be pulled. They are not among Disks.
	DrainedDisks []string `json:"drained_disks"`
	Facts
}

// Disk is one disk of a Datanode.
type Disk struct {
	Path          string `json:"path"`
	UsedBytes     uint64 `json:"used_bytes"`
	FreeBytes     uint64 `json:"free_bytes"`
	CapacityBytes uint64 `json:"capacity_bytes"`
	Replicas      uint64 `json:"replicas"`
	Failure       string `json:"failure"`
	State         string `json:"state"` // see DiskState
}

// Describe returns a status in the form that scripts read.
func Describe(status *rpc.ClusterStatus) Status {
	blocks, space := status.GetHealth(), SpaceOf(status)
	out := Status{
		Cluster: status.Cluster, Leader: status.Leader, HTTP: status.Http, HDFS: status.Hdfs[rpc.Machine()], Health: Judge(status),
		SafeMode: status.SafeMode != rpc.SafeMode_SAFE_MODE_OFF, SafeModeReason: status.SafeModeReason,
		Upgrading: status.UpgradeStarted != 0, FeatureLevel: uint32(rpc.LevelOf(status.Level)),

		Files: status.Usage.GetFiles(), Directories: status.Usage.GetDirectories(), Bytes: status.Usage.GetBytes(),
		TrashFiles: status.Trash.GetFiles(), TrashBytes: status.Trash.GetBytes(),
		UsedBytes: space.Used, FreeBytes: space.Free, CapacityBytes: space.Capacity, Clients: status.Sessions,

		Blocks: blocks.GetBlocks(), UnderReplicated: blocks.GetUnderReplicated(), Missing: blocks.GetMissing(),
		OverReplicated: blocks.GetOverReplicated(), Misplaced: blocks.GetMisplaced(),
		CorruptReplicas: blocks.GetCorruptReplicas(), UnknownReplicas: blocks.GetUnknownReplicas(),
		Converting: blocks.GetConverting(), Copying: blocks.GetTasks(), UnbalancedBytes: blocks.GetUnbalancedBytes(),

		Namenodes: []Namenode{}, Datanodes: []Datanode{},
	}
	for _, node := range status.Namenodes {
		out.Namenodes = append(out.Namenodes, Namenode{
			Name: node.Name, State: NamenodeState(status, node), Lag: node.Lag, HTTP: node.Http, Facts: OfNamenode(node).Facts,
			StateHash: hex.EncodeToString(node.State.GetHash()), StateIndex: node.State.GetIndex(),
		})
	}
	for _, node := range status.Datanodes {
		out.Datanodes = append(out.Datanodes, describeDatanode(node))
	}
	return out
}

func describeDatanode(node *rpc.DatanodeStatus) Datanode {
	place := node.Node.GetPlace()
	out := Datanode{
		Name: node.Node.GetName(), Rack: place.GetRack(), Host: place.GetHost(), HTTP: node.Node.GetHttp(), State: node.State,
		UsedBytes: node.UsedBytes, FreeBytes: node.FreeBytes, CapacityBytes: node.CapacityBytes,
		BlocksToMove: node.BlocksToMove, Disks: []Disk{}, DrainedDisks: []string{},
		Facts: OfDatanode(node).Facts,
	}
	for _, disk := range node.Disks {
		if DiskState(disk) == DiskDrained {
			out.DrainedDisks = append(out.DrainedDisks, disk.Path)
			continue
		}
		out.Disks = append(out.Disks, Disk{
			Path: disk.Path, UsedBytes: disk.UsedBytes, FreeBytes: disk.FreeBytes, CapacityBytes: disk.CapacityBytes,
			Replicas: disk.Replicas, Failure: disk.Failure, State: DiskState(disk),
		})
	}
	return out
}

// NamenodeState returns leader, follower, learner, checkpoint, diverged or down.
func NamenodeState(status *rpc.ClusterStatus, node *rpc.NamenodeStatus) string {
	switch {
	case Diverged(node):
		return "diverged"
	case node.Name == status.Leader:
		return "leader"
	case !node.Live:
		return "down"
	case node.Voter:
		return "follower"
	case node.CheckpointNode:
		return "checkpoint"
	}
	return "learner"
}
