package dn

import (
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/monitor"
	"dfs/rpc"
)

// timings holds the datanode's histograms, with their labels resolved.
type timings struct {
	all                     *prometheus.HistogramVec
	read, write, sync, task prometheus.Observer
}

func newTimings() timings {
	all := monitor.Latencies("dfs_datanode_operation_duration_seconds",
		"Time of a whole read or write of a range, of one sync to this node's disk, or of a copy or conversion task.")
	return timings{all, all.WithLabelValues("read"), all.WithLabelValues("write"), all.WithLabelValues("sync"), all.WithLabelValues("task")}
}

func observeSince(timing prometheus.Observer, began time.Time) {
	timing.Observe(time.Since(began).Seconds())
}

func (n *node) ready() error {
	if !slices.ContainsFunc(n.store.Disks(), works) {
		return errors.New("every disk has failed or hung")
	}
	if len(n.cluster.config().secret) == 0 {
		return errors.New("it has not heard from a leading namenode")
	}
	return nil
}

func works(disk *rpc.Disk) bool {
	return disk.Failure == "" && disk.Pace != rpc.Disk_HUNG && disk.Removal != rpc.Disk_DRAINED
}

func (n *node) collect(out monitor.Samples) {
	out.Counter("dfs_datanode_read_bytes_total", "Bytes sent to clients and to other datanodes.", n.readBytes.Load())
	out.Counter("dfs_datanode_written_bytes_total", "Bytes taken in to be stored.", n.writtenBytes.Load())
	out.Gauge("dfs_datanode_streams", "Reads and writes under way.", float64(n.streams.Load()))
	out.Gauge("dfs_datanode_scrubbed_ratio", "The share of this round of scrubbing that is done.", n.scrubber.progress())
	for _, disk := range n.store.Disks() {
		out.Flag("dfs_datanode_disk_failed", "Whether a disk is out of use.", disk.Failure != "", "disk", disk.Path)
		out.Flag("dfs_datanode_disk_hung", "Whether a call to a disk has not returned for seconds.", disk.Pace == rpc.Disk_HUNG, "disk", disk.Path)
		out.Gauge("dfs_datanode_disk_delay_seconds", "How long calls to a disk have taken lately.", disk.Delay().Seconds(), "disk", disk.Path)
		out.Flag("dfs_datanode_disk_draining", "Whether a disk has been removed, and is not yet empty.", disk.Removal == rpc.Disk_DRAINING, "disk", disk.Path)
		out.Gauge("dfs_datanode_disk_capacity_bytes", "The size of a disk.", float64(disk.CapacityBytes), "disk", disk.Path)
		out.Gauge("dfs_datanode_disk_used_bytes", "What replicas take on a disk.", float64(disk.UsedBytes), "disk", disk.Path)
		out.Gauge("dfs_datanode_disk_free_bytes", "The room for more replicas on a disk.", float64(disk.FreeBytes), "disk", disk.Path)
		out.Gauge("dfs_datanode_disk_replicas", "Replicas and shards on a disk.", float64(disk.Replicas), "disk", disk.Path)
	}
}
