package main

import (
	"context"
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (a *app) snapshotCommand() *cobra.Command {
	return group("snapshot", "Keep a directory as it is now, and go back to it",
		"  dfs snapshot create /projects monday\n  dfs snapshot diff /projects monday",
		&cobra.Command{
			Use:     "create DIR NAME",
			Short:   "Take a snapshot, which is then read at DIR/.snapshot/NAME",
			Example: "  dfs snapshot create /projects monday",
			Args:    takes(2, 2),
			RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
				if err := dfs.CreateSnapshot(ctx, args[0], args[1]); err != nil {
					return err
				}
				say("Created %s.", printable.Name(client.SnapshotPath(args[0], args[1])))
				return nil
			}),
		},
		&cobra.Command{
			Use:     "ls [DIR]",
			Short:   "List the snapshots of DIR, or all that you can reach, with what deleting each would free",
			Example: "  dfs snapshot ls /projects",
			Args:    takes(0, 1),
			RunE:    a.onPath(listSnapshots),
		},
		&cobra.Command{
			Use:   "diff DIR NAME [LATER]",
			Short: "List what has changed since a snapshot, or between two",
			Long: `List what has changed since a snapshot, or between two: + is added, - is removed
and M is modified. A directory ends in a slash, and stands for all that it holds.`,
			Example: "  dfs snapshot diff /projects monday\n  dfs snapshot diff /projects monday tuesday",
			Args:    takes(2, 3),
			RunE:    a.onPath(diffSnapshots),
		},
		a.snapshotRestoreCommand(),
		a.snapshotRotateCommand(),
		&cobra.Command{
			Use:     "rename DIR NAME NEW",
			Short:   "Give a snapshot another name",
			Example: "  dfs snapshot rename /projects monday before-upgrade",
			Args:    takes(3, 3),
			RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
				return dfs.RenameSnapshot(ctx, args[0], args[1], args[2])
			}),
		},
		&cobra.Command{
			Use:     "rm DIR NAME",
			Short:   "Delete a snapshot, for good",
			Example: "  dfs snapshot rm /projects monday",
			Args:    takes(2, 2),
			RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
				return dfs.DeleteSnapshot(ctx, args[0], args[1])
			}),
		})
}

// measuredSnapshot is a snapshot with the results of client.MeasureSnapshot.
type measuredSnapshot struct {
	*rpc.Snapshot
	alone, withEarlier uint64
}

func measuredSnapshots(ctx context.Context, dfs *client.Client, dir string) (found []measuredSnapshot, err error) {
	defer spin("measuring")()
	snapshots, err := dfs.Snapshots(ctx, dir)
	for _, snapshot := range snapshots {
		alone, withEarlier, err := dfs.MeasureSnapshot(ctx, string(snapshot.Path), string(snapshot.Name))
		if err == nil {
			found = append(found, measuredSnapshot{snapshot, alone, withEarlier})
		} else if !errors.Is(err, fs.ErrNotExist) { // it has just been deleted
			return nil, err
		}
	}
	return found, err
}

func listSnapshots(ctx context.Context, dfs *client.Client, args []string) error {
	snapshots, err := measuredSnapshots(ctx, dfs, optional(args, 0, ""))
	if err != nil {
		return err
	}
	if len(snapshots) == 0 {
		say("There are no snapshots.")
		return nil
	}
	rows := newTable("TAKEN", "FREES", "NAME", "DIRECTORY")
	for _, snapshot := range snapshots {
		rows.row(localTime(snapshot.Time), printable.Size(snapshot.alone), printable.Name(string(snapshot.Name)), printable.Name(string(snapshot.Path)))
	}
	return rows.Flush()
}

func diffSnapshots(ctx context.Context, dfs *client.Client, args []string) error {
	later := optional(args, 2, "")
	if later == "." { // the present, as Hadoop writes it
		later = ""
	}
	stop := spin("comparing")
	defer stop()
	return dfs.DiffSnapshots(ctx, args[0], args[1], later, func(difference client.Difference) {
		stop()
		if difference.IsDir {
			difference.Path += "/"
		}
		say("%s %s", difference.Kind, printable.Name(difference.Path))
	})
}

func (a *app) snapshotRestoreCommand() *cobra.Command {
	var options client.RestoreOptions
	command := &cobra.Command{
		Use:   "restore DIR NAME",
		Short: "Make DIR what it was in a snapshot",
		Long: `Make DIR what it was in a snapshot. No data is copied, and what is displaced goes
to the trash. It checks the whole tree first, and changes nothing unless you may
make every change. If it is interrupted, run it again.`,
		Example: "  dfs snapshot restore /projects monday",
		Args:    takes(2, 2),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			stop := spin("restoring")
			done, err := dfs.RestoreSnapshotWith(ctx, args[0], args[1], options)
			stop()
			if err == nil {
				say("%v", done)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&options.Force, "force", false, "where the trash is off, delete what is displaced for good")
	return command
}
