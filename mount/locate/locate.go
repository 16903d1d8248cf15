// Package locate says which cluster, and which file in it, a PATH argument means.
package locate

import (
	"fmt"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"dfs/client"
	"dfs/internal/config"
	"dfs/mount"
	"dfs/rpc"
)

// Resolve reads an argument: a dfs:// URI, a path inside a mount, or else a
// cluster path. It returns how to reach the cluster, and a clean path from its
// root. clusterFile is that of --cluster, if any. A mount knows its own cluster,
// so a path in one never means a file of another.
func Resolve(arg, clusterFile string) (cluster client.Config, name string, err error) {
	if rest, ok := strings.CutPrefix(arg, "dfs://"); ok {
		return fromURI(rest, clusterFile)
	}
	location, inside, err := mount.Locate(arg)
	if err != nil {
		return client.Config{}, "", err
	}
	if inside {
		cluster, err = clusterOf(location, clusterFile)
		return cluster, location.Path, err
	}
	if first, _, _ := strings.Cut(arg, "/"); first == "." || first == ".." {
		return client.Config{}, "", fmt.Errorf("%s is not inside a dfs mount: give a path from the cluster's root, such as /logs", arg)
	}
	cluster, err = client.LoadConfig(clusterFile)
	return cluster, path.Join("/", arg), err
}

// fromURI takes the path as it is typed, without decoding %, as Hadoop does.
func fromURI(rest, clusterFile string) (client.Config, string, error) {
	authority, name, _ := strings.Cut(rest, "/")
	cluster, err := client.LoadConfig(clusterFile)
	if err != nil {
		return client.Config{}, "", err
	}
	named := func(node *rpc.Endpoint) bool {
		host, _, _ := net.SplitHostPort(node.Address)
		return authority == node.Address || authority == host || authority == "localhost" && node.Socket != ""
	}
	if authority != "" && authority != cluster.Cluster && !slices.ContainsFunc(cluster.Namenodes, named) {
		return client.Config{}, "", fmt.Errorf("%q is not this cluster's id or one of its namenodes: write dfs:///PATH, and choose the cluster with --cluster", authority)
	}
	return cluster, path.Join("/", name), nil
}

// clusterOf prefers a client file, which may name keys: the flag's, the user's
// own, or the mount's. With none that fits, it takes the mount's word.
func clusterOf(location mount.Location, clusterFile string) (client.Config, error) {
	mounted := client.Config{Cluster: location.Cluster.GetId(), Namenodes: location.Cluster.GetNamenodes()}
	fits := func(file string) (client.Config, bool, error) {
		cluster, err := client.LoadConfig(file)
		return cluster, err == nil && config.SameCluster(cluster.Namenodes, mounted.Namenodes), err
	}
	if clusterFile != "" {
		cluster, ok, err := fits(clusterFile)
		if err == nil && !ok {
			err = fmt.Errorf("the path is in a mount of another cluster than that of %s: leave --cluster out", clusterFile)
		}
		return cluster, err
	}
	if cluster, ok, _ := fits(""); ok {
		return cluster, nil
	}
	if filepath.IsAbs(location.Source) {
		if cluster, ok, _ := fits(location.Source); ok {
			return cluster, nil
		}
	}
	return mounted, nil
}
