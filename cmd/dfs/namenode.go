package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/nn"
	"dfs/rpc"
)

func (a *app) namenodeCommand() *cobra.Command {
	var create bool
	command := &cobra.Command{
		Use:     "namenode DIR",
		Short:   "Run a namenode from its folder, in the foreground",
		Example: "  dfs namenode ~/.local/share/dfs/nn1",
		Args:    takes(1, 1),
		RunE: a.asNode(rpc.RoleNamenode, func(command *cobra.Command, node server) error {
			keys, err := pki.Prepare(node.KeysFolder())
			if err != nil {
				return err
			}
			return node.withWeb(command.Context(), keys, nil, func(ctx context.Context, url string) error {
				return nn.Run(ctx, nn.Config{
					Dir: node.Dir, Name: node.Name, HTTP: url, Keys: keys,
					Socket: config.Socket(node.Dir), Listen: node.Listen, Advertise: node.Advertise, KeysDir: node.KeysFolder(),
					Create: create, Join: !create && len(node.peers) > 1, Peers: node.peers,
					AuditLog: filepath.Join(node.Dir, "audit.log"), Monitor: node.monitor, Logger: node.logger, Ready: a.ready(node.logger),
				})
			})
		}),
	}
	command.Flags().BoolVar(&create, "create", false, "start a new, empty cluster, unless the folder has an edit log")
	return command
}
