package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "status",
		Short:   "Say whether the data is safe, and what to do if it is not",
		Example: "  dfs status\n  dfs status --json | jq .under_replicated",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			status, err := dfs.Admin().Status(ctx, &rpc.Empty{})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(health.Describe(status))
			}
			if err := printStatus(status); err != nil || !health.SpaceOf(status).IsLow() {
				return err
			}
			return printSpaceHolders(ctx, dfs)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printStatus(status *rpc.ClusterStatus) error {
	report := health.Judge(status)
	say("%s", report.Sentence)
	for _, problem := range report.Problems {
		say("")
		say("%-8s %s.", strings.ToUpper(problem.Level.String()), problem.What)
		say("%-8s %s", "", problem.Advice)
	}
	say("")
	if err := printTotals(status); err != nil {
		return err
	}
	say("")
	nodes := newTable("NODE", "RACK", "STATE", "USED", "FREE", "CAPACITY", "ADDRESS", "VERSION", "CLOCK", "CERTIFICATE", "")
	for _, node := range status.Namenodes {
		facts := health.OfNamenode(node)
		nodes.row(node.Name, "-", health.NamenodeState(status, node), "-", "-", "-",
			cmp.Or(facts.Address, "-"), cmp.Or(facts.Version, "-"), facts.Clock(), facts.Certificate())
	}
	for _, node := range status.Datanodes {
		facts := health.OfDatanode(node)
		nodes.row(facts.Name, node.Node.GetPlace().GetRack(), node.State,
			printable.Size(node.UsedBytes), printable.Size(node.FreeBytes), printable.Size(node.CapacityBytes),
			cmp.Or(facts.Address, "-"), cmp.Or(facts.Version, "-"), facts.Clock(), facts.Certificate(), remark(node))
	}
	return nodes.Flush()
}

func printTotals(status *rpc.ClusterStatus) error {
	totals, space, blocks := newTable(), health.SpaceOf(status), status.GetHealth()
	totals.row("Leader", status.Leader)
	totals.row("Safe mode", safeMode(status))
	if status.Http != "" {
		totals.row("Web", status.Http)
	}
	totals.row("Files", fmt.Sprintf("%d, holding %s", status.Usage.GetFiles(), printable.Size(status.Usage.GetBytes())))
	retention := "kept for " + settings.TrashRetention.Format(status.Settings)
	if settings.TrashRetention.Get(status.Settings) == 0 {
		retention = "and turned off for new deletions"
	}
	totals.row("Trash", fmt.Sprintf("%s, holding %s, %s", printable.Count(status.Trash.GetFiles(), "file"),
		printable.Size(status.Trash.GetBytes()), retention))
	totals.row("Space", fmt.Sprintf("%s used by replicas, %s free, of %s", printable.Size(space.Used), printable.Size(space.Free), printable.Size(space.Capacity)))
	totals.row("Blocks", fmt.Sprintf("%d, of which %d under-replicated and %d missing", blocks.GetBlocks(), blocks.GetUnderReplicated(), blocks.GetMissing()))
	if blocks.GetTasks()+blocks.GetConverting()+blocks.GetUnbalancedBytes() > 0 {
		totals.row("Copying", strconv.FormatUint(blocks.Tasks, 10)+" under way, "+printable.Count(blocks.Converting, "block")+" to convert, "+
			printable.Size(blocks.UnbalancedBytes)+" to balance")
	}
	return totals.Flush()
}

func safeMode(status *rpc.ClusterStatus) string {
	if status.SafeMode == rpc.SafeMode_SAFE_MODE_OFF {
		return "off"
	}
	return "on: " + cmp.Or(status.SafeModeReason, status.SafeMode.String())
}

func remark(node *rpc.DatanodeStatus) string {
	switch {
	case node.BlocksToMove > 0:
		return printable.Count(node.BlocksToMove, "block") + " to copy first"
	case (node.State == "stale" || node.State == "dead") && node.LastHeard > 0:
		return fmt.Sprintf("last heard %s ago", time.Since(time.Unix(0, node.LastHeard)).Round(time.Second))
	}
	return ""
}
