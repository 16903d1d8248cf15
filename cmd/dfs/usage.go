package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (a *app) usageCommand() *cobra.Command {
	var byOwner bool
	command := &cobra.Command{
		Use:   "usage DIR",
		Short: "Show what uses the space under DIR",
		Long: `Show the files and bytes under each subdirectory of DIR, or those of each owner,
the largest first. ON DISK has the replicas or parity, and no holes.`,
		Example: "  dfs usage /projects\n  dfs usage /projects --by-owner",
		Args:    takes(1, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			if byOwner {
				return printUsageByOwner(ctx, dfs, args[0])
			}
			return printUsageByDirectory(ctx, dfs, args[0])
		}),
	}
	command.Flags().BoolVar(&byOwner, "by-owner", false, "add up each owner's files")
	return command
}

func printUsageByOwner(ctx context.Context, dfs *client.Client, dir string) error {
	stop := spin("counting")
	sums, unseen, err := dfs.UsageByOwner(ctx, dir)
	stop()
	if err != nil {
		return err
	}
	var names owners.Names
	rows := newTable("OWNER", "FILES", "SIZE", "ON DISK")
	for _, sum := range sums {
		rows.row(names.User(sum.Uid), decimal(sum.Amount.Files), printable.Size(sum.Amount.Bytes), printable.Size(sum.RawBytes))
	}
	if err := rows.Flush(); err != nil || unseen == 0 {
		return err
	}
	return fmt.Errorf("this leaves out %s, in directories that you may not list", printable.Count(unseen, "file"))
}

// directoryUsage is a directory with its totals.
type directoryUsage struct {
	name string
	*rpc.Usage
}

// subdirectoryUsage returns the subdirectories that the caller may list, the largest first.
func subdirectoryUsage(ctx context.Context, dfs *client.Client, dir string) (found []directoryUsage, err error) {
	for info, err := range dfs.Entries(ctx, dir, "") {
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			continue
		}
		usage, err := dfs.Usage(ctx, path.Join(dir, info.Name()))
		if err == nil {
			found = append(found, directoryUsage{info.Name(), usage})
		} else if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortStableFunc(found, func(a, b directoryUsage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return found, nil
}

func printUsageByDirectory(ctx context.Context, dfs *client.Client, dir string) error {
	total, err := dfs.Usage(ctx, dir)
	if err != nil {
		return err
	}
	parts, err := subdirectoryUsage(ctx, dfs, dir)
	if err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	rows := newTable("PATH", "FILES", "SIZE", "ON DISK")
	for _, part := range slices.Insert(parts, 0, directoryUsage{"", total}) {
		rows.row(printable.Name(path.Join(dir, part.name)), decimal(part.Files), printable.Size(part.Bytes), printable.Size(part.RawBytes))
	}
	return rows.Flush()
}
