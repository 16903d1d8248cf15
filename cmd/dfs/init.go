package main

import (
	"github.com/spf13/cobra"

	"dfs/setup"
)

func (a *app) initCommand() *cobra.Command {
	var options setup.Options
	var adminDir string
	command := &cobra.Command{
		Use:   "init",
		Short: "Start a cluster of several machines, with its first namenode on this one",
		Long: `Start a cluster of several machines. This makes the cluster's certificate authority,
the folder of its first namenode, and an admin's certificate for you. Others come in
through dfs invite and dfs join.`,
		Example: "  dfs init\n  dfs init --address nn1.example.com",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			namenode, admin, err := setup.Init(command.Context(), options, adminDir)
			if err != nil {
				return err
			}
			say("Made cluster %s.", namenode.Cluster)
			describeMember(namenode)
			describeMember(admin)
			say("")
			say("Next, start the namenode and invite a datanode:")
			sayNext(namenode)
			say("  %s", clientCommand(admin, "invite", "datanode"))
			return nil
		},
	}
	firstNamenodeFlags(command, &options, &adminDir)
	return command
}

// firstNamenodeFlags are those of the commands that set up a lone namenode and an admin.
func firstNamenodeFlags(command *cobra.Command, options *setup.Options, adminDir *string) {
	memberFlags(command, options)
	command.Flags().StringVar(adminDir, "admin-dir", "", "the `folder` for the admin's certificate (default /etc/dfs/admin for root)")
}
