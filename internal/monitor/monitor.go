// Package monitor serves a process's metrics, health and profiles.
//
// Metrics and health are open to whoever can reach the port, so they never hold
// the name of a file or a user. Profiles are for admins. Nothing here runs, or
// costs anything, between two requests.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"dfs/internal/version"
	"dfs/rpc"
)

// maxScrapes bounds the requests for metrics that are served at once.
const maxScrapes = 4

// Monitor holds the metrics of one process. Its server may start before the
// node does. The process counts as not ready until the node has called Watch.
type Monitor struct {
	registry *prometheus.Registry
	node     atomic.Pointer[prometheus.Registry] // of the latest Watch
	ready    atomic.Pointer[func() error]
}

// New returns the monitor of a namenode, a datanode or a mount.
func New(role rpc.Role, name string) *Monitor {
	m := &Monitor{registry: prometheus.NewRegistry()}
	m.node.Store(prometheus.NewRegistry())
	m.registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		Collector(func(s Samples) {
			s.Gauge("dfs_info", "Always 1. Its labels say what this process is.", 1, "role", string(role), "name", name, "version", version.Number)
			s.Flag("dfs_ready", "Whether /readyz succeeds.", m.check() == nil)
		}))
	return m
}

// Watch sets a node's metrics and its readiness check, replacing earlier ones. Ready
// returns nil, or why the node cannot serve. On a nil Monitor, Watch does nothing.
func (m *Monitor) Watch(ready func() error, metrics ...prometheus.Collector) {
	if m != nil {
		node := prometheus.NewRegistry()
		node.MustRegister(metrics...)
		m.node.Store(node)
		m.ready.Store(&ready)
	}
}

func (m *Monitor) check() error {
	if ready := m.ready.Load(); ready != nil {
		return (*ready)()
	}
	return errors.New("it is starting")
}

// Routes serves /metrics, /healthz and /readyz.
func (m *Monitor) Routes(mux *http.ServeMux) {
	metrics := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return prometheus.Gatherers{m.registry, m.node.Load()}.Gather() })
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := m.check(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

// Profiles serves Go's profiles under /debug/pprof/, to the bearers of an admin's token.
func Profiles(mux *http.ServeMux, trust rpc.TrustClient, tokenOf func(*http.Request) string) {
	for name, serve := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		mux.HandleFunc("GET /debug/pprof/"+name, func(w http.ResponseWriter, r *http.Request) {
			if err := requireAdmin(r.Context(), trust, tokenOf(r)); err != nil {
				http.Error(w, err.Error(), rpc.CodeOf(err).HTTPStatus())
				return
			}
			serve(w, r)
		})
	}
}

func requireAdmin(ctx context.Context, trust rpc.TrustClient, text string) error {
	if text == "" {
		return rpc.Errorf(rpc.Code_UNAUTHENTICATED, "profiles are for admins: send the header Authorization: Bearer $(dfs token)")
	}
	token, err := trust.DescribeToken(ctx, &rpc.Token{Text: strings.ToValidUTF8(text, "?")})
	if err != nil {
		return err
	}
	return rpc.Identity{Role: rpc.Role(token.Credential.GetRole()), Name: token.Credential.GetName()}.Require(rpc.RoleAdmin)
}
