package dn

import (
	"log/slog"

	"dfs/internal/disk"
	"dfs/internal/monitor"
	"dfs/rpc"
)

// Config describes a datanode.
type Config struct {
	// Dir is the node's folder, which must exist. The caller makes sure that no
	// other process runs from it.
	Dir  string
	Name string
	// Socket is the name of an abstract Unix socket, and Listen a TCP address.
	// At least one is needed.
	Socket, Listen string
	// Advertise is the host:port by which other machines reach Listen, if that differs.
	Advertise string
	// HTTP is the base URL of the WebHDFS server beside this node, if there is one.
	HTTP  string
	Place *rpc.Place

	Namenodes []*rpc.Endpoint
	// Disks are the folders that hold replicas. The default is "data" within Dir.
	Disks []string
	// Reserve is how many bytes to leave free on each disk, for others.
	Reserve int64
	// Reload changes the three fields above while the node runs. It may be nil.
	Reload <-chan Reload

	Keys   rpc.Keys     // nil serves only this machine
	FS     disk.FS      // the default is disk.OS
	Logger *slog.Logger // the default is slog.Default()
	// Monitor, if not nil, serves the node's metrics.
	Monitor *monitor.Monitor
	// Ready, if not nil, is called once the disks are loaded and the node is
	// listening. It does not wait for a namenode.
	Ready func()
}

// Reload holds new values for the fields of Config that have the same names.
// A reload also gives each failed disk another try.
type Reload struct {
	Namenodes []*rpc.Endpoint
	Disks     []string
	Reserve   int64
}
