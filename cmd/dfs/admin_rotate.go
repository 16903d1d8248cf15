package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/retry"
	"dfs/rpc"
)

func (a *app) rotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate-authority",
		Short: "Replace the certificate authority and the signing keys, while the cluster serves",
		Long: `Replace the certificate authority and the signing keys, while the cluster serves. Use it
when a namenode's disk or a backup has leaked. Every node and client gets a new certificate
by itself, also one that is down now. Only a client that runs 0.2.0, or has not connected since
feature level 2, must join again. Unused invitations end, and bearer tokens stay.

Afterwards, take a new backup, and give the output of dfs token ca to HTTPS clients again.`,
		Example: "  dfs admin rotate-authority",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			list, err := rotate(ctx, dfs)
			if err != nil {
				return err
			}
			return reportRotation(list)
		}),
	}
}

// rotate begins a rotation, unless one is under way, and waits for its end.
func rotate(ctx context.Context, dfs *client.Client) (*rpc.Credentials, error) {
	list, err := dfs.Trust().ListCredentials(ctx, &rpc.Empty{})
	if err != nil {
		return nil, err
	}
	wanted := list.Generation
	if !list.Rotating {
		wanted++
	}
	defer spin("Replacing the authority")()
	for {
		if list.GetGeneration() < wanted {
			_, err = dfs.Trust().RotateAuthority(ctx, &rpc.RotateRequest{Generation: wanted})
		}
		if err == nil {
			var now *rpc.Credentials
			if now, err = dfs.Trust().ListCredentials(ctx, &rpc.Empty{}); err == nil {
				list = now
			}
		}
		if err == nil && list.Generation >= wanted && !list.Rotating {
			return list, nil
		}
		if err != nil && ctx.Err() == nil && !rpc.IsNoLeader(err) {
			return nil, err
		}
		if err = retry.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, errors.New("stopped waiting: if the rotation has begun, the cluster finishes it, and dfs admin certificates shows it")
		}
	}
}

// reportRotation fails while a namenode's old key still gets in, because that may be the stolen one.
func reportRotation(list *rpc.Credentials) error {
	say("The authority and the signing keys are replaced.")
	var namenodes []string
	for _, credential := range sortedCredentials(list) {
		if note := authorityNote(list, credential); note != "" {
			say("The %s %s %s.", roleName(credential), credential.Name, note)
			if credential.Role == string(rpc.RoleNamenode) {
				namenodes = append(namenodes, credential.Name)
			}
		}
	}
	say("")
	say("Next:")
	say("  dfs admin backup FILE      the nodes no longer trust a namenode from an older backup")
	say("  dfs token ca               for the programs and browsers that use HTTPS")
	say("  dfs admin certificates     revoke any that you do not know, or whose key has leaked too")
	if len(namenodes) > 0 {
		return fmt.Errorf("the old key of %s still gets in: start that namenode or, if its disk is lost, run dfs admin remove-namenode", strings.Join(namenodes, ", "))
	}
	return nil
}

// authorityNote says what becomes of a holder that has no certificate from the present authority. Otherwise it is empty.
func authorityNote(list *rpc.Credentials, credential *rpc.Credential) string {
	issued := list.Certificates[credential.Id]
	switch {
	case credential.Revoked || issued.Generation() == list.Generation:
		return ""
	case len(issued.GetCertificates()) == 0:
		return "has no certificate on record, and must join again"
	}
	return "gets a certificate from the new authority when it next connects"
}
