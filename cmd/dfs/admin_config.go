package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/settings"
	"dfs/rpc"
)

func (a *app) configCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config [KEY | KEY=VALUE...]",
		Short: "Show or change the cluster's settings",
		Long: `Show the cluster's settings, print one, or change some. Changes apply at once, all
or none. The value "default" undoes a change.`,
		Example: "  dfs admin config\n  dfs admin config block_size\n  dfs admin config trash_retention=7d dead_after=default",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.connected(listSettings)(command, args)
			}
			if len(args) == 1 && !strings.Contains(args[0], "=") {
				return a.connected(showSetting)(command, args)
			}
			return a.connected(changeSettings)(command, args)
		},
	}
}

func listSettings(ctx context.Context, dfs *client.Client, _ []string) error {
	status, err := dfs.Admin().Status(ctx, &rpc.Empty{})
	if err != nil {
		return err
	}
	rows := newTable("KEY", "VALUE", "DEFAULT", "MEANING")
	for _, setting := range settings.All() {
		rows.row(setting.Name, setting.Format(status.Settings), setting.Format(nil), setting.Meaning)
	}
	return rows.Flush()
}

func showSetting(ctx context.Context, dfs *client.Client, args []string) error {
	setting, err := settings.Find(args[0])
	if err != nil {
		return err
	}
	status, err := dfs.Admin().Status(ctx, &rpc.Empty{})
	if err == nil {
		say("%s", setting.Format(status.Settings))
	}
	return err
}

func changeSettings(ctx context.Context, dfs *client.Client, args []string) error {
	values, err := parseSettings(args)
	if err != nil {
		return err
	}
	if _, err := dfs.Admin().SetSettings(ctx, &rpc.SettingsChange{Settings: values}); err != nil {
		return err
	}
	for _, setting := range settings.All() {
		if _, changed := values[setting.Name]; changed {
			say("%s is now %s.", setting.Name, setting.Format(values))
		}
	}
	return nil
}

// parseSettings reads assignments, whose values may be "default".
func parseSettings(assignments []string) (settings.Values, error) {
	for i, assignment := range assignments {
		if name, ok := strings.CutSuffix(assignment, "=default"); ok {
			if setting, err := settings.Find(name); err == nil {
				assignments[i] = name + "=" + setting.Format(nil)
			}
		}
	}
	return settings.Parse(assignments)
}
