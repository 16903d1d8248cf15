package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
)

func (a *app) trashCommand() *cobra.Command {
	return group("trash", "See, restore and empty what was deleted",
		"  dfs trash ls\n  dfs trash restore /mnt/dfs/reports",
		a.trashListCommand(), a.trashRestoreCommand(), a.trashEmptyCommand())
}

func (a *app) trashListCommand() *cobra.Command {
	var files bool
	command := &cobra.Command{
		Use:     "ls [PATH]",
		Short:   "List the deletions that hold something at or under PATH",
		Example: "  dfs trash ls\n  dfs trash ls /logs --files",
		Args:    takes(0, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			return listTrash(ctx, dfs, optional(args, 0, "/"), files)
		}),
	}
	command.Flags().BoolVar(&files, "files", false, "list each file, not each deletion")
	return command
}

func listTrash(ctx context.Context, dfs *client.Client, under string, files bool) error {
	var rows *table
	for deletion, err := range dfs.Deletions(ctx, under) {
		if err != nil {
			return err
		}
		if rows == nil {
			rows = newTable("DELETED", "BY", "FILES", "SIZE", "WAS AT", "KEPT IN")
		}
		row := func(count, size uint64, name string) {
			rows.row(deletion.Time.Format(time.DateTime), deletion.User, strconv.FormatUint(count, 10), printable.Size(size),
				printable.Name(name), printable.Name(deletion.Dir))
		}
		if !files {
			row(deletion.Files, deletion.Bytes, deletion.Top)
			continue
		}
		top, err := dfs.Lstat(ctx, path.Join(deletion.Dir, deletion.Top))
		if err == nil {
			err = eachFile(ctx, dfs, path.Join(deletion.Dir, deletion.Top), top, func(name string, size uint64) {
				row(1, size, strings.TrimPrefix(name, deletion.Dir))
			})
		}
		if err != nil {
			return errors.Join(rows.Flush(), err)
		}
	}
	if rows == nil {
		say("The trash holds nothing from %s.", printable.Name(under))
		return nil
	}
	return rows.Flush()
}

// eachFile visits the files of a tree, except in directories that the caller may not read.
func eachFile(ctx context.Context, dfs *client.Client, name string, info *client.FileInfo, visit func(name string, size uint64)) error {
	if !info.IsDir() {
		visit(name, info.Attr.Size)
		return nil
	}
	for child, err := range dfs.Entries(ctx, name, "") {
		if err == nil {
			err = eachFile(ctx, dfs, path.Join(name, child.Name()), child, visit)
		}
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (a *app) trashRestoreCommand() *cobra.Command {
	var since momentFlag
	command := &cobra.Command{
		Use:   "restore PATH",
		Short: "Undo the latest deletion of PATH, with its whole tree",
		Long: `Undo the latest deletion of PATH, with its whole tree, or with --since every
deletion at or under PATH since then. It overwrites nothing: a file whose place is
taken stays in the trash, and the exit status is 1.`,
		Example: "  dfs trash restore /mnt/dfs/reports\n  dfs trash restore /logs --since 10m",
		Args:    takes(1, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			stop := spin("restoring")
			restored, err := dfs.RestoreTrash(ctx, args[0], since.Time)
			stop()
			name := printable.Name(args[0])
			if restored.Count+uint64(restored.Blocked) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
				return fmt.Errorf("the trash holds nothing to restore at %s: see dfs trash ls", name)
			}
			if restored.Count > 0 {
				say("Restored %s.", name)
			}
			for _, blocked := range restored.Examples {
				say("Still in the trash: %s", printable.Name(blocked))
			}
			if err == nil && restored.Blocked > 0 {
				return fmt.Errorf("something else is in the place of %s: move that away, and restore again", printable.Count(restored.Blocked, "deleted file"))
			}
			return err
		}),
	}
	command.Flags().Var(&since, "since", "undo every deletion since this `time`, or this long ago")
	return command
}

func (a *app) trashEmptyCommand() *cobra.Command {
	var allUsers bool
	var before momentFlag
	command := &cobra.Command{
		Use:     "empty",
		Short:   "Delete what is in your trash, for good",
		Example: "  dfs trash empty\n  dfs trash empty --all-users --older-than 1d",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			files, bytes, err := dfs.EmptyTrash(ctx, client.EmptyOptions{AllUsers: allUsers, Before: before.Time})
			if err == nil || files > 0 {
				say("Deleted %s, holding %s, for good.", printable.Count(files, "file"), printable.Size(bytes))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&allUsers, "all-users", false, "empty everyone's trash, if you are an admin")
	command.Flags().Var(&before, "older-than", "keep what was deleted since this `time`, or less than this long ago")
	return command
}
