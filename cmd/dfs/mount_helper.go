package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"dfs/internal/child"
	"dfs/internal/config"
	"dfs/mount"
)

// mountFailed is mount(8)'s exit status for a mount that was not made.
const mountFailed = 32

// mountHelperCommand is the whole program when it is called mount.dfs. Its flags
// are those that mount(8) passes to a helper.
func (a *app) mountHelperCommand() *cobra.Command {
	var h mountHelper
	command := &cobra.Command{
		Use:   "mount.dfs SOURCE MOUNTPOINT",
		Short: "Mount a dfs cluster, and return once it is mounted",
		Long: `Mount a dfs cluster, and return once it is mounted. SOURCE is the path of a client
file, or "dfs" for the default. The log goes to syslog.

Besides the usual options there are subdir=PATH, cluster=FILE, memory=SIZE,
metrics=HOST:PORT, and wait, which mounts even if the cluster is down.`,
		Example: "  mount -t dfs /etc/dfs/cluster.toml /mnt/dfs\n  dfs  /mnt/dfs  dfs  _netdev,nofail,wait  0 0      (in /etc/fstab)",
		Args:    takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			if err := h.run(command.Context(), args[0], args[1]); err != nil {
				return exitError{mountFailed, err}
			}
			return nil
		},
	}
	command.CompletionOptions.DisableDefaultCmd = true
	flags := command.Flags()
	flags.StringArrayVarP(&h.options, "options", "o", nil, "a `list` of mount options")
	flags.BoolVarP(&h.fake, "fake", "f", false, "check the arguments, and mount nothing")
	flags.BoolP("no-mtab", "n", false, "ignored")
	flags.BoolVarP(&h.sloppy, "sloppy", "s", false, "leave out the options that dfs does not know")
	flags.StringVarP(&h.namespace, "namespace", "N", "", "mount in the mount namespace of this `file`")
	flags.BoolP("verbose", "v", false, "ignored")
	flags.StringP("type", "t", "", "ignored")
	return command
}

// mountHelper has the helper's flags.
type mountHelper struct {
	options      []string // each is a list
	fake, sloppy bool
	namespace    string
}

func (h mountHelper) run(ctx context.Context, source, mountPoint string) error {
	if h.namespace != "" {
		if err := mount.EnterNamespace(h.namespace); err != nil {
			return err
		}
	}
	args, err := h.mountArguments(source, mountPoint)
	if err != nil || h.fake {
		return err
	}
	return startDaemon(ctx, args)
}

// mountArguments turns the helper's arguments into those of dfs mount.
func (h mountHelper) mountArguments(source, mountPoint string) ([]string, error) {
	mountPoint, err := filepath.Abs(mountPoint)
	if err != nil {
		return nil, err
	}
	args, clusterFile := []string{"mount", mountPoint, "--syslog"}, source
	if source == "dfs" || source == "none" {
		// mount -a compares the source with that in fstab, to skip what is mounted already.
		args, clusterFile = append(args, "--source", source), ""
	}
	var others []string
	for _, option := range mount.SplitOptions(strings.Join(h.options, ",")) {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "cluster":
			clusterFile = value
		case "memory", "metrics", "wait":
			args = append(args, "--"+option)
		default:
			if _, err := mount.ParseOptions(option); !h.sloppy || !errors.Is(err, mount.ErrUnknownOption) {
				others = append(others, option)
			}
		}
	}
	list := strings.Join(others, ",")
	options, err := mount.ParseOptions(list)
	if err != nil || options.Remount {
		return append(args, "--options", list), err
	}
	cluster, err := config.LoadMountCluster(clusterFile)
	if err != nil {
		return nil, err
	}
	return append(args, "--cluster", cluster.Path, "--options", list), nil
}

func startDaemon(ctx context.Context, args []string) error {
	// An automounter lets only its own process group look at a mount point that it is mounting on.
	daemon, err := child.Start(child.Options{Args: args, StaysInGroup: true})
	if err != nil {
		return err
	}
	if err = daemon.Ready(ctx); err != nil {
		daemon.Stop(context.WithoutCancel(ctx))
	}
	return err
}
