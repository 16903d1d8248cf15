package web

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"dfs/client"
	"dfs/rpc"
)

// maxToken is far longer than any token, and keeps junk from the namenode.
const maxToken = 256

var (
	errNoToken = rpc.Errorf(rpc.Code_UNAUTHENTICATED,
		"this needs a token: get one with dfs token, and send it as \"Authorization: Bearer TOKEN\" or as delegation=TOKEN")
	errNotAToken = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "that is not a token: get one with dfs token")
)

// HeaderToken returns the token in a request's Authorization header, or "".
func HeaderToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

type bearerKey struct{}

// Authenticate asks the namenode who a token stands for, and returns a context
// under which the server's Client acts as that user. What is deleted under one
// such context is one deletion in the trash. A bad token is UNAUTHENTICATED. Like
// any call, it waits for a cluster that is unreachable.
func (s *Server) Authenticate(ctx context.Context, token string) (context.Context, error) {
	switch {
	case token == "":
		return nil, errNoToken
	case len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errNotAToken
	}
	bearer, err := s.describe(ctx, token)
	if err != nil {
		return nil, err
	}
	// The namenode heeds only the token and the process. The rest is for the client's own choices.
	caller := &rpc.Caller{Token: &token, Process: rand.Uint64(), Uid: bearer.Uid, Gid: bearer.Gid, Name: bearer.Name}
	return context.WithValue(client.WithCaller(ctx, caller), bearerKey{}, bearer), nil
}

func (s *Server) describe(ctx context.Context, token string) (*rpc.Credential, error) {
	for start := time.Now(); ; {
		described, err := s.Client.Trust().DescribeToken(ctx, &rpc.Token{Text: token}) // tries for some seconds
		if !transient(err) || ctx.Err() != nil || s.outwaited(start) {
			return described.GetCredential(), err
		}
	}
}

func transient(err error) bool {
	code := rpc.CodeOf(err)
	return code == rpc.Code_UNAVAILABLE || code == rpc.Code_NOT_LEADER
}

// Bearer returns who the token behind a context from Authenticate stands for.
func Bearer(ctx context.Context) *rpc.Credential {
	bearer, _ := ctx.Value(bearerKey{}).(*rpc.Credential)
	return bearer
}
