package compaction

import (
	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/monitor"
	"dfs/nn/namespace"
)

// Metrics counts what the compactors of all of a namenode's terms have done.
type Metrics struct {
	finished, abandoned                   prometheus.Counter
	copiedBytes, freedBytes, movedExtents prometheus.Counter
}

// NewMetrics returns metrics that are all at zero.
func NewMetrics() *Metrics {
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Metrics{
		finished:     counter("dfs_namenode_compactions_total", "Times that a file was compacted."),
		abandoned:    counter("dfs_namenode_abandoned_compactions_total", "Compactions that stopped early, and will be tried again."),
		copiedBytes:  counter("dfs_namenode_compaction_copied_bytes_total", "Bytes that compaction has copied to new blocks, without replicas."),
		freedBytes:   counter("dfs_namenode_compaction_freed_bytes_total", "The lengths of the blocks that compaction has emptied, without replicas."),
		movedExtents: counter("dfs_namenode_compaction_moved_extents_total", "Extents that compaction has moved."),
	}
}

// Collectors returns what a monitor must register.
func (m *Metrics) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.finished, m.abandoned, m.copiedBytes, m.freedBytes, m.movedExtents}
}

// Collect gives the sizes of the list, as of its last sweeps.
func (c *Compactor) Collect(out monitor.Samples) {
	out.Gauge("dfs_cluster_compaction_candidates", "Files that may have dead bytes or short extents, and are being written or wait their turn.",
		float64(c.listed[namespace.Changed].Load()))
	out.Gauge("dfs_cluster_compaction_shared_files", "Files that will be compacted once no snapshot, clone or trash shares their blocks.",
		float64(c.listed[namespace.Shared].Load()))
}
