package gateway

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/client"
	"dfs/internal/retry"
	"dfs/internal/settings"
	"dfs/rpc"
)

// maxToken is far longer than any real token. Longer text is not sent to the namenode.
const maxToken = 256

var (
	errNoToken = rpc.Errorf(rpc.Code_UNAUTHENTICATED,
		"this needs a token: get one with dfs token, and send it as \"Authorization: Bearer TOKEN\" or as delegation=TOKEN")
	errNotAToken = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "that is not a token: get one with dfs token")
)

type bearerKey struct{}

// Authenticate asks the namenode whose token this is, and returns a context under which
// the client acts as that user. All that is deleted under one such context is one deletion
// in the trash. A bad token gives UNAUTHENTICATED. If no namenode answers, Authenticate
// waits for up to io_timeout.
func Authenticate(ctx context.Context, dfs *client.Client, token string) (context.Context, error) {
	switch {
	case token == "":
		return nil, errNoToken
	case len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errNotAToken
	}
	described, err := askLeader(ctx, dfs, rpc.TrustClient.DescribeToken, &rpc.Token{Text: token})
	if err != nil {
		return nil, err
	}
	bearer := described.Credential
	// The namenode uses only Token and Process. The client uses the other fields for its own checks.
	caller := &rpc.Caller{Token: &token, Process: rand.Uint64(), Uid: bearer.Uid, Gid: bearer.Gid, Name: bearer.Name}
	return context.WithValue(client.WithCaller(ctx, caller), bearerKey{}, bearer), nil
}

// askLeader makes a call that may be repeated. If no namenode answers, it waits for up to io_timeout.
func askLeader[Request, Reply proto.Message](ctx context.Context, dfs *client.Client,
	call func(rpc.TrustClient, context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (Reply, error) {
	backoff := retry.Backoff{Longest: 100 * time.Millisecond, Start: time.Now()}
	for {
		reply, err := call(dfs.Trust(), ctx, request)
		if !rpc.IsNoLeader(err) {
			return reply, err
		}
		backoff.Limit = settings.IOTimeout.Get(dfs.Settings())
		if err := backoff.Wait(ctx, err); err != nil {
			return reply, err
		}
	}
}

// Bearer returns the user for whom a context from Authenticate acts. For any other context it returns nil.
func Bearer(ctx context.Context) *rpc.Credential {
	bearer, _ := ctx.Value(bearerKey{}).(*rpc.Credential)
	return bearer
}
