package metrics

import (
	"math"

	"dfs/internal/health"
	"dfs/internal/monitor"
	"dfs/rpc"
)

// CollectNode gives the metrics that every namenode has.
func CollectNode(out monitor.Samples, leads bool, index uint64) {
	out.Flag("dfs_namenode_leader", "Whether this namenode leads. Only the leader has the dfs_cluster metrics.", leads)
	out.Counter("dfs_namenode_log_entries_total", "The index of the last edit that this namenode has applied.", index)
}

// CollectCluster gives the metrics that only the leader has.
func CollectCluster(out monitor.Samples, status *rpc.ClusterStatus, traffic *rpc.Traffic) {
	out.Counter("dfs_cluster_read_bytes_total", "Bytes that clients say they have read from datanodes.", traffic.ReadBytes)
	out.Counter("dfs_cluster_written_bytes_total", "Bytes that clients say they have written, without replicas.", traffic.WrittenBytes)
	collectTotals(out, status)
	collectBlocks(out, status.Health)
	collectNodes(out, status)
	collectFacts(out, status)
}

func collectTotals(out monitor.Samples, status *rpc.ClusterStatus) {
	space := health.SpaceOf(status)
	out.Gauge("dfs_cluster_health", "The verdict of dfs status: 0 ok, 1 note, 2 warning, 3 danger.", float64(health.Judge(status).Level))
	out.Flag("dfs_cluster_safe_mode", "Whether the cluster takes no changes.", status.SafeMode != rpc.SafeMode_SAFE_MODE_OFF)
	out.Gauge("dfs_cluster_feature_level", "The feature level of the edit log.", float64(status.Level))
	out.Flag("dfs_cluster_states_split", "Whether the namenodes hold different states, with no majority for one.", status.StatesSplit)
	out.Gauge("dfs_cluster_sessions", "Clients that have changed something, and are still there.", float64(status.Sessions))
	out.Gauge("dfs_cluster_files", "Files, without the trash.", float64(status.Usage.GetFiles()))
	out.Gauge("dfs_cluster_directories", "Directories, without the trash.", float64(status.Usage.GetDirectories()))
	out.Gauge("dfs_cluster_file_bytes", "The sizes of files, without replicas or the trash.", float64(status.Usage.GetBytes()))
	out.Gauge("dfs_cluster_trash_files", "Files in the trash.", float64(status.Trash.GetFiles()))
	out.Gauge("dfs_cluster_trash_bytes", "The sizes of files in the trash, without replicas.", float64(status.Trash.GetBytes()))
	out.Gauge("dfs_cluster_capacity_bytes", "The size of the live datanodes' disks.", float64(space.Capacity))
	out.Gauge("dfs_cluster_used_bytes", "What replicas take on the live datanodes.", float64(space.Used))
	out.Gauge("dfs_cluster_free_bytes", "The room for more replicas on the live datanodes.", float64(space.Free))
}

func collectBlocks(out monitor.Samples, blocks *rpc.BlockHealth) {
	out.Gauge("dfs_cluster_blocks", "Blocks, with those of the trash and of snapshots.", float64(blocks.Blocks))
	out.Gauge("dfs_cluster_missing_blocks", "Blocks that cannot be read.", float64(blocks.Missing))
	out.Gauge("dfs_cluster_under_replicated_blocks", "Readable blocks with fewer live replicas than wanted.", float64(blocks.UnderReplicated))
	out.Gauge("dfs_cluster_over_replicated_blocks", "Blocks with more replicas than wanted.", float64(blocks.OverReplicated))
	out.Gauge("dfs_cluster_misplaced_blocks", "Blocks whose replicas are on too few racks.", float64(blocks.Misplaced))
	out.Gauge("dfs_cluster_converting_blocks", "Blocks that wait to be erasure coded, or decoded.", float64(blocks.Converting))
	out.Gauge("dfs_cluster_corrupt_replicas", "Replicas that failed a checksum, and are not yet replaced.", float64(blocks.CorruptReplicas))
	out.Gauge("dfs_cluster_copy_tasks", "Copies and conversions under way.", float64(blocks.Tasks))
	out.Gauge("dfs_cluster_unbalanced_bytes", "What the balancer still has to move.", float64(blocks.UnbalancedBytes))
	out.Counter("dfs_cluster_copied_bytes_total", "Bytes copied between datanodes.", blocks.CopiedBytes)
}

// diskGauges has the help of each state in which a datanode's disks are counted.
var diskGauges = map[string]string{
	health.DiskFailed:   "A datanode's disks that are out of use.",
	health.DiskHung:     "A datanode's disks that do not answer.",
	health.DiskSlow:     "A datanode's disks that are far slower than the cluster's others.",
	health.DiskDraining: "A datanode's disks that were removed, and are not yet empty.",
}

func collectNodes(out monitor.Samples, status *rpc.ClusterStatus) {
	for _, node := range status.Namenodes {
		out.Flag("dfs_cluster_namenode_up", "Whether the leader hears from a namenode.", node.Live, "node", node.Name)
		out.Flag("dfs_cluster_namenode_diverged", "Whether a namenode's state differs from the majority's, or did in the last day.", node.Divergence != nil, "node", node.Name)
		out.Gauge("dfs_cluster_namenode_lag_entries", "How far a namenode's log is behind the leader's.", float64(node.Lag), "node", node.Name)
	}
	for _, node := range status.Datanodes {
		name, rack := node.Node.GetName(), node.Node.GetPlace().GetRack()
		out.Gauge("dfs_cluster_datanode_state", "Always 1. Its labels give a datanode's state.", 1, "node", name, "rack", rack, "state", node.State)
		for state, help := range diskGauges {
			out.Gauge("dfs_cluster_datanode_"+state+"_disks", help, float64(health.CountDisks(node, state)), "node", name, "rack", rack)
		}
	}
}

func collectFacts(out monitor.Samples, status *rpc.ClusterStatus) {
	for _, node := range health.Nodes(status) {
		labels := []string{"role", string(node.Role), "node", node.Name}
		if node.ClockOffset != nil {
			out.Gauge("dfs_cluster_clock_offset_seconds", "How far a node's clock is ahead of the time that most nodes agree on.", *node.ClockOffset, labels...)
		}
		expires := math.Inf(1)
		if node.CertificateExpires != nil {
			expires = float64(node.CertificateExpires.Unix())
		}
		out.Gauge("dfs_cluster_certificate_expiry_timestamp_seconds", "When a node's certificate expires, or +Inf if none is known.", expires, labels...)
	}
}
