// Command dfs runs, mounts and administers a dfs cluster. It holds only flags and
// printing: one file for each command.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"dfs/internal/child"
	"dfs/internal/logqueue"
	"dfs/internal/printable"
	"dfs/internal/version"
	"dfs/rpc/transport/eager"
)

// app is what every command can use.
type app struct {
	clusterFile string // --cluster
	parent      *child.Parent
	// kill ends at the second SIGINT or SIGTERM. A command's context ends at the first.
	kill context.Context
	log  *logqueue.Writer // nil unless the command is a server
}

// exitError gives the exit status for an error. If the error is nil, nothing is printed.
type exitError struct {
	status int
	error
}

func (e exitError) Unwrap() error { return e.error }

func main() { os.Exit(run()) }

func run() int {
	eager.Enable()
	ctx, parent := child.FindParent(context.Background())
	ctx, kill := onSignals(ctx)
	a := &app{parent: parent, kill: kill}

	root := a.rootCommand()
	if name := filepath.Base(os.Args[0]); name == "mount.dfs" || name == "mount.fuse.dfs" {
		root = a.mountHelperCommand()
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(usageError)

	err := root.ExecuteContext(ctx)
	if a.log != nil {
		a.log.Flush()
	}
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	if exit.error != nil && !parent.Refuse(err) {
		fmt.Fprintln(os.Stderr, "dfs:", sentence(exit))
	}
	return exit.status
}

// sentence puts an error on one line.
func sentence(err error) string {
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return printable.Text(strings.ReplaceAll(err.Error(), "\n", "; "))
}

func (a *app) rootCommand() *cobra.Command {
	root := group("dfs", "A replicated, write-once file system",
		"  dfs up /mnt/dfs     run a cluster on this machine, and mount it\n  dfs status          see whether the data is safe",
		a.upCommand(), a.initCommand(), a.inviteCommand(), a.joinCommand(),
		a.namenodeCommand(), a.datanodeCommand(), a.mountCommand(), a.gatewayCommand(), a.statusCommand(), a.topCommand(), a.tokenCommand(),
		a.fsCommand(), a.fsckCommand(), a.trashCommand(), a.snapshotCommand(), a.quotaCommand(), a.usageCommand(), a.convertCommand(),
		a.adminCommand(), a.benchCommand(), a.manualCommand(), versionCommand())
	root.Version = version.Number
	useCountFlags(root)
	giveBuiltinsExamples(root)
	root.PersistentFlags().StringVar(&a.clusterFile, "cluster", "", "the cluster's client `file` (default $DFS_CLUSTER, else the user's or the machine's)")
	return root
}

// giveBuiltinsExamples adds cobra's own commands, which come without examples.
func giveBuiltinsExamples(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = "  dfs help trash restore"
		case "completion":
			command.Example = "  source <(dfs completion bash)"
			for _, shell := range command.Commands() {
				shell.Example = fmt.Sprintf("  %s > dfs.%s", shell.CommandPath(), shell.Name())
			}
		}
	}
}

// group returns a command that only holds others.
func group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Example: example,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return command.Help()
			}
			if near := command.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %s %s?", args[0], command.CommandPath(), near[0])
			}
			return usageError(command, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	command.AddCommand(commands...)
	return command
}

func usageError(command *cobra.Command, err error) error {
	return fmt.Errorf("%w: see %s --help", err, command.CommandPath())
}

// takes accepts from least to most arguments, none of them empty.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", strings.TrimSuffix(command.UseLine(), " [flags]"))
		}
		for _, arg := range args {
			if arg == "" { // an unset shell variable must not mean the root or the current directory
				return usageError(command, errors.New("an argument is empty"))
			}
		}
		return nil
	}
}
