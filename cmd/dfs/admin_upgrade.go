package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/rpc"
)

func (a *app) upgradeCommand() *cobra.Command {
	step := func(name, short, done string, step rpc.UpgradeChange_Step) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: short, Example: "  dfs admin upgrade " + name, Args: takes(0, 0),
			RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
				if _, err := dfs.Admin().Upgrade(ctx, &rpc.UpgradeChange{Step: step}); err != nil {
					return err
				}
				say("%s", done)
				return nil
			}),
		}
	}
	rollback := step("rollback", "Go back to the files of the start, and lose every change since",
		"The files are as they were when the upgrade started.", rpc.UpgradeChange_ROLL_BACK)
	rollback.Example += " --yes"
	confirmed := rollback.Flags().Bool("yes", false, "confirm that every change since the start is to be lost")
	rollback.PreRunE = func(*cobra.Command, []string) error {
		if !*confirmed {
			return errors.New("a rollback loses, for good, every change since the upgrade started: if that is meant, add --yes")
		}
		return nil
	}
	return group("upgrade", "Keep the files as they are now, until a new version has proved itself",
		"  dfs admin upgrade start\n  dfs admin upgrade finalize",
		step("start", "Keep the files as they are now; deleting frees no space until the end",
			"The upgrade has started. Restart the nodes one at a time, and then run: dfs admin upgrade finalize", rpc.UpgradeChange_START),
		step("finalize", "Give up the way back, and free the space that it holds", "The upgrade is final.", rpc.UpgradeChange_FINALIZE),
		rollback)
}
