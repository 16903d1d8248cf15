package delegation

import (
	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/monitor"
)

// Metrics counts what the tables of all of a namenode's terms have done.
type Metrics struct {
	recalls, missed prometheus.Counter
	waits           prometheus.Histogram
}

// NewMetrics returns metrics that are all at zero.
func NewMetrics() *Metrics {
	return &Metrics{
		recalls: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "dfs_namenode_recalls_total", Help: "Delegations that were taken back for another client's change.",
		}),
		missed: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "dfs_namenode_missed_recalls_total", Help: "Times that a reply waited out the timer of a client that did not answer.",
		}),
		waits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "dfs_namenode_recall_wait_seconds", Help: "Time that replies waited for recalls. Those that did not wait are not counted.",
			Buckets: monitor.LatencyBuckets,
		}),
	}
}

// Collectors returns what a monitor must register.
func (m *Metrics) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.recalls, m.missed, m.waits}
}

// Collect gives the table's sizes.
func (t *Table) Collect(out monitor.Samples) {
	t.mu.Lock()
	holders, delegations := len(t.holders), t.tree.holdings
	t.mu.Unlock()
	out.Gauge("dfs_cluster_delegation_holders", "Clients that are using delegations.", float64(holders))
	out.Gauge("dfs_cluster_delegations", "Directories that clients may answer for from memory, once for each client.", float64(delegations))
}
