package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/cmd/dfs/bench"
	"dfs/internal/config"
)

const maxThreads = 4096

func (a *app) benchCommand() *cobra.Command {
	return group("bench", "Measure the cluster through the Go client",
		"  dfs bench stream /tmp\n  dfs bench files /many --count 100000 --size 4k",
		a.measureCommand("files", "Create files, and leave them in place", " --count 100000 --size 4k",
			bench.Files, bench.Load{Count: 10000, Size: 4 << 10, Threads: 64}),
		a.measureCommand("stream", "Write large files, read them back, and remove them", " --size 4g",
			bench.Stream, bench.Load{Count: 1, Size: 1 << 30, Threads: 4}),
		a.measureCommand("ops", "Create, stat, chmod, rename and delete empty files", " --threads 1",
			bench.Ops, bench.Load{Count: 20000, Threads: 64}))
}

func (a *app) measureCommand(name, short, example string, measure func(context.Context, *client.Client, bench.Load) error, load bench.Load) *cobra.Command {
	size := sizeFlag{config.Size(load.Size)}
	var bar *progressbar.ProgressBar
	load.Begin = func(phase string, steps int64) func() {
		bar = newProgress(phase, steps)
		return func() { _ = bar.Add(1) }
	}
	load.Report = func(result bench.Result) {
		_ = bar.Finish()
		printResult(result)
	}
	command := &cobra.Command{
		Use: name + " PATH", Short: short, Example: "  dfs bench " + name + " /scratch" + example,
		Args: takes(1, 1),
		RunE: a.onPath(func(ctx context.Context, dfs *client.Client, args []string) error {
			if load.Count < 1 {
				return errors.New("--count must be at least 1")
			}
			if load.Threads < 1 || load.Threads > maxThreads {
				return fmt.Errorf("--threads must be between 1 and %d", maxThreads)
			}
			load.Dir, load.Size = args[0], int64(size.Size)
			return measure(ctx, dfs, load)
		}),
	}
	command.Flags().IntVar(&load.Count, "count", load.Count, "how many files")
	command.Flags().IntVar(&load.Threads, "threads", load.Threads, "how many files are worked on at once")
	if load.Size > 0 {
		command.Flags().Var(&size, "size", "the size of each file")
	}
	return command
}

func printResult(result bench.Result) {
	seconds := result.Elapsed.Seconds()
	line := fmt.Sprintf("%-7s %d in %s: %.1f/s", result.Phase, result.Operations, result.Elapsed.Round(time.Millisecond), float64(result.Operations)/seconds)
	if result.Bytes > 0 {
		line += fmt.Sprintf(", %.1f MiB/s", float64(result.Bytes)/(1<<20)/seconds)
	}
	say("%s", line)
}
