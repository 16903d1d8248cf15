package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"dfs/rpc"
)

// Where client files are.
const (
	ClusterName     = "cluster.toml"
	ClusterVariable = "DFS_CLUSTER"
	// MachineCluster is the machine's default.
	MachineCluster = "/etc/dfs/" + ClusterName
	// RunningCluster is a copy that root's plain `dfs up` keeps while it runs,
	// for the users who cannot look into root's home.
	RunningCluster = "/run/dfs/" + ClusterName
)

// Cluster is the client file: how to reach a cluster. It holds no secret.
type Cluster struct {
	Version   uint       `toml:"version"`
	ID        string     `toml:"cluster,omitempty"` // if set, any other cluster is refused
	Rack      string     `toml:"rack,omitempty"`    // the client's own
	Keys      string     `toml:"keys,omitempty"`    // the folder with the client's certificate
	Namenodes []Namenode `toml:"namenodes"`

	// Path is the file that this was read from.
	Path string `toml:"-"`
}

// Namenode is where one namenode listens. See rpc.Endpoint.
type Namenode struct {
	Address string `toml:"address,omitempty"`
	Socket  string `toml:"socket,omitempty"`
	Owner   uint32 `toml:"owner,omitempty"`
}

// LoadCluster reads a client file. An empty path means that of FindCluster, and a
// folder means the cluster.toml in it.
func LoadCluster(path string) (*Cluster, error) {
	var err error
	if path == "" {
		if path, err = FindCluster(); err != nil {
			return nil, err
		}
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, ClusterName)
	}
	cluster := &Cluster{Path: path}
	if err := load(path, cluster); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: name the cluster's client file with --cluster or $%s", err, ClusterVariable)
	} else if err != nil {
		return nil, err
	}
	return cluster, nil
}

// FindCluster returns the client file to use when no flag names one. It takes the first of:
// $DFS_CLUSTER, the user's, that of the user's plain `dfs up`, the machine's, and that
// of root's plain `dfs up`. In each place it prefers the file in the admin folder.
func FindCluster() (string, error) {
	return findCluster(func(dir string) []string { return []string{filepath.Join(dir, adminFolder), dir} })
}

// FindMountCluster is FindCluster for a mount. It takes an admin's file only if there is no other.
func FindMountCluster() (string, error) {
	if path, err := findCluster(func(dir string) []string { return []string{dir} }); err == nil {
		return path, nil
	}
	return FindCluster()
}

func findCluster(within func(dir string) []string) (string, error) {
	if path := os.Getenv(ClusterVariable); path != "" {
		return path, nil
	}
	var places []string
	if dir, err := os.UserConfigDir(); err == nil {
		places = within(filepath.Join(dir, "dfs"))
	}
	if dir, err := DataFolder(); err == nil {
		places = append(places, dir)
	}
	places = append(places, within(filepath.Dir(MachineCluster))...)
	for _, dir := range append(places, filepath.Dir(RunningCluster)) {
		path := filepath.Join(dir, ClusterName)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no cluster is set up here: start one with dfs up, enter one with dfs join, or name its client file with --cluster or $%s", ClusterVariable)
}

// LoadMountCluster is LoadCluster with the default of FindMountCluster.
func LoadMountCluster(path string) (cluster *Cluster, err error) {
	if path == "" {
		if path, err = FindMountCluster(); err != nil {
			return nil, err
		}
	}
	return LoadCluster(path)
}

// DataFolder returns where `dfs up` keeps the user's cluster by default.
func DataFolder() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "dfs"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: name a data folder with --data", err)
	}
	return filepath.Join(home, ".local", "share", "dfs"), nil
}

// Save writes the file, for anyone to read.
func (c *Cluster) Save(path string) error {
	c.Version = Version
	return save(path, "How to reach a dfs cluster. Name this file with --cluster or $"+ClusterVariable+".", 0o644, c)
}

// Add lists a namenode, unless it is listed.
func (c *Cluster) Add(namenode Namenode) {
	if !slices.Contains(c.Namenodes, namenode) {
		c.Namenodes = append(c.Namenodes, namenode)
	}
}

// Endpoints returns the namenodes, for dialling.
func (c *Cluster) Endpoints() []*rpc.Endpoint {
	var endpoints []*rpc.Endpoint
	for _, node := range c.Namenodes {
		endpoints = append(endpoints, &rpc.Endpoint{Address: node.Address, Socket: node.Socket, Owner: node.Owner})
	}
	return endpoints
}

// SameCluster says whether two lists of namenodes lead to one cluster. Comparing
// cluster ids is not enough, because a copy of a data folder has the same id.
func SameCluster(these, those []*rpc.Endpoint) bool {
	for _, a := range these {
		for _, b := range those {
			if a.Socket != "" && a.Socket == b.Socket || a.Address != "" && a.Address == b.Address {
				return true
			}
		}
	}
	return false
}

// Place returns where a client that uses this file is.
func (c *Cluster) Place() *rpc.Place { return here(c.Rack, "") }

// KeysFolder returns the folder with the client's certificate, or "" if it has none.
func (c *Cluster) KeysFolder() string { return within(filepath.Dir(c.Path), c.Keys) }

func (c *Cluster) check() *badValue {
	if len(c.Namenodes) == 0 {
		return &badValue{key: "namenodes", why: errors.New(`there are none: add a [[namenodes]] table with address = "host:port"`)}
	}
	values := []badValue{{key: "rack", why: CheckRack(c.Rack)}}
	for i, node := range c.Namenodes {
		if node.Address == "" && node.Socket == "" {
			return &badValue{key: "namenodes", why: fmt.Errorf("number %d needs an address or a socket", i+1)}
		}
		values = append(values,
			badValue{key: "namenodes.address", table: i + 1, why: checkAddress(node.Address)},
			badValue{key: "namenodes.socket", table: i + 1, why: checkSocket(node.Socket)})
	}
	return firstBad(values...)
}

func here(rack, host string) *rpc.Place {
	if host == "" {
		host, _ = os.Hostname() // only a hint for schedulers
	}
	return &rpc.Place{Rack: rack, Host: host, Machine: rpc.Machine()}
}
