package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"dfs/internal/config"
	"dfs/internal/printable"
	"dfs/up"
	"dfs/web/pages"
)

func (a *app) upCommand() *cobra.Command {
	options := up.Options{Log: os.Stderr, Ready: printWelcome, Kill: a.kill}
	var assignments []string
	command := &cobra.Command{
		Use:   "up MOUNTPOINT",
		Short: "Run a whole cluster on this machine, and mount it",
		Long: `Run a whole cluster on this machine, and mount it. Run it again to reopen the
same data. Ctrl-C unmounts and stops everything.

Each node is a process with a folder of its own, which holds its pid file. One
that dies is left dead, so that you can try failures.`,
		Example: "  dfs up /mnt/dfs\n  dfs up ~/dfs --data /srv/dfs --datanodes 6 --racks 3 --set dead_after=30s",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			for _, name := range []string{"data", "namenodes", "datanodes", "racks"} {
				if flag := command.Flag(name); flag.Changed && flag.Value.String() == flag.DefValue {
					return fmt.Errorf("--%s cannot be %q: leave it out to get the default", name, flag.DefValue)
				}
			}
			if a.clusterFile != "" {
				return fmt.Errorf("dfs up makes its own client file: name its folder with --data instead of --cluster")
			}
			if options.Settings, err = parseSettings(assignments); err != nil {
				return err
			}
			options.Mountpoint = args[0]
			surviveBrokenPipe()
			ctx, stop := untilHangup(command.Context())
			defer stop()
			return up.Run(ctx, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Data, "data", "", "the `folder` for all data (default ~/.local/share/dfs)")
	flags.IntVar(&options.Namenodes, "namenodes", 0, "how many namenodes (default 1, or as many as before)")
	flags.IntVar(&options.Datanodes, "datanodes", 0, "how many datanodes (default 4, or as many as before)")
	flags.IntVar(&options.Racks, "racks", 0, "how many racks to spread new datanodes over (default 2)")
	flags.StringArrayVar(&assignments, "set", nil, "change a setting, as `KEY=VALUE`; dfs admin config lists them")
	return command
}

func printWelcome(cluster up.Summary) {
	say("dfs is mounted on %s, with %s and %s on %s.", printable.Name(cluster.Mountpoint),
		printable.Count(cluster.Namenodes, "namenode"), printable.Count(cluster.Datanodes, "datanode"), printable.Count(cluster.Racks, "rack"))
	say("  Data:        %s", printable.Name(cluster.Data))
	say("  Client file: %s", printable.Name(cluster.ClientFile))
	say("  Web pages:   %s", pages.LoginLink(cluster.Pages, cluster.Token))
	if cluster.HDFS != "" {
		say("  Hadoop:      %s", cluster.HDFS)
	}
	say("")
	say("Try, in another terminal:")
	if !cluster.Default {
		say("  export %s=%s", config.ClusterVariable, printable.Shell(cluster.ClientFile))
	}
	file := printable.Shell(filepath.Join(cluster.Mountpoint, "hello"))
	say("  echo hello >> %s", file)
	say("  getfattr -n user.dfs.blocks --only-values %s", file)
	say("  dfs status")
	say("")
	say("Ctrl-C unmounts and stops everything. The data stays.")
}
