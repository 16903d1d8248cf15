package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dfs/internal/eager"
)

// Unix sockets are abstract: they have no path that could be too long, stale or
// inside a private folder. They have no permissions either, so each end asks the
// kernel who the other is.
const socketPrefix = "@dfs/"

const handshakeTimeout = 10 * time.Second

// Machine names the reach of this process's abstract sockets: one network
// namespace of one running kernel.
var Machine = sync.OnceValue(func() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return strings.TrimSpace(string(boot)) + "/" + network
})

// Describe returns the endpoint for a message.
func (e *Endpoint) Describe() string {
	if e.GetAddress() != "" {
		return e.Address
	}
	return socketPrefix + e.GetSocket()
}

// Addresses returns those of the endpoints, sorted.
func Addresses(endpoints []*Endpoint) []string {
	var addresses []string
	for _, endpoint := range endpoints {
		addresses = append(addresses, endpoint.GetAddress())
	}
	slices.Sort(addresses)
	return addresses
}

// Dial connects to a server that has the role.
func Dial(ctx context.Context, keys Keys, to *Endpoint, server Role) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	local := to.GetSocket() != "" && (to.Machine == "" || to.Machine == Machine())
	if local && (to.Address == "" || admits(to.Owner, uint32(os.Geteuid()))) {
		return dialSocket(ctx, to)
	}
	if keys == nil {
		return nil, Errorf(Code_UNAUTHENTICATED, "%s is on another machine, and there is no certificate to show it: run dfs join", to.Describe())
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
var ErrRefused = Errorf(Code_UNAUTHENTICATED, "the certificate was refused: it has been revoked, has expired, or is another cluster's; join again with a new invitation")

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

func dialSocket(ctx context.Context, to *Endpoint) (net.Conn, error) {
	conn, err := dial(ctx, "unix", socketPrefix+to.Socket)
	if err != nil {
		return nil, err
	}
	peer, err := prepareSocket(conn)
	if err == nil && peer.Uid != to.Owner && peer.Uid != 0 {
		err = Errorf(Code_UNAUTHENTICATED, "uid %d listens on %s, where uid %d should", peer.Uid, to.Describe(), to.Owner)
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
const socketBuffer = 2 * MaxPacket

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
func Listen(socket, address string) ([]net.Listener, *Endpoint, error) {
	endpoint := &Endpoint{Socket: socket, Owner: uint32(os.Geteuid()), Machine: Machine()}
	var listeners []net.Listener
	if socket != "" {
		listener, err := net.Listen("unix", socketPrefix+socket)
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
func Admit(ctx context.Context, keys Keys, conn net.Conn) (net.Conn, Identity, error) {
	if conn.LocalAddr().Network() != "unix" {
		if keys == nil {
			return nil, Identity{}, Errorf(Code_UNAUTHENTICATED, "this node has no certificate, so it serves only its own machine")
		}
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		secured, identity, err := keys.Server(ctx, conn)
		if err != nil {
			return nil, Identity{}, err
		}
		if _, err := secured.Write([]byte{welcome}); err != nil {
			return nil, Identity{}, errors.Join(err, secured.Close())
		}
		return secured, identity, nil
	}
	peer, err := prepareSocket(eager.Under(conn))
	if err != nil {
		return nil, Identity{}, err
	}
	self := uint32(os.Geteuid())
	if !admits(self, peer.Uid) {
		return nil, Identity{}, Errorf(Code_ACCESS_DENIED, "this cluster is private to uid %d", self)
	}
	identity := LocalUser(peer.Uid, peer.Gid)
	if peer.Uid == 0 || peer.Uid == self {
		identity.Role = RoleOwner
	}
	return conn, identity, nil
}

// LocalUser returns a user of this machine, with the name and groups that the
// machine's user database gives the uid.
func LocalUser(uid, gid uint32) Identity {
	identity := Identity{Role: RoleUser, Name: strconv.FormatUint(uint64(uid), 10), UID: uid, GID: gid}
	account, err := user.LookupId(identity.Name)
	if err != nil {
		return identity
	}
	identity.Name = strings.ToValidUTF8(account.Username, "?") // it is logged as a protobuf string
	groups, _ := account.GroupIds()
	for _, group := range groups {
		if id, err := strconv.ParseUint(group, 10, 32); err == nil {
			identity.Groups = append(identity.Groups, uint32(id))
		}
	}
	return identity
}
