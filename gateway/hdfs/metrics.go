package hdfs

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/monitor"
)

// metrics are the gateway's numbers for Prometheus. Their labels come from the gateway's own tables, never from a program.
type metrics struct {
	calls                  *prometheus.HistogramVec
	failures               *prometheus.CounterVec
	read, written, dropped atomic.Uint64
}

func newMetrics() *metrics {
	return &metrics{
		calls: monitor.Latencies("dfs_hdfs_call_duration_seconds", "Time to answer a call of Hadoop's."),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "dfs_hdfs_call_errors_total", Help: "Calls that were answered with an exception.",
		}, []string{"exception"}),
	}
}

func (s *server) collect(out monitor.Samples) {
	out.Counter("dfs_hdfs_read_bytes_total", "Bytes of files that were sent to programs.", s.metrics.read.Load())
	out.Counter("dfs_hdfs_written_bytes_total", "Bytes of files that were taken from programs.", s.metrics.written.Load())
	out.Counter("dfs_hdfs_dropped_connections_total", "Connections that were refused, or dropped for a bad or late message.", s.metrics.dropped.Load())
	out.Counter("dfs_hdfs_expired_leases_total", "Files that were taken from a writer that had stopped renewing.", s.writers.expired.Load())
	out.Gauge("dfs_hdfs_connections", "Connections of programs.", float64(s.shares.count()))
	out.Gauge("dfs_hdfs_open_files", "Files that programs are writing.", float64(s.writers.count()))
}
