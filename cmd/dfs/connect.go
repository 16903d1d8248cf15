package main

import (
	"context"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/mount/locate"
)

// runner is the body of a command that needs the cluster.
type runner func(ctx context.Context, dfs *client.Client, args []string) error

// connected makes a command out of a runner.
func (a *app) connected(run runner) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		cluster, err := client.LoadConfig(a.clusterFile)
		if err != nil {
			return err
		}
		return connect(command.Context(), cluster, run, args)
	}
}

// onPath is like connected, for a command whose optional first argument is a PATH. It
// connects to the cluster that holds that path, and gives the runner the path within it.
func (a *app) onPath(run runner) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return a.connected(run)(command, args)
		}
		cluster, name, err := locate.Resolve(args[0], a.clusterFile)
		if err != nil {
			return err
		}
		return connect(command.Context(), cluster, run, append([]string{name}, args[1:]...))
	}
}

func connect(ctx context.Context, cluster client.Config, run runner, args []string) error {
	dfs, err := client.Connect(ctx, cluster)
	if err != nil {
		return err
	}
	defer dfs.Close()
	return run(ctx, dfs, args)
}

// optional returns an argument that may have been left out.
func optional(args []string, index int, otherwise string) string {
	if index < len(args) {
		return args[index]
	}
	return otherwise
}
