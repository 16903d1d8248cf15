package monitor

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// LatencyBuckets reach from a lookup in memory to a call that waits out a failover.
var LatencyBuckets = []float64{.00005, .0001, .00025, .001, .0025, .01, .025, .1, .25, 1, 2.5, 10, 60}

// Latencies returns histograms of seconds, one for each "op". A hot path should
// resolve its label once, and keep the observer.
func Latencies(name, help string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: LatencyBuckets}, []string{"op"})
}

// Collector reads, at each scrape, numbers that the node keeps anyway.
type Collector func(Samples)

// Describe lists no metrics, because the set can change, for example when a namenode becomes leader.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect calls the function.
func (c Collector) Collect(out chan<- prometheus.Metric) { c(Samples{out}) }

// Samples takes the numbers of one scrape. Labels come in pairs of name and value.
type Samples struct{ out chan<- prometheus.Metric }

// Gauge adds a number that goes up and down.
func (s Samples) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter adds a number that only grows.
func (s Samples) Counter(name, help string, value uint64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, float64(value), labels)
}

// Flag adds a gauge that is 1 or 0.
func (s Samples) Flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.Gauge(name, help, value, labels...)
}

func (s Samples) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, strings.ToValidUTF8(labels[i+1], "?"))
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, names, nil), kind, value, values...)
}
