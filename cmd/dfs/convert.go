package main

import (
	"context"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/printable"
)

func (a *app) convertCommand() *cobra.Command {
	var noWait bool
	command := &cobra.Command{
		Use:   "convert DIR",
		Short: "Convert the files under DIR to its erasure coding",
		Long: `Give the files and subdirectories under DIR its erasure coding, and wait until the
datanodes have converted them. A subdirectory with a coding of its own keeps that.
If you interrupt the wait, the datanodes go on.`,
		Example: "  setfattr -n user.dfs.ec -v rs-6-3 /mnt/dfs/archive\n  dfs convert /mnt/dfs/archive",
		Args:    takes(1, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			return convert(ctx, dfs, args[0], !noWait)
		}),
	}
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once the files have the coding, before their blocks do")
	return command
}

func convert(ctx context.Context, dfs *client.Client, dir string, wait bool) error {
	info, err := dfs.Stat(ctx, dir)
	if err != nil {
		return err
	}
	usage, err := dfs.Usage(ctx, dir)
	if err != nil {
		return err
	}
	withBar := func(what string, step func(progress func(uint64)) error) error {
		bar := newProgress(what, max(int64(usage.Bytes), 1), progressbar.OptionShowBytes(true))
		defer func() { _ = bar.Finish() }()
		return step(func(bytes uint64) { _ = bar.Add64(int64(bytes)) })
	}
	var changed uint64
	err = withBar("setting", func(progress func(uint64)) (err error) {
		changed, err = dfs.SetTreeCoding(ctx, dir, progress)
		return err
	})
	if err == nil || changed > 0 {
		say("Changed the coding of %s. That of %s is %s.", printable.Count(changed, "file"), printable.Name(dir), info.Attr.Coding.Name())
	}
	if err != nil || !wait {
		return err
	}
	if err := withBar("converting", func(progress func(uint64)) error { return dfs.AwaitTreeCoding(ctx, dir, progress) }); err != nil {
		return err
	}
	say("Converted %s: %s, holding %s.", printable.Name(dir), printable.Count(usage.Files, "file"), printable.Size(usage.Bytes))
	return nil
}
