package session

import (
	"context"

	"google.golang.org/grpc"

	"dfs/rpc"
)

// A web server's client acts for many users, who each bring a bearer token. On one machine
// the server itself runs as the cluster's owner. With Config.BearersOnly the client cannot
// use that identity, so a request whose WithCaller was forgotten is refused.

// asBearer returns a caller that the namenode judges by its token alone. The namenode refuses an empty token.
func asBearer(caller *rpc.Caller) *rpc.Caller {
	if caller != nil && caller.Token != nil {
		return caller
	}
	return &rpc.Caller{Token: new("")}
}

// bearerConn allows only the calls that any member of the cluster may make, or that carry a bearer token.
type bearerConn struct{ leader leaderConn }

func errNotForBearers(method string) error {
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "a web server may not call %s: use dfs admin", method)
}

func (b bearerConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	switch method {
	case rpc.Admin_Status_FullMethodName, rpc.Trust_DescribeToken_FullMethodName, rpc.Trust_RevokeToken_FullMethodName,
		rpc.Trust_IssueTicket_FullMethodName, rpc.Trust_RedeemTicket_FullMethodName:
		return b.leader.Invoke(ctx, method, request, reply, options...)
	case rpc.Admin_Activity_FullMethodName:
		if !request.(*rpc.ActivityRequest).Clients {
			return b.leader.Invoke(ctx, method, request, reply, options...)
		}
	}
	return errNotForBearers(method)
}

func (b bearerConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if method != rpc.Admin_Fsck_FullMethodName {
		return nil, errNotForBearers(method)
	}
	stream, err := b.leader.NewStream(ctx, desc, method, options...)
	return bearerFsck{stream, asBearer(CallerOf(ctx))}, err
}

type bearerFsck struct {
	grpc.ClientStream
	caller *rpc.Caller
}

func (f bearerFsck) SendMsg(request any) error {
	request.(*rpc.FsckRequest).Caller = f.caller
	return f.ClientStream.SendMsg(request)
}
