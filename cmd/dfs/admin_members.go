package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dfs/client"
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
			slices.SortFunc(list.Credentials, func(a, b *rpc.Credential) int {
				return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Issued, b.Issued))
			})
			rows := newTable("ID", "ROLE", "NAME", "ISSUED", "")
			for _, credential := range slices.Concat(list.Credentials, list.Tokens) {
				if credential.Role == "" { // after a restore, only the revocation of this credential is known
					rows.row(credential.Id, "-", "-", "-", describeTerms(credential))
					continue
				}
				rows.row(credential.Id, roleName(credential), credential.Name, localTime(credential.Issued), describeTerms(credential))
			}
			return rows.Flush()
		}),
	}
}

func describeTerms(credential *rpc.Credential) string {
	var terms []string
	if credential.Revoked {
		terms = append(terms, "revoked")
	}
	if credential.Expires != 0 {
		terms = append(terms, "token until "+localTime(credential.Expires))
	}
	if credential.Role == string(rpc.RoleUser) {
		terms = append(terms, fmt.Sprintf("uid %d, gid %d", credential.Uid, credential.Gid))
	}
	if credential.SquashRoot {
		terms = append(terms, "root squashed")
	}
	return strings.Join(terms, ", ")
}

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID|NAME",
		Short: "Refuse a certificate or a bearer token from now on",
		Long: `Refuse a certificate or a bearer token from now on, and end its connections. Nothing
undoes it, but its holder can join again with a new invitation. A NAME will do for a
certificate, if no other has it.`,
		Example: "  dfs admin revoke laptop7\n  dfs admin revoke 3f9c0a1b2d4e5f60",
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
			say("The %s %s is refused from now on.", roleName(credential), credential.Name)
			return nil
		}),
	}
}

func pickCredential(list *rpc.Credentials, which string) (*rpc.Credential, error) {
	var named []*rpc.Credential
	for _, credential := range slices.Concat(list.Credentials, list.Tokens) {
		if credential.Id == which {
			return credential, nil
		}
		if credential.Name == which && !credential.Revoked && credential.Expires == 0 {
			named = append(named, credential)
		}
	}
	switch len(named) {
	case 0:
		return nil, fmt.Errorf("no certificate in force has the id or the name %q: dfs admin certificates lists them", which)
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
