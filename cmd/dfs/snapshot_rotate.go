package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

// series is the snapshots whose names are a time in one layout.
type series struct {
	layout string
	period time.Duration
	keep   int
}

func (a *app) snapshotRotateCommand() *cobra.Command {
	hourly, daily := series{layout: "hourly-2006-01-02T15", period: time.Hour}, series{layout: "daily-2006-01-02", period: 24 * time.Hour}
	command := &cobra.Command{
		Use:   "rotate DIR",
		Short: "Take this hour's and this day's snapshots, and delete the oldest",
		Long: `Take this hour's and this day's snapshots unless they exist, and delete the oldest
of each kind. They are named in UTC, as hourly-2030-12-31T23 and daily-2030-12-31.
Snapshots with other names are left alone, and so is a kind whose count is 0.
While a clock is wrong, it takes snapshots, deletes none, and fails.`,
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

// Rotation keeps a number of snapshots, in the order in which they were taken. Their age does
// not matter. But a clock that jumps adds a snapshot, which would push out the oldest. So a
// snapshot that is taken while a clock seems wrong gets wrongClockSuffix, and is not counted.
const (
	wrongClockSuffix = "-wrong-clock"
	// maxClockDifference is how far this machine's clock may be from the namenode's.
	maxClockDifference = 10 * time.Minute
)

// rotate deletes nothing unless the new snapshot is there, and the clocks agree.
func (s series) rotate(ctx context.Context, dfs *client.Client, dir string) error {
	if s.keep == 0 {
		return nil
	}
	began := time.Now()
	name := began.UTC().Format(s.layout)
	err := dfs.CreateSnapshot(ctx, dir, name)
	created, ended := err == nil, time.Now()
	if !created && rpc.CodeOf(err) != rpc.Code_EXISTS {
		return err
	}
	all, err := dfs.Snapshots(ctx, dir)
	if err != nil {
		return err
	}
	named := slices.DeleteFunc(slices.Clone(all), func(snapshot *rpc.Snapshot) bool { return !s.has(string(snapshot.Name)) })
	at := slices.IndexFunc(named, func(snapshot *rpc.Snapshot) bool { return string(snapshot.Name) == name })
	if at < 0 {
		return fmt.Errorf("%s has just been deleted or renamed: try again", printable.Name(client.SnapshotPath(dir, name)))
	}
	switch taken := time.Unix(0, named[at].Time); {
	case created && (began.Sub(taken) > maxClockDifference || taken.Sub(ended) > maxClockDifference):
		wrongClock := fmt.Errorf("this machine's clock says %s and the namenode's %s, so no snapshot was deleted: set the wrong one",
			began.UTC().Format(time.DateTime), taken.UTC().Format(time.DateTime))
		return errors.Join(markWrongClock(ctx, dfs, dir, name), wrongClock)
	case created:
		say("Created %s.", printable.Name(client.SnapshotPath(dir, name)))
	case at < len(named)-1:
		wrongClock := fmt.Errorf("%s was taken before %s, so no snapshot was deleted: this machine's clock is wrong, or has been", name, named[at+1].Name)
		return errors.Join(takeWithWrongClock(ctx, dfs, dir, name), wrongClock)
	}
	counted := s.withoutJumps(named)
	if len(counted) < s.keep {
		return nil
	}
	return s.deleteBefore(ctx, dfs, dir, all, counted[len(counted)-s.keep])
}

// withoutJumps leaves out the snapshots whose times suggest a jump: those out of order, and the
// newest if it follows a gap. This matters on the namenode's own machine, where comparing clocks finds nothing.
func (s series) withoutJumps(snapshots []*rpc.Snapshot) (counted []*rpc.Snapshot) {
	newest := snapshots[len(snapshots)-1]
	for i, snapshot := range snapshots {
		step := time.Duration(snapshot.Time - snapshots[max(i-1, 0)].Time)
		jumped := step < 0 || snapshot.Time > newest.Time || snapshot == newest && step > 2*s.period
		if !jumped {
			counted = append(counted, snapshot)
		}
	}
	return counted
}

func (s series) has(name string) bool {
	_, err := time.Parse(s.layout, name)
	return err == nil
}

// deleteBefore deletes the snapshots of the series that are older than kept, also those with wrongClockSuffix.
func (s series) deleteBefore(ctx context.Context, dfs *client.Client, dir string, all []*rpc.Snapshot, kept *rpc.Snapshot) error {
	for _, snapshot := range all[:slices.Index(all, kept)] {
		name := string(snapshot.Name)
		if !s.has(strings.TrimSuffix(name, wrongClockSuffix)) {
			continue
		}
		if err := dfs.DeleteSnapshot(ctx, dir, name); err != nil {
			return err
		}
		say("Deleted %s.", printable.Name(client.SnapshotPath(dir, name)))
	}
	return nil
}

// markWrongClock adds wrongClockSuffix to a new snapshot's name. If that name is taken, it deletes the new snapshot.
func markWrongClock(ctx context.Context, dfs *client.Client, dir, name string) error {
	err := dfs.RenameSnapshot(ctx, dir, name, name+wrongClockSuffix)
	if rpc.CodeOf(err) == rpc.Code_EXISTS {
		return dfs.DeleteSnapshot(ctx, dir, name)
	}
	if err == nil {
		say("Created %s.", printable.Name(client.SnapshotPath(dir, name+wrongClockSuffix)))
	}
	return err
}

// takeWithWrongClock takes a snapshot with wrongClockSuffix, unless it exists. An older snapshot has the plain name.
func takeWithWrongClock(ctx context.Context, dfs *client.Client, dir, name string) error {
	err := dfs.CreateSnapshot(ctx, dir, name+wrongClockSuffix)
	if rpc.CodeOf(err) == rpc.Code_EXISTS {
		return nil
	}
	if err == nil {
		say("Created %s.", printable.Name(client.SnapshotPath(dir, name+wrongClockSuffix)))
	}
	return err
}
