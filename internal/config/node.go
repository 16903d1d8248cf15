package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dfs/internal/typed"
	"dfs/rpc"
)

// NodeName is the name of a node's file in its folder.
const NodeName = "node.toml"

// DefaultRack holds the datanodes that name no rack.
const DefaultRack = "/default-rack"

// Node is a node's own settings.
type Node struct {
	Version     uint     `toml:"version"`
	Role        rpc.Role `toml:"role"`
	Name        string   `toml:"name"`
	ClusterFile string   `toml:"cluster_file,omitempty"` // by default, that of FindCluster
	Listen      string   `toml:"listen,omitempty"`       // host:port, for other machines
	Advertise   string   `toml:"advertise,omitempty"`    // how they reach Listen, if that differs
	HTTP        string   `toml:"http,omitempty"`         // host:port, for WebHDFS and the web pages
	Keys        string   `toml:"keys,omitempty"`         // the folder with the node's certificate

	// For datanodes.
	Rack    string   `toml:"rack,omitempty"`
	Host    string   `toml:"host,omitempty"` // as job schedulers know this machine
	Disks   []string `toml:"disks,omitempty"`
	Reserve Size     `toml:"reserve,omitempty"` // space to leave free on each disk

	// Dir is the folder that this was read from: absolute, without symbolic links.
	Dir string `toml:"-"`
}

// LoadNode reads the file in a node's folder. The node must have the role.
func LoadNode(dir string, role rpc.Role) (*Node, error) {
	node := &Node{}
	path := filepath.Join(dir, NodeName)
	err := load(path, node)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: name a %s's folder, such as those that dfs up, dfs init and dfs join make", err, role)
	}
	if err != nil {
		return nil, err
	}
	if node.Role != role {
		return nil, fmt.Errorf("%s is a %s's folder: run it with dfs %[2]s", dir, node.Role)
	}
	node.Dir, err = RealPath(dir)
	return node, err
}

// Save writes the file into a node's folder.
func (n *Node) Save(dir string) error {
	n.Version = Version
	return save(filepath.Join(dir, NodeName), "This node's own settings. Relative paths start from this folder.", 0o600, n)
}

// Cluster reads the node's client file.
func (n *Node) Cluster() (*Cluster, error) { return LoadCluster(within(n.Dir, n.ClusterFile)) }

// Place returns where the node is.
func (n *Node) Place() *rpc.Place { return here(cmp.Or(n.Rack, DefaultRack), n.Host) }

// KeysFolder returns the folder with the node's certificate, or "" if it has none.
func (n *Node) KeysFolder() string { return within(n.Dir, n.Keys) }

// DiskFolders returns the folders that hold a datanode's replicas.
func (n *Node) DiskFolders() []string {
	var folders []string
	for _, disk := range n.Disks {
		folders = append(folders, filepath.Clean(within(n.Dir, disk)))
	}
	return folders
}

// Socket names the abstract socket of the node in a folder. The name is a hash of the
// folder's RealPath. So copies of a cluster can run side by side, and no path is too long.
func Socket(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("%x", sum[:12])
}

// RealPath returns the one name of a path: absolute, and without symbolic links.
// Its last elements need not exist.
func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	parent, err := RealPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// Check returns an error for the first value that Save would refuse.
func (n *Node) Check() error {
	if bad := n.check(); bad != nil {
		return bad
	}
	return nil
}

func (n *Node) check() *badValue {
	if n.Role != rpc.RoleNamenode && n.Role != rpc.RoleDatanode {
		return &badValue{key: "role", why: fmt.Errorf("%q is neither %q nor %q", n.Role, rpc.RoleNamenode, rpc.RoleDatanode)}
	}
	return firstBad(
		badValue{key: "name", why: checkName(n.Name)},
		badValue{key: "listen", why: checkAddress(n.Listen)},
		badValue{key: "advertise", why: checkAddress(n.Advertise)},
		badValue{key: "http", why: checkAddress(n.HTTP)},
		badValue{key: "rack", why: CheckRack(n.Rack)},
		badValue{key: "disks", why: n.checkDisks()},
		badValue{key: "reserve", why: checkSize(n.Reserve)},
	)
}

func (n *Node) checkDisks() error {
	folders := n.DiskFolders()
	if n.Role == rpc.RoleNamenode && len(folders) > 0 {
		return errors.New("a namenode has none: it keeps everything in its own folder")
	}
	if n.Role == rpc.RoleDatanode && len(folders) == 0 {
		return errors.New(`a datanode needs at least one, as in disks = ["/disk1/dfs"]`)
	}
	for i, folder := range folders {
		if n.Disks[i] == "" {
			return errors.New("one of them is empty: name a folder")
		}
		if namesSeveral(folder) {
			return fmt.Errorf(`%q names several: give each its own quotes, as in ["/disk1/dfs", "/disk2/dfs"]`, n.Disks[i])
		}
		if slices.Contains(folders[:i], folder) {
			return fmt.Errorf("%q is named twice", n.Disks[i])
		}
	}
	return nil
}

// namesSeveral says whether a disk's folder is a list in the form of HDFS. A folder whose name ends in
// a comma is not, even while its disk is broken or unmounted: the node must start without that disk.
func namesSeveral(folder string) bool {
	if several, _ := typed.Folders(folder); len(several) < 2 {
		return false
	}
	comma := strings.Index(folder, ",")
	rest, _, _ := strings.Cut(folder[comma:], "/")
	_, err := os.Lstat(folder[:comma] + rest)
	return errors.Is(err, fs.ErrNotExist)
}
