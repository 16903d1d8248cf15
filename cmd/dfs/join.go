package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/internal/printable"
	"dfs/internal/typed"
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
		Args:    cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, args []string) error {
			invitation, err := readInvitation(cmp.Or(strings.Join(args, " "), "-"))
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
	flags.StringVar(&options.Namenode, "namenode", "", "the `host[:port]` of a namenode, if all that the invitation names have been replaced")
	flags.StringVar(&options.Rack, "rack", "", "where this machine is, as a `path` such as /dc1/rack2")
	flags.Var((*foldersFlag)(&options.Disks), "disk", "a `folder` for a datanode's replicas, one on each disk; repeat it (default: in the node's folder)")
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
	if token == "-" && term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprint(os.Stderr, "Paste the token: ")
		return readPastedInvitation(os.Stdin, os.Stderr)
	}
	token, err := readToken(token)
	if err != nil {
		return nil, err
	}
	return pki.ParseInvitation(token)
}

// readPastedInvitation reads lines until they make a whole invitation, or one is empty.
func readPastedInvitation(terminal io.Reader, prompt io.Writer) (*rpc.Invitation, error) {
	lines, pasted := bufio.NewScanner(terminal), ""
	for lines.Scan() && lines.Text() != "" {
		pasted += lines.Text() + "\n"
		if invitation, err := pki.ParseInvitation(typed.Token(pasted)); err == nil {
			return invitation, nil
		}
		fmt.Fprint(prompt, "Paste the rest, or press Enter: ")
	}
	return pki.ParseInvitation(typed.Token(pasted))
}

// readToken returns the token or the invitation in an argument or, for "-", on standard input.
func readToken(argument string) (string, error) {
	if argument != "-" {
		return typed.Token(argument), nil
	}
	text, err := typed.Read(os.Stdin, 64<<10)
	return typed.Token(string(text)), err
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
