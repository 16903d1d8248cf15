package main

import (
	"context"
	"fmt"
	"io"
	"log/syslog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/config"
	"dfs/internal/monitor"
	"dfs/internal/pki"
	"dfs/internal/tune"
	"dfs/mount"
	"dfs/rpc"
	"dfs/web"
)

type mountFlags struct {
	options, folder, source, metrics string
	memory                           sizeFlag
	wait, syslog                     bool
}

func (a *app) mountCommand() *cobra.Command {
	var flags mountFlags
	command := &cobra.Command{
		Use:   "mount MOUNTPOINT",
		Short: "Mount the cluster, and stay in the foreground",
		Long: `Mount the cluster, and stay in the foreground. Ctrl-C commits what open files hold,
and unmounts. Under the name mount.dfs, this program serves mount -t dfs and fstab.`,
		Example: "  dfs mount /mnt/dfs\n  dfs mount /mnt/archive -o ro --cluster archive.toml\n  dfs mount /mnt/logs -o subdir=/projects/logs",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := untilHangup(command.Context())
			defer stop()
			return a.runMount(ctx, args[0], flags)
		},
	}
	set := command.Flags()
	set.StringVarP(&flags.options, "options", "o", "", "a `list` of mount options, such as ro,noexec")
	set.Var(&flags.memory, "memory", "the most that readers and writers buffer")
	set.Lookup("memory").DefValue = ""
	set.BoolVar(&flags.wait, "wait", false, "mount even if the cluster is down; programs then wait for it")
	set.StringVar(&flags.folder, "folder", "", "a `folder` for a pid file, and for freeing a crashed mount's files at once")
	set.StringVar(&flags.source, "source", "", "the `name` that /proc/mounts shows (default the client file)")
	set.StringVar(&flags.metrics, "metrics", "", "serve /metrics, /healthz and /readyz over HTTP at this `host:port`")
	set.BoolVar(&flags.syslog, "syslog", false, "log to syslog")
	return command
}

func (a *app) runMount(ctx context.Context, mountPoint string, flags mountFlags) error {
	options, err := mount.ParseOptions(flags.options)
	if err != nil {
		return err
	}
	if options.Remount {
		if err := mount.Remount(mountPoint, options, flags.fixed(options)); err != nil {
			return err
		}
		a.parent.Ready()
		return nil
	}
	file, err := config.LoadMountCluster(a.clusterFile)
	if err != nil {
		return err
	}
	if flags.source == "" {
		flags.source = file.Path
	}
	cluster, err := client.LoadConfig(file.Path)
	if err != nil {
		return err
	}
	if keys, certified := cluster.Keys.(*pki.Keys); certified && options.Subdir == "" {
		options.Subdir = string(keys.Credential().GetSubdir())
	}
	if err := mount.Check(mountPoint); err != nil {
		return err
	}
	if flags.folder != "" {
		lock, err := config.LockFolder(flags.folder)
		if err != nil {
			return err
		}
		defer lock.Release()
		cluster.SessionFile = filepath.Join(flags.folder, "session")
	}

	logger := a.serverLog(flags.logOutput(), "mount")
	cluster.Name, cluster.Logger, cluster.MemoryLimit = "mount on "+mountPoint, logger, int64(flags.memory.Size)
	cluster.Delegations = !options.NoDelegations
	var metrics *monitor.Server
	if flags.metrics != "" {
		if metrics, err = monitor.Listen(flags.metrics); err != nil {
			return err
		}
		defer metrics.Close()
		cluster.Metrics = metrics.URL
	}
	dfs, err := flags.connect(ctx, cluster)
	if err != nil {
		return err
	}
	defer dfs.Close()
	var watcher *monitor.Monitor
	if metrics != nil {
		watcher = monitor.New(rpc.RoleMount, mountPoint)
		metrics.Start(watcher, dfs.Trust(), web.HeaderToken)
	}
	return mount.Run(ctx, mount.Config{
		Client: dfs, MountPoint: mountPoint, Source: flags.source, Options: options, Fixed: flags.fixed(options),
		Cluster: &rpc.ClusterInfo{Id: cluster.Cluster, Namenodes: cluster.Namenodes},
		Wait:    flags.wait, Logger: logger, Monitor: watcher,
		Ready: func() {
			// Not sooner: go-fuse starts a reader for each processor, spare ones too.
			tune.Runtime()
			a.ready(logger)()
		},
	})
}

// fixed returns the options that were given, and that a live mount cannot change.
func (f mountFlags) fixed(options mount.Options) []string {
	given := options.Fixed()
	if f.memory.Size != 0 {
		given = append(given, fmt.Sprintf("memory=%d", int64(f.memory.Size)))
	}
	if f.metrics != "" {
		given = append(given, "metrics="+f.metrics)
	}
	return given
}

func (f mountFlags) connect(ctx context.Context, cluster client.Config) (*client.Client, error) {
	if f.wait {
		return client.New(cluster)
	}
	return client.Connect(ctx, cluster)
}

func (f mountFlags) logOutput() io.Writer {
	if f.syslog {
		if daemon, err := syslog.New(syslog.LOG_DAEMON|syslog.LOG_NOTICE, "dfs"); err == nil {
			return daemon
		}
	}
	return os.Stderr
}
