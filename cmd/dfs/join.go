package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/internal/printable"
	"dfs/rpc"
	"dfs/setup"
)

func (a *app) joinCommand() *cobra.Command {
	var options setup.Options
	var reserve sizeFlag
	command := &cobra.Command{
		Use:   "join [TOKEN]",
		Short: "Set this machine up as what an invitation says",
		Long: `Set this machine up as what an invitation says: a namenode, a datanode, a mount, an
admin or a user. A machine can join once for each role. Without TOKEN, or with -, the
token is read from standard input, where other users cannot see it.

A folder that has joined before keeps its settings and data, and gets a new certificate.`,
		Example: "  dfs join dfs1... --rack /dc1/rack2 --disk /disk1/dfs --disk /disk2/dfs\n  ssh host1 dfs invite mount | dfs join",
		Args:    takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			invitation, err := readInvitation(optional(args, 0, "-"))
			if err != nil {
				return err
			}
			options.Reserve = reserve.Size
			member, err := setup.Join(command.Context(), invitation, options)
			if err != nil {
				return err
			}
			say("Joined cluster %s.", member.Cluster)
			describeMember(member)
			say("")
			say("Next:")
			sayNext(member)
			return nil
		},
	}
	memberFlags(command, &options)
	flags := command.Flags()
	flags.StringVar(&options.Rack, "rack", "", "where this machine is, as a `path` such as /dc1/rack2")
	flags.StringArrayVar(&options.Disks, "disk", nil, "a `folder` for a datanode's replicas, one on each disk; repeat it (default: in the node's folder)")
	flags.Var(&reserve, "reserve", "the space that a datanode leaves free on each disk")
	flags.Lookup("reserve").DefValue = ""
	return command
}

func memberFlags(command *cobra.Command, options *setup.Options) {
	flags := command.Flags()
	flags.StringVar(&options.Dir, "dir", "", "the `folder` to set up (for root, the default is /var/lib/dfs/ROLE for a node, and /etc/dfs)")
	flags.StringVar(&options.Name, "name", "", "the `name` by which the cluster knows it (default the machine's)")
	flags.StringVar(&options.Address, "address", "", "the `host[:port]` at which others reach a node (default this machine's address)")
	flags.StringVar(&options.Listen, "listen", "", "the `host:port` that a node listens on (default its port, on every interface)")
}

func readInvitation(token string) (*rpc.Invitation, error) {
	if token != "-" {
		return pki.ParseInvitation(token)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprint(os.Stderr, "Paste the token: ")
		_, _ = fmt.Scanln(&token) // after an error the token is empty, and parsing refuses it
		return pki.ParseInvitation(token)
	}
	text, err := io.ReadAll(io.LimitReader(os.Stdin, 64<<10))
	if err != nil {
		return nil, err
	}
	return pki.ParseInvitation(string(text))
}

// roleName returns a credential's role. For a namenode that never votes it returns checkpointRole.
func roleName(credential *rpc.Credential) string {
	if credential.CheckpointNode {
		return checkpointRole
	}
	return credential.Role
}

func describeMember(member setup.Member) {
	at := ""
	if member.Address != "" {
		at = " at " + member.Address
	}
	say("The %s %s%s is set up in %s.", roleName(member.Credential), member.Credential.Name, at, member.Dir)
}

// sayNext prints the command that puts a new member to use.
func sayNext(member setup.Member) {
	switch role := rpc.Role(member.Credential.Role); role {
	case rpc.RoleNamenode, rpc.RoleDatanode:
		usual, _ := config.DefaultFolder(role)
		unit := "dfs-" + string(role)
		if usual == member.Dir && os.Geteuid() == 0 && exec.Command("systemctl", "cat", unit).Run() == nil {
			say("  systemctl enable --now %s", unit)
		} else {
			say("  %s", printable.Shell("dfs", string(role), member.Dir))
		}
	case rpc.RoleMount:
		say("  %s", clientCommand(member, "mount", "/mnt/dfs"))
	default:
		say("  %s", clientCommand(member, "status"))
	}
}

// clientCommand returns a command that acts as the member, with --cluster if it needs that.
func clientCommand(member setup.Member, words ...string) string {
	find := config.FindCluster
	if words[0] == "mount" {
		find = config.FindMountCluster
	}
	file := filepath.Join(member.Dir, config.ClusterName)
	if found, _ := find(); found != file {
		words = append(words, "--cluster", file)
	}
	return "dfs " + printable.Shell(words...)
}
