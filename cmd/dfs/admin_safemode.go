package main

import (
	"context"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/rpc"
)

func (a *app) safeModeCommand() *cobra.Command {
	verb := func(name, short string, run runner) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Example: "  dfs admin safemode " + name, Args: takes(0, 0), RunE: a.connected(run)}
	}
	change := func(action rpc.SafeModeChange_Action) runner {
		return func(ctx context.Context, dfs *client.Client, _ []string) error {
			if _, err := dfs.Admin().SetSafeMode(ctx, &rpc.SafeModeChange{Action: action}); err != nil {
				return err
			}
			return showSafeMode(ctx, dfs, nil)
		}
	}
	command := group("safemode", "Show, enter or leave safe mode, in which nothing changes",
		"  dfs admin safemode\n  dfs admin safemode enter",
		verb("get", "Say whether safe mode is on", showSafeMode),
		verb("enter", "Refuse all changes until safe mode is left", change(rpc.SafeModeChange_ENTER)),
		verb("leave", "Take changes again, even if blocks are missing", change(rpc.SafeModeChange_LEAVE)),
		verb("wait", "Wait until safe mode is off", awaitSafeMode),
		verb("accept-restore", "Go on from a namenode that is older than its datanodes", change(rpc.SafeModeChange_ACCEPT_RESTORE)),
		verb("discard-unknown", "Delete, for good, the replicas that a restored namenode does not know", change(rpc.SafeModeChange_DISCARD_UNKNOWN)))
	unknown := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknown(command, args)
		}
		return a.connected(showSafeMode)(command, args)
	}
	return command
}

func showSafeMode(ctx context.Context, dfs *client.Client, _ []string) error {
	status, err := dfs.Admin().Status(ctx, &rpc.Empty{})
	if err == nil {
		say("Safe mode is %s.", safeMode(status))
	}
	return err
}

func awaitSafeMode(ctx context.Context, dfs *client.Client, _ []string) error {
	err := showProgress(ctx, dfs, "in safe mode", func(status *rpc.ClusterStatus) (uint64, bool, error) {
		return status.Health.GetMissing(), status.SafeMode == rpc.SafeMode_SAFE_MODE_OFF, nil
	})
	if err != nil {
		return err
	}
	return showSafeMode(ctx, dfs, nil)
}
