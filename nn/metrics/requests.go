// Package metrics gives Prometheus a namenode's numbers. It reads only what it is handed.
// Dashboards and alerts depend on the names, so they never change.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/monitor"
	"dfs/rpc"
)

// Requests times clients' requests. Its maps never change, so counting takes no lock.
type Requests struct {
	durations *prometheus.HistogramVec
	failures  *prometheus.CounterVec
	byOp      map[*rpc.Operation]prometheus.Observer
	byCode    map[rpc.Code]prometheus.Counter
}

// NewRequests returns the metrics of every operation and error code, all at zero.
func NewRequests() *Requests {
	m := &Requests{
		durations: monitor.Latencies("dfs_namenode_request_duration_seconds", "Time to answer a client's request. That of a change includes syncing the log."),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "dfs_namenode_request_errors_total", Help: "Requests that were answered with an error. Most, such as NOT_FOUND, are no fault.",
		}, []string{"code"}),
		byOp:   map[*rpc.Operation]prometheus.Observer{},
		byCode: map[rpc.Code]prometheus.Counter{},
	}
	for _, operation := range rpc.Operations() {
		m.byOp[operation] = m.durations.WithLabelValues(operation.Name)
	}
	for code, name := range rpc.Code_name {
		if code != int32(rpc.Code_OK) {
			m.byCode[rpc.Code(code)] = m.failures.WithLabelValues(name)
		}
	}
	return m
}

// Observe counts a request that has been answered.
func (m *Requests) Observe(request *rpc.Request, reply *rpc.Reply, took time.Duration) {
	if durations := m.byOp[request.Operation()]; durations != nil {
		durations.Observe(took.Seconds())
	}
	if reply.Error != nil && m.byCode[reply.Error.Code] != nil {
		m.byCode[reply.Error.Code].Inc()
	}
}

// Collectors returns what a monitor must register.
func (m *Requests) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.durations, m.failures}
}
