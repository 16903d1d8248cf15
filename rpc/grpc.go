package rpc

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
)

// MaxMessage bounds a gRPC message, in bytes.
const MaxMessage = 8 << 20

// A fixed window turns off gRPC's bandwidth probing, which pings after almost
// every small message.
const window = 4 << 20

// ConnectNamenode returns a gRPC connection, which dials when it is first used
// and again whenever it breaks.
func ConnectNamenode(keys Keys, to *Endpoint) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///namenode",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return Dial(ctx, keys, to, RoleNamenode)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // Dial has secured it
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.3, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 2 * time.Second,
		}),
	)
}

// NewServer returns a gRPC server whose handlers can call Peer.
func NewServer(keys Keys, options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.Creds(admission{insecure.NewCredentials(), keys}),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.MaxConcurrentStreams(256),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 30 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.WaitForHandlers(true),
	)...)
}

// Peer returns who made the call that a handler is serving.
func Peer(ctx context.Context) Identity {
	if from, ok := peer.FromContext(ctx); ok {
		if info, ok := from.AuthInfo.(admitted); ok {
			return info.Identity
		}
	}
	return Identity{}
}

// admission makes Admit gRPC's handshake.
type admission struct {
	credentials.TransportCredentials
	keys Keys
}

func (a admission) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, identity, err := Admit(context.Background(), a.keys, conn)
	return secured, admitted{identity}, err
}

func (a admission) Clone() credentials.TransportCredentials { return a }

type admitted struct{ Identity }

func (admitted) AuthType() string { return "dfs" }
