package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"dfs/rpc"

	"golang.org/x/sys/unix"

	"dfs/rpc/transport/eager"
)

const handshakeTimeout = 10 * time.Second

// Dial connects to a server that has the role.
func Dial(ctx context.Context, keys rpc.Keys, to *rpc.Endpoint, server rpc.Role) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	local := to.GetSocket() != "" && (to.Machine == "" || to.Machine == rpc.Machine())
	if local && (to.Address == "" || admits(to.Owner, uint32(os.Geteuid()))) {
		return dialSocket(ctx, to)
	}
	if keys == nil {
		return nil, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "%s is on another machine, and there is no certificate to show it: run dfs join", to.Describe())
	}
	conn, err := dial(ctx, "tcp", to.GetAddress())
	if err != nil {
		return nil, err
	}
	secured, err := keys.Client(ctx, conn, server)
	if err == nil {
		err = awaitWelcome(ctx, secured)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

// ErrRefused says that a server would not take the caller's certificate.
var ErrRefused = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the certificate was refused: it has been revoked, has expired, or is another cluster's; join again with a new invitation")

// welcome is the byte with which a server accepts a certificate. TLS 1.3 ends the
// caller's handshake before the server has judged it, and a refusal would
// otherwise look like any broken connection.
const welcome = 'W'

func awaitWelcome(ctx context.Context, conn net.Conn) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err := conn.Read(make([]byte, 1))
	if !stop() {
		return ctx.Err()
	}
	if err == nil {
		return nil
	}
	_ = conn.Close()
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return ErrRefused
	}
	return err
}

func dial(ctx context.Context, network, address string) (*eager.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return eager.Take(conn)
}

func dialSocket(ctx context.Context, to *rpc.Endpoint) (net.Conn, error) {
	conn, err := dial(ctx, "unix", rpc.SocketPrefix+to.Socket)
	if err != nil {
		return nil, err
	}
	peer, err := prepareSocket(conn)
	if err == nil && peer.Uid != to.Owner && peer.Uid != 0 {
		err = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "uid %d listens on %s, where uid %d should", peer.Uid, to.Describe(), to.Owner)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// admits says who may use a server's socket. As with mounts, root's serves every
// user, and anyone else's is private.
func admits(server, caller uint32) bool { return server == 0 || caller == 0 || caller == server }

// socketBuffer holds a whole packet, so that a sender seldom sleeps within one.
const socketBuffer = 2 * rpc.MaxPacket

// prepareSocket sizes a socket's buffer, and returns who is at its other end.
func prepareSocket(conn *eager.Conn) (peer *unix.Ucred, err error) {
	_, err = conn.Try(func(fd int) (_ int, err error) {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer)
		}
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return 0, err
	})
	return peer, err
}

// Listen listens on the socket and the address, each if it is not empty. It
// returns the endpoint by which others reach them. Pass what they accept to Admit.
func Listen(socket, address string) ([]net.Listener, *rpc.Endpoint, error) {
	endpoint := &rpc.Endpoint{Socket: socket, Owner: uint32(os.Geteuid()), Machine: rpc.Machine()}
	var listeners []net.Listener
	if socket != "" {
		listener, err := net.Listen("unix", rpc.SocketPrefix+socket)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: is this node running already?", err)
		}
		listeners = append(listeners, eager.Listener{Listener: listener})
	}
	if address != "" {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			for _, other := range listeners {
				_ = other.Close()
			}
			return nil, nil, err
		}
		listeners = append(listeners, eager.Listener{Listener: listener})
		endpoint.Address = listener.Addr().String()
	}
	return listeners, endpoint, nil
}

// Admit finds out who made a connection. The caller closes it on an error.
func Admit(ctx context.Context, keys rpc.Keys, conn net.Conn) (net.Conn, rpc.Identity, error) {
	if conn.LocalAddr().Network() != "unix" {
		if keys == nil {
			return nil, rpc.Identity{}, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "this node has no certificate, so it serves only its own machine")
		}
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		secured, identity, err := keys.Server(ctx, conn)
		if err != nil {
			return nil, rpc.Identity{}, err
		}
		if _, err := secured.Write([]byte{welcome}); err != nil {
			return nil, rpc.Identity{}, errors.Join(err, secured.Close())
		}
		return secured, identity, nil
	}
	peer, err := prepareSocket(eager.Under(conn))
	if err != nil {
		return nil, rpc.Identity{}, err
	}
	self := uint32(os.Geteuid())
	if !admits(self, peer.Uid) {
		return nil, rpc.Identity{}, rpc.Errorf(rpc.Code_ACCESS_DENIED, "this cluster is private to uid %d", self)
	}
	identity := rpc.LocalUser(peer.Uid, peer.Gid)
	if peer.Uid == 0 || peer.Uid == self {
		identity.Role = rpc.RoleOwner
	}
	return conn, identity, nil
}
