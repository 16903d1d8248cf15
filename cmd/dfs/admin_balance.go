package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (a *app) balanceCommand() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:   "balance",
		Short: "Show how evenly the datanodes are filled, and the balancer's progress",
		Long: `Show how evenly the datanodes are filled. The balancer runs by itself while one is
more than 10 points from the mean, at the pace of the repair_bandwidth setting.`,
		Example: "  dfs admin balance --wait",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			var last *rpc.ClusterStatus
			err := showProgress(ctx, dfs, "balancing", func(status *rpc.ClusterStatus) (uint64, bool, error) {
				last = status
				left := status.Health.GetUnbalancedBytes()
				return left, left == 0 || !wait, nil
			})
			if err != nil {
				return err
			}
			return printBalance(last)
		}),
	}
	command.Flags().BoolVar(&wait, "wait", false, "wait until the cluster is balanced")
	return command
}

func printBalance(status *rpc.ClusterStatus) error {
	if left := status.Health.GetUnbalancedBytes(); left > 0 {
		say("Balancing: %s still to move.", printable.Size(left))
	} else {
		say("Balanced: there is nothing to move.")
	}
	percent := func(used, free uint64) float64 { return 100 * float64(used) / float64(max(used+free, 1)) }
	space := health.SpaceOf(status)
	rows := newTable("NODE", "USED", "FULL", "FROM THE MEAN")
	for _, node := range status.Datanodes {
		if node.State == "live" {
			full := percent(node.UsedBytes, node.FreeBytes)
			rows.row(node.Node.GetName(), printable.Size(node.UsedBytes), fmt.Sprintf("%.1f%%", full), fmt.Sprintf("%+.1f", full-percent(space.Used, space.Free)))
		}
	}
	return rows.Flush()
}
