package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (a *app) maintenanceCommand() *cobra.Command {
	length := durationFlag{time.Hour}
	command := a.dutyCommand(rpc.Duty_DUTY_MAINTENANCE, "maintenance", "end", &length)
	command.Use = "maintenance NAME"
	command.Short = "Let a datanode be switched off for a while, without copying its blocks"
	command.Example = "  dfs admin maintenance dn3 --for 30m --wait\n  dfs admin maintenance dn3 --end"
	command.Flags().Var(&length, "for", "how long until the node is missed as any other would be")
	return command
}

func (a *app) decommissionCommand() *cobra.Command {
	command := a.dutyCommand(rpc.Duty_DUTY_DECOMMISSION, "decommissioned", "cancel", &durationFlag{})
	command.Use = "decommission NAME"
	command.Short = "Copy a datanode's blocks elsewhere, so that it can be removed"
	command.Example = "  dfs admin decommission dn3 --wait\n  dfs admin decommission dn3 --cancel"
	return command
}

// dutyCommand returns a command that sets a datanode's duty. The node may be switched off once its state is goal.
func (a *app) dutyCommand(duty rpc.Duty, goal, undoFlag string, length *durationFlag) *cobra.Command {
	var undo, wait bool
	command := &cobra.Command{Args: takes(1, 1)}
	command.Flags().BoolVar(&undo, undoFlag, false, "have the node serve again")
	command.Flags().BoolVar(&wait, "wait", false, "wait until the node may be switched off")
	command.MarkFlagsMutuallyExclusive(undoFlag, "wait")
	command.RunE = a.connected(func(ctx context.Context, dfs *client.Client, args []string) error {
		change := &rpc.DutyChange{Node: args[0], Duty: duty, Duration: int64(length.Duration)}
		if undo {
			change = &rpc.DutyChange{Node: args[0], Duty: rpc.Duty_DUTY_SERVE}
		}
		if _, err := dfs.Admin().SetDuty(ctx, change); err != nil {
			return err
		}
		if undo {
			say("%s serves again.", args[0])
			return nil
		}
		return awaitDuty(ctx, dfs, args[0], goal, wait)
	})
	return command
}

func awaitDuty(ctx context.Context, dfs *client.Client, name, goal string, wait bool) error {
	var warned string
	return showProgress(ctx, dfs, "copying the blocks of "+name, func(status *rpc.ClusterStatus) (uint64, bool, error) {
		for _, node := range status.Datanodes {
			switch {
			case node.Node.GetName() != name:
				continue
			case node.State == goal:
				say("%s may be switched off: it shows as %s.", name, goal)
				return 0, true, nil
			case node.State == "decommissioning" || node.State == "entering-maintenance":
				if problem := health.DatanodeProblem(status, node); problem.Level > health.Note && problem.What != warned {
					warned = problem.What
					say("%s. %s", problem.What, problem.Advice)
				}
				if !wait {
					say("Keep %s running until dfs status shows it as %s, or run this again with --wait.", name, goal)
				}
				return node.BlocksToMove, !wait, nil
			}
		}
		return 0, false, fmt.Errorf("%s is no longer on its way to %q, so it must not be switched off: see dfs status", name, goal)
	})
}

func (a *app) forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "forget NAME",
		Short:   "Drop a dead or decommissioned datanode from the cluster",
		Example: "  dfs admin forget dn3",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, args []string) error {
			if _, err := dfs.Admin().SetDuty(ctx, &rpc.DutyChange{Node: args[0], Forget: true}); err != nil {
				return err
			}
			say("%s is no longer part of the cluster.", printable.Name(args[0]))
			return nil
		}),
	}
}
