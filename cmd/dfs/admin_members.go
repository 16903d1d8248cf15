package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/pki"
	"dfs/rpc"
)

func (a *app) certificatesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "certificates",
		Short:   "List the certificates and the bearer tokens that the cluster has issued",
		Example: "  dfs admin certificates",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			list, err := dfs.Trust().ListCredentials(ctx, &rpc.Empty{})
			if err != nil {
				return err
			}
			rows := newTable("ID", "ROLE", "NAME", "ISSUED", "EXPIRES", "")
			for _, credential := range sortedCredentials(list) {
				if credential.Role == "" { // after a restore, only the revocation of this credential is known
					rows.row(credential.Id, "-", "-", "-", "-", describeTerms(credential))
					continue
				}
				expires, warning := describeExpiry(list.Certificates[credential.Id].Expires(), time.Now())
				rows.row(credential.Id, roleName(credential), credential.Name, localTime(credential.Issued), expires,
					joinRemarks(warning, describeTerms(credential), authorityNote(list, credential)))
			}
			for _, token := range list.Tokens {
				rows.row(token.Id, roleName(token), token.Name, localTime(token.Issued), localTime(token.Expires), joinRemarks("token", describeTerms(token)))
			}
			return rows.Flush()
		}),
	}
}

func sortedCredentials(list *rpc.Credentials) []*rpc.Credential {
	return slices.SortedFunc(slices.Values(list.Credentials), func(a, b *rpc.Credential) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Issued, b.Issued))
	})
}

// describeExpiry takes 0 for a date that is not known.
func describeExpiry(expires int64, now time.Time) (date, warning string) {
	switch left := time.Unix(0, expires).Sub(now); {
	case expires == 0:
		return "-", ""
	case left <= 0:
		warning = "expired: its holder must join again"
	case left < health.ExpiryWarning:
		warning = "expires soon: its holder renews it by connecting"
	}
	return localTime(expires), warning
}

func joinRemarks(remarks ...string) string {
	return strings.Join(slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" }), ", ")
}

func describeTerms(credential *rpc.Credential) string {
	var terms []string
	if credential.Revoked {
		terms = append(terms, "revoked")
	}
	if credential.Role == string(rpc.RoleUser) {
		terms = append(terms, fmt.Sprintf("uid %d, gid %d", credential.Uid, credential.Gid))
	}
	if credential.SquashRoot {
		terms = append(terms, "root squashed")
	}
	if len(credential.Subdir) > 0 {
		terms = append(terms, "confined to "+string(credential.Subdir))
	}
	return strings.Join(terms, ", ")
}

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID|NAME|INVITATION",
		Short: "Refuse a certificate, a bearer token or an invitation from now on",
		Long: `Refuse a certificate, a bearer token or an invitation from now on, and end its connections.
Nothing undoes it, but its holder can join again with a new invitation. A NAME will do for
a certificate, if no other has it. With -, an invitation is read from standard input.`,
		Example: "  dfs admin revoke laptop7\n  dfs admin revoke 3f9c0a1b2d4e5f60\n  dfs admin revoke - < invitation.txt",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, args []string) error {
			list, err := dfs.Trust().ListCredentials(ctx, &rpc.Empty{})
			if err != nil {
				return err
			}
			credential, err := pickCredential(list, args[0])
			if err != nil {
				return err
			}
			if _, err := dfs.Trust().Revoke(ctx, &rpc.Credential{Id: credential.Id}); err != nil {
				return err
			}
			holder := strings.TrimSpace(roleName(credential) + " " + credential.Name)
			if slices.Contains(list.Invitations, credential) {
				holder = "invitation for the " + holder
			}
			say("The %s is refused from now on.", holder)
			return nil
		}),
	}
}

func pickCredential(list *rpc.Credentials, which string) (*rpc.Credential, error) {
	var named []*rpc.Credential
	for _, credential := range slices.Concat(list.Credentials, list.Tokens, list.Invitations) {
		if credential.Id == which {
			return credential, nil
		}
		if credential.Name == which && !credential.Revoked && credential.Expires == 0 {
			named = append(named, credential)
		}
	}
	switch len(named) {
	case 0:
		invitation, err := readInvitation(which)
		if err == nil {
			return pickInvitation(list, invitation)
		}
		if which == "-" || len(which) > pki.MaxName { // it can only be meant as an invitation
			return nil, err
		}
		return nil, fmt.Errorf("no certificate in force has the id or the name %q: dfs admin certificates and dfs admin invitations list them", which)
	case 1:
		return named[0], nil
	}
	return nil, fmt.Errorf("%d certificates have the name %q: give the id of one, from dfs admin certificates", len(named), which)
}

func (a *app) removeNamenodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove-namenode NAME",
		Short:   "Take a namenode or a checkpoint node out of the cluster, and revoke its certificate",
		Example: "  dfs admin remove-namenode host3",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, args []string) error {
			if _, err := dfs.Admin().RemoveNamenode(ctx, &rpc.NamenodeName{Name: args[0]}); err != nil {
				return err
			}
			say("%s is removed. Stop it, and erase its folder: that holds the cluster's keys.", args[0])
			return nil
		}),
	}
}
