package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/pki"
	"dfs/rpc"
)

func (a *app) invitationsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "invitations",
		Short:   "List the invitations that can still be used",
		Example: "  dfs admin invitations",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			list, err := dfs.Trust().ListCredentials(ctx, &rpc.Empty{})
			if err != nil {
				return err
			}
			slices.SortFunc(list.Invitations, func(a, b *rpc.Credential) int { return cmp.Compare(a.Expires, b.Expires) })
			rows := newTable("ID", "ROLE", "NAME", "INVITED BY", "EXPIRES", "")
			for _, terms := range list.Invitations {
				issuer := cmp.Or(withID(list.Credentials, terms.Issuer).GetName(), "-")
				rows.row(terms.Id, roleName(terms), cmp.Or(terms.Name, "-"), issuer, localTime(terms.Expires), describeTerms(terms))
			}
			return rows.Flush()
		}),
	}
}

// withID returns the credential that has an id, or nil.
func withID(credentials []*rpc.Credential, id string) *rpc.Credential {
	if at := slices.IndexFunc(credentials, func(c *rpc.Credential) bool { return c.Id == id }); at >= 0 {
		return credentials[at]
	}
	return nil
}

// pickInvitation returns the terms of an invitation that is unused.
func pickInvitation(list *rpc.Credentials, invitation *rpc.Invitation) (*rpc.Credential, error) {
	id := pki.InvitationID(pki.InvitationKey(invitation))
	if terms := withID(list.Invitations, id); terms != nil {
		return terms, nil
	}
	switch used := withID(list.Credentials, id); {
	case used == nil:
		return nil, errors.New("that invitation is not in force: it has expired, was revoked, or is another cluster's")
	case used.Revoked:
		return used, nil
	default:
		return nil, fmt.Errorf("the %s %s has joined with that invitation, at %s: if that was not meant, run dfs admin revoke %s",
			roleName(used), used.Name, localTime(used.Issued), id)
	}
}
