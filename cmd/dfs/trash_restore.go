package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/config"
	"dfs/internal/printable"
	"dfs/mount/locate"
)

func (a *app) trashRestoreCommand() *cobra.Command {
	var since, asOf momentFlag
	var to string
	var dryRun bool
	command := &cobra.Command{
		Use:   "restore PATH",
		Short: "Undo the latest deletion of PATH, with its whole tree",
		Long: `Undo the latest deletion of PATH, with its whole tree. With --as-of, bring back
what existed under PATH then and is gone now, whatever deleted it. With --since,
undo every deletion since then, also of lock files and other short-lived ones.

It overwrites nothing. If a file is refused, it stays in the trash, and the exit
status is 1.`,
		Example: "  dfs trash restore /mnt/dfs/reports\n  dfs trash restore /logs --as-of 10m --dry-run\n  dfs trash restore /notes.txt --to /notes.old",
		Args:    takes(1, 1),
		PreRunE: func(command *cobra.Command, args []string) (err error) {
			if err = refuseEmptyFlag(command, "to"); err == nil && to != "" {
				to, err = a.resolveBeside(args[0], to)
			}
			return err
		},
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			options := client.TrashRestoreOptions{Since: since.Time, AsOf: asOf.Time, To: to}
			stop := spin("restoring")
			if dryRun {
				options.DryRun = func(name string) {
					stop()
					say("Would restore %s", printable.Name(name))
				}
			}
			restored, err := dfs.RestoreTrashWith(ctx, args[0], options)
			stop()
			return reportRestore(args[0], restored, dryRun, err)
		}),
	}
	flags := command.Flags()
	flags.Var(&asOf, "as-of", "bring back what existed at this `time`, or this long ago")
	flags.Var(&since, "since", "undo every deletion since this `time`, or this long ago")
	flags.StringVar(&to, "to", "", "restore PATH as `NEWPATH`")
	flags.BoolVar(&dryRun, "dry-run", false, "only list what would be restored, without checking permissions and quotas")
	command.MarkFlagsMutuallyExclusive("as-of", "since")
	return command
}

// resolveBeside resolves a second PATH of a command, which must be in the same cluster as the first.
func (a *app) resolveBeside(first, second string) (string, error) {
	cluster, _, err := locate.Resolve(first, a.clusterFile)
	if err != nil {
		return "", err
	}
	other, name, err := locate.Resolve(second, a.clusterFile)
	if err == nil && !config.SameCluster(cluster.Namenodes, other.Namenodes) {
		err = fmt.Errorf("%s is in another cluster than %s", printable.Name(second), printable.Name(first))
	}
	return name, err
}

func reportRestore(name string, restored client.Restored, dryRun bool, err error) error {
	var failed *fs.PathError
	nothingFound := err == nil || errors.As(err, &failed) && failed.Path == name && errors.Is(err, fs.ErrNotExist)
	if restored.Count+uint64(restored.Blocked) == 0 && nothingFound {
		return fmt.Errorf("the trash holds nothing to restore at %s: see dfs trash ls --replaced", printable.Name(name))
	}
	if restored.Count == 1 && !dryRun {
		say("Restored %s.", printable.Name(restored.Top))
	} else if restored.Count > 1 && !dryRun {
		say("Restored %s: %d files and directories.", printable.Name(restored.Top), restored.Count)
	}
	for _, refusal := range restored.Examples {
		say("Still in the trash: %s: %v", printable.Name(refusal.Path), refusal.Cause)
	}
	if restored.Others > 0 {
		say("That is only the latest deletion. Others have left %s from %s in the trash. To bring back", printable.Count(restored.Others, "more file"), printable.Name(name))
		say("all that was there, for example, ten minutes ago, run: %s", printable.Shell("dfs", "trash", "restore", name, "--as-of", "10m"))
	}
	if err != nil || restored.Blocked == 0 {
		return err
	}
	files := printable.Count(restored.Blocked, "deleted file")
	if i := slices.IndexFunc(restored.Examples, func(r client.Refusal) bool { return !errors.Is(r.Cause, fs.ErrExist) }); i >= 0 {
		return fmt.Errorf("%s cannot be restored: %w", files, restored.Examples[i].Cause)
	}
	return fmt.Errorf("something else is in the place of %s: move that away and restore again, or use --to", files)
}
