// Package mount gets a cluster mounted and unmounted. Package fuseops answers the
// kernel in between.
//
// A mount that cannot be made is refused with its cause and cure before anything
// is touched. A dead mount of ours is cleared. No other mount is ever removed.
package mount

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"dfs/client"
	"dfs/fuseops"
	"dfs/internal/monitor"
	"dfs/rpc"
)

// commitTimeout bounds each wait for the cluster while unmounting.
const commitTimeout = 10 * time.Second

// Config says what to mount, and where.
type Config struct {
	// Client stays the caller's to close, after Run has returned.
	Client *client.Client
	// MountPoint is created if it is missing.
	MountPoint string
	// Source is shown in /proc/mounts. It should be the path of the client file.
	Source string
	// Cluster holds the id and the namenodes that Locate tells to users who
	// cannot read the client file.
	Cluster *rpc.ClusterInfo
	Options Options
	// Fixed has the options that the client was made with, as NAME or NAME=VALUE, for Remount to compare.
	Fixed []string
	// Wait mounts even if the cluster is down, and so cannot say whether Options.Subdir exists.
	Wait bool
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Monitor, if set, serves the mount's metrics.
	Monitor *monitor.Monitor
	// Ready, if set, is called once the mount serves.
	Ready func()
}

// Run mounts, and serves until the mount is unmounted or ctx ends. It then
// commits what open files hold, and leaves nothing mounted, even if it is in use.
func Run(ctx context.Context, config Config) error {
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	files := fuseops.New(config.Client, fuseops.About{Cluster: config.Cluster, Options: strings.Join(config.Fixed, ",")}, config.Logger)
	if config.Options.NoACL {
		files.IgnoreACLs()
	}
	mounted, err := start(ctx, files, config)
	if err != nil {
		return errors.Join(err, files.Close(ctx))
	}
	files.Report(config.Monitor)
	if config.Ready != nil {
		config.Ready()
	}
	select {
	case <-mounted.served:
	case <-ctx.Done():
		withTimeout(ctx, files.WriteBack)
		err = mounted.detach()
	}
	withTimeout(ctx, func(ctx context.Context) { err = errors.Join(err, files.Close(ctx)) })
	return err
}

// start checks the subdirectory, prepares the mount point, and mounts.
func start(ctx context.Context, files *fuseops.FS, config Config) (*attachment, error) {
	if err := setSubdir(ctx, files, config); err != nil {
		return nil, err
	}
	dir, err := prepare(config.MountPoint)
	if err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		config.Logger.Warn("the mount hides the files that are in its folder until it is unmounted", "folder", dir)
	}
	return attach(files, dir, config)
}

// withTimeout runs a step of unmounting, which outlives ctx.
func withTimeout(ctx context.Context, step func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	step(ctx)
}

// prepare returns the real path of a folder that is ready to be mounted on.
func prepare(mountPoint string) (string, error) {
	if err := ClearDead(mountPoint); err != nil {
		return "", err
	}
	dir, _, err := inspect(mountPoint)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fmt.Errorf("cannot make the mount point (%w): choose a folder that you may write to", err)
	}
	return dir, nil
}

// ClearDead removes any dfs mount on a folder whose process has died. It fails
// where Check would.
func ClearDead(mountPoint string) error {
	for {
		dir, dead, err := inspect(mountPoint)
		if err != nil || !dead {
			return err
		}
		if err := removeDead(dir); err != nil {
			return fmt.Errorf("cannot clear the dead mount on %s (%w): run `umount -l %[1]s` as root", dir, err)
		}
	}
}
