package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"dfs/dn"
	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/rpc"
)

func (a *app) datanodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "datanode DIR",
		Short: "Run a datanode from its folder, in the foreground",
		Long: `Run a datanode from its folder, in the foreground. On SIGHUP it reads its disks,
its reserve and the namenodes' addresses again, and gives failed disks another try.`,
		Example: "  dfs datanode ~/.local/share/dfs/dn1",
		Args:    takes(1, 1),
		RunE:    a.asNode(rpc.RoleDatanode, a.runDatanode),
	}
}

func (a *app) runDatanode(command *cobra.Command, node server) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	first, err := reloadable(node.Dir)
	if err != nil {
		return err
	}
	keys, err := pki.Open(node.KeysFolder())
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	moves := make(chan []*rpc.Endpoint)
	onNamenodes := func(namenodes []*rpc.Endpoint) {
		select {
		case moves <- namenodes:
		case <-ctx.Done():
		}
	}
	var reloader sync.WaitGroup
	defer reloader.Wait()
	defer stop()
	reloads := make(chan dn.Reload)
	reloader.Go(func() { reloadOn(ctx, hangups, moves, node, first, reloads) })

	// The web server's client also renews the node's certificate, learns of revoked
	// certificates, and reports where the namenodes are.
	return node.withWeb(ctx, keys, onNamenodes, func(ctx context.Context, url string) error {
		defer stop()
		return dn.Run(ctx, dn.Config{
			Dir: node.Dir, Name: node.Name, Place: node.Place(), Keys: keys.Wire(), HTTP: url,
			Socket: config.Socket(node.Dir), Listen: node.Listen, Advertise: node.Advertise,
			Namenodes: first.Namenodes, Disks: first.Disks, Reserve: first.Reserve, Reload: reloads,
			Monitor: node.monitor, Logger: node.logger, Ready: a.ready(node.logger),
		})
	})
}

func reloadOn(ctx context.Context, hangups <-chan os.Signal, moves <-chan []*rpc.Endpoint, node server, current dn.Reload, reloads chan<- dn.Reload) {
	for {
		select {
		case <-ctx.Done():
			return
		case namenodes := <-moves:
			if slices.Equal(rpc.Addresses(namenodes), rpc.Addresses(current.Namenodes)) {
				continue // a reload would give failed disks another try
			}
			current.Namenodes = namenodes
		case <-hangups:
			reload, err := reloadable(node.Dir)
			if err != nil {
				node.logger.Error("keeping the old settings", "error", err)
				continue
			}
			current = reload
		}
		select {
		case <-ctx.Done():
		case reloads <- current:
		}
	}
}

// reloadable reads the settings that a running datanode can change.
func reloadable(dir string) (dn.Reload, error) {
	node, err := config.LoadNode(dir, rpc.RoleDatanode)
	if err != nil {
		return dn.Reload{}, err
	}
	cluster, err := node.Cluster()
	if err != nil {
		return dn.Reload{}, err
	}
	return dn.Reload{Namenodes: cluster.Endpoints(), Disks: node.DiskFolders(), Reserve: int64(node.Reserve)}, nil
}
