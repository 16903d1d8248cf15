package transport

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"dfs/rpc"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// A fixed window turns off gRPC's bandwidth probing, which pings after almost
// every small message.
const window = 4 << 20

// ConnectNamenode returns a gRPC connection, which dials when it is first used
// and again whenever it breaks.
func ConnectNamenode(keys rpc.Keys, to *rpc.Endpoint) (*grpc.ClientConn, error) {
	dialer := &dialer{keys: keys, to: to}
	return grpc.NewClient("passthrough:///namenode",
		grpc.WithContextDialer(dialer.dial),
		grpc.WithUnaryInterceptor(dialer.unary),
		grpc.WithStreamInterceptor(dialer.stream),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // Dial has secured it
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(rpc.MaxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.3, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 2 * time.Second,
		}),
	)
}

// dialer remembers why it last failed, of which gRPC would keep only the text.
type dialer struct {
	keys    rpc.Keys
	to      *rpc.Endpoint
	failure atomic.Pointer[rpc.Error]
}

func (d *dialer) dial(ctx context.Context, _ string) (net.Conn, error) {
	conn, err := dialNamenode(ctx, d.keys, d.to, forGRPC)
	d.failure.Store(rpc.AsError(err))
	return conn, err
}

func (d *dialer) explain(err error) error {
	if failure := d.failure.Load(); failure != nil && status.Code(err) == codes.Unavailable {
		return failure
	}
	return err
}

func (d *dialer) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return d.explain(invoke(ctx, method, request, reply, conn, options...))
}

func (d *dialer) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return stream, d.explain(err)
}

// Takers are given the connections that are not for gRPC. They must not wait, and
// must close them in the end. A nil one refuses.
type Takers struct {
	Session func(*ServerSession)
	Raft    func(*RaftReceiver)
}

// NewServer returns a gRPC server whose handlers can call Peer.
func NewServer(keys rpc.Keys, take Takers, options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.Creds(admission{insecure.NewCredentials(), keys, take}),
		grpc.ConnectionTimeout(handshakeTimeout), // Stop waits for a silent caller too
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.MaxRecvMsgSize(rpc.MaxMessage),
		grpc.MaxConcurrentStreams(256),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 30 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.WaitForHandlers(true),
	)...)
}

// Peer returns who made the call that a handler is serving.
func Peer(ctx context.Context) rpc.Identity {
	if from, ok := peer.FromContext(ctx); ok {
		if info, ok := from.AuthInfo.(admitted); ok {
			return info.Identity
		}
	}
	return rpc.Identity{}
}

// admission makes Admit gRPC's handshake.
type admission struct {
	credentials.TransportCredentials
	keys rpc.Keys
	take Takers
}

func (a admission) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, identity, err := Admit(context.Background(), a.keys, conn)
	if err != nil {
		return nil, nil, err
	}
	if a.keys != nil && identity.Credential == "" && identity.Role != rpc.RoleOwner {
		return nil, nil, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "in a cluster that has certificates, this machine's users need them too")
	}
	var purpose [1]byte
	_, _ = io.ReadFull(secured, purpose[:]) // within gRPC's deadline for a handshake
	switch {
	case purpose[0] == forGRPC:
		return secured, admitted{identity}, nil
	case purpose[0] == forSession && a.take.Session != nil:
		a.take.Session(&ServerSession{newStream(secured), identity})
	case purpose[0] == forRaft && a.take.Raft != nil:
		a.take.Raft(&RaftReceiver{stream: newStream(secured), Peer: identity})
	default:
		_ = secured.Close()
		return nil, nil, rpc.Errorf(rpc.Code_INVALID, "the caller did not say what the connection is for")
	}
	return nil, nil, credentials.ErrConnDispatched
}

func (a admission) Clone() credentials.TransportCredentials { return a }

type admitted struct{ rpc.Identity }

func (admitted) AuthType() string { return "dfs" }
