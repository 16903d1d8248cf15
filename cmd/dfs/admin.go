package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/retry"
	"dfs/rpc"
)

func (a *app) adminCommand() *cobra.Command {
	return group("admin", "Administer the cluster",
		"  dfs admin config replication=2\n  dfs admin decommission dn3 --wait",
		a.safeModeCommand(), a.configCommand(), a.maintenanceCommand(), a.decommissionCommand(), a.forgetCommand(), a.balanceCommand(),
		a.certificatesCommand(), a.invitationsCommand(), a.revokeCommand(), a.rotateCommand(), a.removeNamenodeCommand(), a.upgradeCommand(),
		a.backupCommand(), a.restoreCommand(), a.repointCommand(),
		&cobra.Command{
			Use:     "checkpoint",
			Short:   "Write an image of the namespace now, so that the next start replays no log",
			Example: "  dfs admin checkpoint",
			Args:    takes(0, 0),
			RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
				if _, err := dfs.Admin().Checkpoint(ctx, &rpc.Empty{}); err != nil {
					return err
				}
				say("The image is written.")
				return nil
			}),
		})
}

// showProgress polls the cluster's status, and shows a progress bar until `left` says done.
// It keeps waiting while the namenode restarts.
func showProgress(ctx context.Context, dfs *client.Client, what string, left func(*rpc.ClusterStatus) (amount uint64, done bool, err error)) error {
	bar := newProgress(what, 1)
	defer func() { _ = bar.Finish() }()
	for {
		status, err := dfs.Admin().Status(ctx, &rpc.Empty{})
		if err == nil {
			amount, done, err := left(status)
			if done || err != nil {
				return err
			}
			bar.ChangeMax64(max(bar.GetMax64(), int64(amount)+1))
			_ = bar.Set64(bar.GetMax64() - int64(amount) - 1)
		} else if ctx.Err() == nil && rpc.CodeOf(err) != rpc.Code_UNAVAILABLE {
			return err
		}
		if retry.Sleep(ctx, 200*time.Millisecond) != nil {
			return errors.New("stopped waiting; the cluster goes on with the work")
		}
	}
}
