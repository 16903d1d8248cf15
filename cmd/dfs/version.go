package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"dfs/internal/version"
	"dfs/rpc"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program, and its commit",
		Example: "  dfs version",
		Args:    takes(0, 0),
		Run: func(*cobra.Command, []string) {
			say("dfs %s (commit %s, protocol %d, %s, %s/%s)",
				version.Number, version.Commit(), rpc.Protocol, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
