package main

import (
	"os"

	"dfs/internal/version"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func (a *app) manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "manual DIR",
		Short:   "Write a manual page for each command",
		Example: "  dfs manual ~/.local/share/man/man1",
		Args:    takes(1, 1),
		Hidden:  true,
		RunE: func(command *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			for section, top := range map[string]*cobra.Command{"1": command.Root(), "8": a.mountHelperCommand()} {
				top.DisableAutoGenTag = true
				header := &doc.GenManHeader{Section: section, Source: "dfs " + version.Number, Manual: "dfs manual"}
				if err := doc.GenManTree(top, header, args[0]); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
