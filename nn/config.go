package nn

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"

	"dfs/internal/disk"
	"dfs/internal/monitor"
	"dfs/internal/pki"
	"dfs/nn/editlog"
	"dfs/rpc"
)

// Config describes one namenode.
type Config struct {
	// Dir is the node's folder. The edit log goes in a folder of its own below it.
	Dir  string
	Name string
	// Socket and Listen are where it serves its own machine and others. Either may be empty.
	Socket, Listen string
	// Advertise is the address by which others reach Listen, if it is not the same.
	Advertise string
	// HTTP is the base URL of the web pages, for status to show.
	HTTP string
	// KeysDir holds the node's certificate, and is needed with Listen. A leader
	// that lacks one issues its own, after making the cluster's authority if need be.
	KeysDir string
	// Keys is KeysDir from pki.Prepare, if the caller shares it. It may be nil.
	Keys *pki.Keys
	// AuditLog, if set, is the file that records who changed what.
	AuditLog string

	// Create starts a new cluster, and Join a new member of one, unless the folder
	// has a log. With neither, a missing log is an error.
	Create, Join bool
	// Cluster is the id to give a new cluster. It defaults to a random one.
	Cluster string
	// Peers, if set, names all the namenodes that there should be, this one too,
	// and where they are now. The leader adds those that are missing.
	Peers map[string]*rpc.Endpoint

	FS     disk.FS      // defaults to the real one
	Logger *slog.Logger // defaults to slog's default
	// Monitor, if set, serves the node's metrics.
	Monitor *monitor.Monitor
	// Ready is called once the node listens and has loaded its log.
	Ready func()
}

func (c Config) withDefaults() Config {
	c.FS, c.Logger = cmp.Or(c.FS, disk.OS), cmp.Or(c.Logger, slog.Default())
	return c
}

// openKeys returns nil in a one-machine cluster.
func (c Config) openKeys() (*pki.Keys, error) {
	if c.KeysDir != "" && c.Keys != nil {
		return c.Keys, nil
	}
	return pki.Prepare(c.KeysDir)
}

// logFolder is where in a node's folder the edit log is.
const logFolder = "edits"

// endpoint is how others reach the node. A node that has an address does not publish its
// socket. On the socket, root would have every role, whatever its certificate says.
func (c Config) endpoint() *rpc.Endpoint {
	if c.Advertise != "" {
		return &rpc.Endpoint{Address: c.Advertise}
	}
	return &rpc.Endpoint{Socket: c.Socket, Owner: uint32(os.Geteuid()), Machine: rpc.Machine()}
}

func (c Config) log(endpoint *rpc.Endpoint) editlog.Config {
	return editlog.Config{FS: c.FS, Dir: filepath.Join(c.Dir, logFolder), Name: c.Name, Endpoint: endpoint, HTTP: c.HTTP, Peers: c.Peers, Logger: c.Logger}
}
