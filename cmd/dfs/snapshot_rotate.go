package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

// series is the snapshots whose names are a time in one layout.
type series struct {
	layout string
	keep   int
}

func (a *app) snapshotRotateCommand() *cobra.Command {
	hourly, daily := series{layout: "hourly-2006-01-02T15"}, series{layout: "daily-2006-01-02"}
	command := &cobra.Command{
		Use:   "rotate DIR",
		Short: "Take this hour's and this day's snapshots, and delete the oldest",
		Long: `Take this hour's and this day's snapshots unless they exist, and delete the oldest
of each kind. They are named in UTC, as hourly-2030-12-31T23 and daily-2030-12-31.
Snapshots with other names are left alone, and so is a kind whose count is 0.`,
		Example: "  dfs snapshot rotate /projects --hourly 48 --daily 30",
		Args:    takes(1, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			if hourly.keep < 0 || daily.keep < 0 {
				return errors.New("--hourly and --daily may not be negative")
			}
			return errors.Join(hourly.rotate(ctx, dfs, args[0]), daily.rotate(ctx, dfs, args[0]))
		}),
	}
	command.Flags().IntVar(&hourly.keep, "hourly", 24, "how many hourly snapshots to keep")
	command.Flags().IntVar(&daily.keep, "daily", 7, "how many daily snapshots to keep")
	return command
}

// rotate deletes nothing unless the new snapshot is there. Age is the order of taking,
// so a clock that was once wrong cannot make a snapshot outlast newer ones.
func (s series) rotate(ctx context.Context, dfs *client.Client, dir string) error {
	if s.keep == 0 {
		return nil
	}
	newest := time.Now().UTC().Format(s.layout)
	if err := dfs.CreateSnapshot(ctx, dir, newest); err == nil {
		say("Created %s.", printable.Name(client.SnapshotPath(dir, newest)))
	} else if rpc.CodeOf(err) != rpc.Code_EXISTS {
		return err
	}
	older, err := dfs.Snapshots(ctx, dir)
	if err != nil {
		return err
	}
	older = slices.DeleteFunc(older, func(snapshot *rpc.Snapshot) bool {
		_, err := time.Parse(s.layout, string(snapshot.Name))
		return err != nil || string(snapshot.Name) == newest
	})
	for _, snapshot := range older[:max(len(older)+1-s.keep, 0)] {
		if err := dfs.DeleteSnapshot(ctx, dir, string(snapshot.Name)); err != nil {
			return err
		}
		say("Deleted %s.", printable.Name(client.SnapshotPath(dir, string(snapshot.Name))))
	}
	return nil
}
