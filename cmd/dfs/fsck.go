package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/printable"
	"dfs/rpc"
)

// fsckFailed is the exit status if the check could not be made. The statuses below it are the values of rpc.FileHealth_Verdict.
const fsckFailed = 3

var verdicts = map[rpc.FileHealth_Verdict]string{
	rpc.FileHealth_HEALTHY: "healthy", rpc.FileHealth_AT_RISK: "at-risk", rpc.FileHealth_UNREADABLE: "unreadable",
}

type fsckFlags struct {
	json, files, blocks bool
	salvage             string
}

func (a *app) fsckCommand() *cobra.Command {
	var flags fsckFlags
	command := &cobra.Command{
		Use:   "fsck [PATH]",
		Short: "Name each file that is at risk",
		Long: `Name each file at or under PATH that is at risk. It asks the namenode, and reads
no data. The exit status is 0 if there is none, 1 if some lack replicas, 2 if some
data cannot be read, and 3 if the check could not be made.`,
		Example: "  dfs fsck\n  dfs fsck /logs --blocks\n  dfs fsck /logs/damaged --salvage ./rescued",
		Args:    func(command *cobra.Command, args []string) error { return failedCheck(takes(0, 1)(command, args)) },
		RunE: func(command *cobra.Command, args []string) error {
			return failedCheck(a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
				if command.Flag("salvage").Changed {
					return salvage(ctx, dfs, optional(args, 0, "/"), flags)
				}
				return fsck(ctx, dfs, optional(args, 0, "/"), flags)
			})(command, args))
		},
	}
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return failedCheck(usageError(command, err)) })
	command.Flags().BoolVar(&flags.json, "json", false, "print JSON")
	command.Flags().BoolVar(&flags.files, "files", false, "list healthy files too")
	command.Flags().BoolVar(&flags.blocks, "blocks", false, "list every file's blocks, and where they are")
	command.Flags().BoolVar(&flags.blocks, "locations", false, "the same as --blocks")
	command.Flags().StringVar(&flags.salvage, "salvage", "", "copy what can be read of the file at PATH to this new local `file`")
	return command
}

func failedCheck(err error) error {
	if _, verdict := errors.AsType[exitError](err); err == nil || verdict {
		return err
	}
	return exitError{fsckFailed, err}
}

func fsck(ctx context.Context, dfs *client.Client, name string, flags fsckFlags) (err error) {
	summary := fsckSummary{Path: name}
	worst, list := rpc.FileHealth_HEALTHY, fsckList{}
	stop := spin("checking")
	summary.Checked, err = dfs.Fsck(ctx, name, flags.files || flags.blocks, func(file *rpc.FileHealth) error {
		stop()
		worst = max(worst, file.Verdict)
		switch file.Verdict {
		case rpc.FileHealth_AT_RISK:
			summary.AtRisk++
		case rpc.FileHealth_UNREADABLE:
			summary.Unreadable++
		}
		if flags.json {
			return list.add(file)
		}
		printFileHealth(file, flags.blocks)
		return nil
	})
	stop()
	if err != nil {
		return err
	}
	summary.Verdict = verdicts[worst]
	if flags.json {
		err = list.end(summary)
	} else {
		summary.print(ctx, dfs)
	}
	if err != nil || worst == rpc.FileHealth_HEALTHY {
		return err
	}
	return exitError{status: int(worst)}
}

func printFileHealth(file *rpc.FileHealth, allBlocks bool) {
	say("%-10s  %s  (%s)", verdicts[file.Verdict], printable.Name(string(file.Path)), printable.Size(file.Attr.GetSize()))
	for _, part := range file.Extents {
		if allBlocks || part.Verdict != rpc.FileHealth_HEALTHY || part.Problem != "" {
			block := describeBlock(part)
			say("  offset %d, length %d, block %s on %s: %s", block.Offset, block.Length, block.Block,
				cmp.Or(strings.Join(block.Locations, ","), "no datanode"), cmp.Or(block.Problem, block.Verdict))
		}
	}
}

func (s fsckSummary) print(ctx context.Context, dfs *client.Client) {
	checked := fmt.Sprintf("Checked %s under %s", printable.Count(s.Checked, "file"), printable.Name(s.Path))
	if s.AtRisk+s.Unreadable == 0 {
		say("%s: none is at risk.", checked)
		return
	}
	say("%s: %d at risk, %d unreadable.", checked, s.AtRisk, s.Unreadable)
	if s.Unreadable == 0 {
		return
	}
	if status, err := dfs.Admin().Status(ctx, &rpc.Empty{}); err == nil { // the verdict holds without advice
		say("%s", health.MissingAdvice(status))
	}
}
