package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dfs/client"
	"dfs/internal/pki"
	"dfs/mount"
	"dfs/rpc"
)

// checkpointRole is what people call a namenode that never votes.
const checkpointRole = "checkpoint"

type inviteFlags struct {
	lifetime   durationFlag
	squashRoot bool
	subdir     string
	uid, gid   uint32
	groups     []uint
}

func (a *app) inviteCommand() *cobra.Command {
	flags := inviteFlags{lifetime: durationFlag{time.Hour}}
	command := &cobra.Command{
		Use:   "invite ROLE [NAME]",
		Short: "Print a token that lets one machine or person join",
		Long: `Print a token that lets one machine or person join, once, with dfs join. The roles:

  namenode     keeps the namespace, and votes for the leader
  checkpoint   a namenode that never votes, and keeps dated images
  datanode     keeps replicas
  mount        a machine that is trusted to say which of its users is calling
  admin        may do anything
  user         one person or program; needs a NAME

A node that is invited by NAME replaces the one that has that name. A user's ids are
those that NAME has on this machine, unless --uid gives them. With --subdir, a mount or a
user can reach only that directory's tree.`,
		Example:   "  dfs invite datanode\n  dfs invite mount --squash-root --subdir /teams/maps\n  dfs invite user etl --uid 1500 --gid 1500",
		Args:      takes(1, 2),
		ValidArgs: []string{"namenode", checkpointRole, "datanode", "mount", "admin", "user"},
		RunE: func(command *cobra.Command, args []string) error {
			terms, err := flags.terms(command, args[0], optional(args, 1, ""))
			if err != nil {
				return err
			}
			return a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
				return invite(ctx, dfs, terms, flags.lifetime.Duration)
			})(command, args)
		},
	}
	set := command.Flags()
	set.Var(&flags.lifetime, "expires", "how long the token can be used, up to 30d")
	set.BoolVar(&flags.squashRoot, "squash-root", false, "treat root on a mount as the user nobody")
	flags.addUserTerms(set)
	return command
}

func (f *inviteFlags) addUserTerms(set *pflag.FlagSet) {
	set.Uint32Var(&f.uid, "uid", 0, "a user's `id`")
	set.Uint32Var(&f.gid, "gid", 0, "the `id` of a user's group (default the uid)")
	set.UintSliceVar(&f.groups, "groups", nil, "the `ids` of a user's other groups")
	set.StringVar(&f.subdir, "subdir", "", "the only `directory` of the cluster that it may use")
}

func (f inviteFlags) terms(command *cobra.Command, role, name string) (*rpc.Credential, error) {
	terms := &rpc.Credential{Role: role, Name: name, SquashRoot: f.squashRoot}
	given := command.Flags().Changed
	if given("subdir") {
		subdir, err := mount.ParseSubdir(f.subdir)
		if err != nil {
			return nil, err
		}
		terms.Subdir = []byte(cmp.Or(subdir, "/"))
	}
	switch {
	case role == checkpointRole:
		terms.Role, terms.CheckpointNode = string(rpc.RoleNamenode), true
	case role != string(rpc.RoleUser) || name == "":
	case given("uid"):
		terms.Uid, terms.Gid = f.uid, f.uid
	default:
		account, err := user.Lookup(name)
		if err != nil {
			return nil, fmt.Errorf("this machine has no user %q: give the ids with --uid and --gid", name)
		}
		uid, _ := strconv.ParseUint(account.Uid, 10, 32)
		gid, _ := strconv.ParseUint(account.Gid, 10, 32)
		local := rpc.LocalUser(uint32(uid), uint32(gid))
		terms.Uid, terms.Gid, terms.Groups = local.UID, local.GID, local.Groups
	}
	if role != string(rpc.RoleUser) && (given("uid") || given("gid") || given("groups")) {
		return nil, fmt.Errorf("--uid, --gid and --groups are for users, and the role here is %s", role)
	}
	if given("gid") {
		terms.Gid = f.gid
	}
	if given("groups") {
		terms.Groups = nil
	}
	for _, group := range f.groups {
		if group > math.MaxUint32 {
			return nil, fmt.Errorf("%d is too large to be a group's id", group)
		}
		terms.Groups = append(terms.Groups, uint32(group))
	}
	return terms, pki.CheckTerms(terms)
}

// invite prints only the token on standard output, for a pipe to dfs join.
func invite(ctx context.Context, dfs *client.Client, terms *rpc.Credential, lifetime time.Duration) error {
	invitation, err := dfs.Trust().Invite(ctx, &rpc.InviteRequest{Terms: terms, Lifetime: int64(lifetime)})
	if err != nil {
		return err
	}
	token, err := pki.FormatInvitation(invitation)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Give this token to dfs join on the new %s's machine. It works once, until %s.\n",
		roleName(terms), localTime(time.Now().Add(lifetime).UnixNano()))
	say("%s", token)
	return nil
}
