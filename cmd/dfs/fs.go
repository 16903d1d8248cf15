package main

import (
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"dfs/shell"
)

func (a *app) fsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "fs -COMMAND [ARGUMENT]...", Short: "Work on files without a mount, as with hadoop fs",
		Example:            "  dfs fs -put logs /logs\n  dfs fs -ls -R /logs\n  dfs fs -help put",
		DisableFlagParsing: true, DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 && (args[0] == "--help" || args[0] == "-h") {
				command.Long = command.Short + "\n\n" + strings.Join(shell.Summary(), "\n")
				return command.Help()
			}
			env := shell.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Terminal: term.IsTerminal(int(os.Stdout.Fd()))}
			if term.IsTerminal(int(os.Stderr.Fd())) {
				env.Progress = func(bytes int64) shell.ProgressBar {
					return newProgress("copying", bytes, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
				}
			}
			ctx, stop := untilHangup(command.Context())
			defer stop()
			return exitError{status: shell.Run(ctx, env, args)}
		},
	}
}
