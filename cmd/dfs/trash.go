package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (a *app) trashCommand() *cobra.Command {
	return group("trash", "See, restore and empty what was deleted",
		"  dfs trash ls\n  dfs trash restore /mnt/dfs/reports",
		a.trashListCommand(), a.trashRestoreCommand(), a.trashEmptyCommand())
}

// trashListing is the flags of dfs trash ls.
type trashListing struct{ files, replaced bool }

func (a *app) trashListCommand() *cobra.Command {
	var listing trashListing
	command := &cobra.Command{
		Use:   "ls [PATH]",
		Short: "List what was removed at or under PATH",
		Long: `List what was removed at or under PATH, oldest first: what you deleted, and your
files that others deleted. An admin sees everything.`,
		Example: "  dfs trash ls\n  dfs trash ls /logs --files\n  dfs trash ls /notes.txt --replaced",
		Args:    takes(0, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			under := optional(args, 0, "/")
			if err := listing.print(ctx, dfs, under); err != nil {
				return err
			}
			expired, err := dfs.ExpiredEarly(ctx, under)
			printExpired(expired)
			return err
		}),
	}
	command.Flags().BoolVar(&listing.files, "files", false, "list each file, not each deletion")
	command.Flags().BoolVar(&listing.replaced, "replaced", false, "also list the old versions of files that were replaced or cut")
	return command
}

func (l trashListing) print(ctx context.Context, dfs *client.Client, under string) error {
	deletions := dfs.Deletions
	if l.files {
		deletions = dfs.DeletionsWithEntries
	}
	var shown []client.Deletion
	var hidden uint64
	for deletion, err := range deletions(ctx, under) {
		switch {
		case err != nil:
			return err
		case deletion.Replaced && !l.replaced:
			hidden += deletion.Files
		default:
			shown = append(shown, deletion)
		}
	}
	if len(shown) > 0 {
		rows := newTable("DELETED", "BY", "FILES", "SIZE", "WAS AT", "KEPT IN")
		for _, deletion := range slices.Backward(shown) {
			l.addRows(rows, deletion)
		}
		if err := rows.Flush(); err != nil {
			return err
		}
	} else if hidden > 0 {
		say("The trash holds nothing that was removed from %s.", printable.Name(under))
	} else {
		say("The trash holds nothing from %s.", printable.Name(under))
	}
	if hidden > 0 {
		say("It also holds %s, which --replaced lists.", printable.Count(hidden, "old version"))
	}
	return nil
}

func (l trashListing) addRows(rows *table, deletion client.Deletion) {
	kind := ""
	if deletion.Replaced {
		kind = "replaced"
	}
	row := func(time int64, count, size uint64, name string) {
		rows.row(localTime(time), deletion.User, strconv.FormatUint(count, 10), printable.Size(size), printable.Name(name), printable.Name(deletion.Dir), kind)
	}
	if !l.files {
		row(deletion.Time.UnixNano(), deletion.Files, deletion.Bytes, deletion.Top)
		return
	}
	for _, entry := range deletion.Entries {
		if !entry.Directory {
			row(entry.Removed, 1, entry.Size, string(entry.Path))
		}
	}
}

func printExpired(expired []*rpc.ExpiredEarly) {
	var thinned rpc.Amount
	for _, early := range expired {
		if !early.ByQuota {
			thinned.Add(early.Amount)
			continue
		}
		quota := "a quota"
		if len(early.Dir) > 0 {
			quota = "the quota of " + printable.Name(string(early.Dir))
		}
		say("Expired early, to keep the trash within %s: %s, the last at %s.", quota, holding(early.Amount), localTime(early.Time))
	}
	if thinned.Files > 0 {
		say("Expired early, as old versions are thinned to a path's latest ten and the first of each hour: %s.", holding(&thinned))
	}
}

func holding(amount *rpc.Amount) string {
	return fmt.Sprintf("%s, holding %s", printable.Count(amount.GetFiles(), "file"), printable.Size(amount.GetBytes()))
}

func (a *app) trashEmptyCommand() *cobra.Command {
	var options client.EmptyOptions
	var before momentFlag
	command := &cobra.Command{
		Use:   "empty [PATH]",
		Short: "Delete what is in your trash, for good",
		Long: `Delete for good what you have deleted at or under PATH, and your files there that
others have deleted. Other users' files stay, unless you are an admin.`,
		Example: "  dfs trash empty\n  dfs trash empty /jobs --user alice --replaced\n  dfs trash empty --all-users --older-than 1d",
		Args:    takes(0, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			var spared uint64
			options.Under, options.Before, options.Spared = optional(args, 0, "/"), before.Time, func(files uint64) { spared += files }
			files, bytes, err := dfs.EmptyTrash(ctx, options)
			if err == nil || files > 0 {
				say("Deleted %s, for good.", holding(&rpc.Amount{Files: files, Bytes: bytes}))
			}
			if spared > 0 {
				say("Left %s of other users, which only the owner or an admin may destroy.", printable.Count(spared, "file"))
			}
			return err
		}),
		PreRunE: func(command *cobra.Command, _ []string) error { return refuseEmptyFlag(command, "user") },
	}
	flags := command.Flags()
	flags.BoolVar(&options.AllUsers, "all-users", false, "empty everyone's trash, if you are an admin")
	flags.StringVar(&options.User, "user", "", "empty only what the user with this `name` or uid deleted")
	flags.BoolVar(&options.Replaced, "replaced", false, "empty only the old versions of files")
	flags.Var(&before, "older-than", "keep what was deleted since this `time`, or less than this long ago")
	command.MarkFlagsMutuallyExclusive("all-users", "user")
	return command
}

// refuseEmptyFlag keeps an unset shell variable from meaning that a flag was left out.
func refuseEmptyFlag(command *cobra.Command, name string) error {
	if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
		return usageError(command, fmt.Errorf("--%s is empty", name))
	}
	return nil
}
