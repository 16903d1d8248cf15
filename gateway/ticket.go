package gateway

import (
	"context"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// IssueTicket has the namenode encrypt a transfer. If no namenode answers, it waits for up to io_timeout.
func IssueTicket(ctx context.Context, dfs *client.Client, transfer *rpc.Transfer) (string, error) {
	ticket, err := askLeader(ctx, dfs, rpc.TrustClient.IssueTicket, transfer)
	return ticket.GetText(), err
}

// RedeemTicket undoes IssueTicket, and waits as that does. A bad ticket gives UNAUTHENTICATED.
func RedeemTicket(ctx context.Context, dfs *client.Client, ticket string) (*rpc.Transfer, error) {
	return askLeader(ctx, dfs, rpc.TrustClient.RedeemTicket, &rpc.Ticket{Text: strings.ToValidUTF8(ticket, "")})
}
