package pages

import (
	"encoding/json"
	"net/url"
)

// target is an entry of Prometheus's HTTP service discovery.
type target struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// targets tells Prometheus where the nodes and the mounts serve their metrics.
// Like the metrics, it needs no token.
func (r *request) targets() error {
	status, activity, err := r.statusAndActivity()
	if err != nil {
		return err
	}
	targets := []target{}
	add := func(baseURL string, labels map[string]string) {
		if address, err := url.Parse(baseURL); err == nil && address.Host != "" {
			labels["__scheme__"] = address.Scheme
			targets = append(targets, target{[]string{address.Host}, labels})
		}
	}
	for _, node := range status.Namenodes {
		add(node.Http, map[string]string{"role": "namenode"})
	}
	for _, node := range status.Datanodes {
		if node.State != "decommissioned" {
			add(node.Node.GetHttp(), map[string]string{"role": "datanode", "node": node.Node.GetName()})
		}
	}
	for _, mount := range activity.MountMetrics {
		add(mount, map[string]string{"role": "mount"})
	}
	r.writer.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(r.writer).Encode(targets)
}
