package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (a *app) quotaCommand() *cobra.Command {
	return group("quota", "See and set the limits on trees",
		"  dfs quota ls\n  dfs quota set /projects --bytes 10TiB",
		&cobra.Command{
			Use:   "ls [DIR]",
			Short: "List the quotas at and under DIR, with their usage, trash and snapshots",
			Long: `List the quotas at and under DIR. USED is all that counts toward a quota, and
SNAPSHOTS is the part of it that only snapshots keep. TRASH may be as much again
as the quota.`,
			Example: "  dfs quota ls",
			Args:    takes(0, 1),
			RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
				return listQuotas(ctx, dfs, optional(args, 0, "/"))
			}),
		},
		a.quotaSetCommand(),
		&cobra.Command{
			Use:     "rm DIR",
			Short:   "Remove both limits from a directory",
			Example: "  dfs quota rm /projects",
			Args:    takes(1, 1),
			RunE:    a.onPath(removeQuota),
		})
}

func listQuotas(ctx context.Context, dfs *client.Client, under string) error {
	if _, err := dfs.Stat(ctx, under); err != nil {
		return err
	}
	quotas, err := dfs.Quotas(ctx, under)
	if err != nil {
		return err
	}
	if len(quotas) == 0 {
		say("There are no quotas at or under %s.", printable.Name(under))
		return nil
	}
	return printQuotas(quotas)
}

func printQuotas(quotas []*rpc.Quota) error {
	limit := func(value *uint64, format func(uint64) string) string {
		if value == nil {
			return "-"
		}
		return format(*value)
	}
	both := func(amount *rpc.Amount) string {
		return fmt.Sprintf("%s in %s", printable.Size(amount.GetBytes()), printable.Count(amount.GetFiles(), "file"))
	}
	rows := newTable("DIRECTORY", "USED", "QUOTA", "FILES", "QUOTA", "TRASH", "SNAPSHOTS")
	for _, q := range quotas {
		rows.row(printable.Name(string(q.Dir)), printable.Size(q.Used.GetBytes()), limit(q.Bytes, printable.Size),
			decimal(q.Used.GetFiles()), limit(q.Files, decimal), both(q.Trash), both(q.Snapshots))
	}
	return rows.Flush()
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }

func (a *app) quotaSetCommand() *cobra.Command {
	var bytes sizeFlag
	var files int64
	command := &cobra.Command{
		Use:     "set DIR",
		Short:   "Limit the bytes or the files of a directory's tree, as an admin",
		Example: "  dfs quota set /projects --bytes 10TiB --files 1M",
		Args:    takes(1, 1),
	}
	command.RunE = a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
		set := func(flag, attribute string, limit int64) error {
			if !command.Flags().Changed(flag) {
				return nil
			}
			return dfs.SetXattr(ctx, args[0], attribute, strconv.AppendInt(nil, limit, 10))
		}
		if err := set("bytes", rpc.QuotaBytesXattr, int64(bytes.Size)); err != nil {
			return err
		}
		if err := set("files", rpc.QuotaFilesXattr, files); err != nil {
			return err
		}
		quotas, err := dfs.Quotas(ctx, args[0])
		if err != nil {
			return err
		}
		return printQuotas(quotas[:min(len(quotas), 1)])
	})
	command.Flags().Var(&bytes, "bytes", "the most bytes")
	command.Flags().Int64Var(&files, "files", 0, "the most files")
	command.MarkFlagsOneRequired("bytes", "files")
	return command
}

func removeQuota(ctx context.Context, dfs *client.Client, args []string) error {
	usage, err := dfs.Usage(ctx, args[0])
	if err != nil {
		return err
	}
	if usage.QuotaBytes == nil && usage.QuotaFiles == nil {
		return errors.New(printable.Name(args[0]) + " has no quota of its own: see dfs quota ls")
	}
	for _, attribute := range []string{rpc.QuotaBytesXattr, rpc.QuotaFilesXattr} {
		if err := dfs.SetXattr(ctx, args[0], attribute, []byte("none")); err != nil {
			return err
		}
	}
	return nil
}
