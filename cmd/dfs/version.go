package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"dfs/rpc"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  dfs version",
		Args:    takes(0, 0),
		Run: func(*cobra.Command, []string) {
			say("dfs %s (protocol %d, %s, %s/%s)", version(), rpc.Protocol, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

// release is set by the linker, when a package is built.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
