package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"dfs/internal/child"
	"dfs/internal/config"
	"dfs/internal/monitor"
	"dfs/internal/tune"
	"dfs/rpc"
	"dfs/up"
)

// server is a node that may run: its folder is read and locked.
type server struct {
	*config.Node
	peers   map[string]*rpc.Endpoint
	logger  *slog.Logger
	monitor *monitor.Monitor
}

// asNode makes a command out of a function that runs a node from the folder that it is given.
func (a *app) asNode(role rpc.Role, run func(*cobra.Command, server) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if a.clusterFile != "" {
			return fmt.Errorf("a node takes no --cluster: set cluster_file in its %s", config.NodeName)
		}
		surviveSignal(syscall.SIGHUP) // systemd does not restart a process that SIGHUP ended
		node, err := config.LoadNode(args[0], role)
		if err != nil {
			return err
		}
		peers, err := up.Peers(node)
		if err != nil {
			return err
		}
		tune.Runtime()
		if node.Keys != "" {
			if err := config.BecomeOwner(node.Dir); err != nil {
				return err
			}
		}
		lock, err := config.LockFolder(node.Dir)
		if err != nil {
			return err
		}
		defer lock.Release()
		return run(command, server{
			Node: node, peers: peers, logger: a.serverLog(nodeLog{a.parent}, node.Name), monitor: monitor.New(role, node.Name),
		})
	}
}

// nodeLog writes to standard error. While the whole cluster is stopping, it drops all lines but errors.
type nodeLog struct{ parent *child.Parent }

func (l nodeLog) Write(line []byte) (int, error) {
	if l.parent.Stopping() && !bytes.Contains(line, []byte(" level=ERROR ")) {
		return len(line), nil
	}
	return os.Stderr.Write(line)
}

// ready returns a function that reports that the server is serving. It tells the
// parent process or, without one, the log and systemd.
func (a *app) ready(logger *slog.Logger) func() {
	return func() {
		if a.parent.Ready() {
			return
		}
		logger.Info("serving")
		if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
			logger.Warn("systemd has not heard that this process is ready", "error", err)
		}
	}
}
