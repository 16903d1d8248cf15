package session

import (
	"context"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

type (
	callerKey     struct{}
	requiredIDKey struct{}
)

// WithCaller returns a context whose requests act for another user.
func WithCaller(ctx context.Context, caller *rpc.Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns what WithCaller was given, or nil for the client's own user.
func CallerOf(ctx context.Context) *rpc.Caller {
	caller, _ := ctx.Value(callerKey{}).(*rpc.Caller)
	return caller
}

// RequireID returns a context whose changes are made only under the given session id.
// Under any other they fail with ErrExpired. An id of 0 allows any.
func RequireID(ctx context.Context, id uint64) context.Context {
	return context.WithValue(ctx, requiredIDKey{}, id)
}

func requiredID(ctx context.Context) uint64 {
	id, _ := ctx.Value(requiredIDKey{}).(uint64)
	return id
}

// withValidUTF8 returns a caller whose strings are UTF-8. Protobuf cannot encode
// any other, and that failure would end the stream each time the request was sent.
func withValidUTF8(caller *rpc.Caller) *rpc.Caller {
	if utf8.ValidString(caller.GetName()) && utf8.ValidString(caller.GetToken()) {
		return caller
	}
	caller = proto.CloneOf(caller)
	caller.Name = strings.ToValidUTF8(caller.Name, "?")
	if caller.Token != nil {
		caller.Token = new(strings.ToValidUTF8(*caller.Token, "?"))
	}
	return caller
}
