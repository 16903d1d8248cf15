package hdfs

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

// DefaultPort is the one that Hadoop's clients use for a URI without a port.
const DefaultPort = 8020

// Sockets are a gateway's listener, and the connections that the gateway before it has left.
//
// By default Java repeats no call, and it notices that an idle connection was closed only by losing
// the next one. So under systemd a gateway that is stopping leaves its idle connections in the
// service's store of file descriptors. The name of each one there is its connectionState.
type Sockets struct {
	listener *net.TCPListener
	kept     []keptConnection
	store    string // the address of systemd's socket; empty unless systemd has the listener
}

type keptConnection struct {
	conn  *net.TCPConn
	state connectionState
}

// connectionState is all that the gateway knows of a connection between two requests.
type connectionState struct {
	isRPC bool   // its greeting has been accepted
	user  string // whom it acts for, if that is not the owner of its socket
}

const (
	idleName = "idle"
	rpcName  = "rpc-" // and the user in hex
)

func (s connectionState) name() string {
	if !s.isRPC {
		return idleName
	}
	return rpcName + hex.EncodeToString([]byte(s.user))
}

func parseConnectionState(name string) (_ connectionState, ok bool) {
	digits, isRPC := strings.CutPrefix(name, rpcName)
	if !isRPC {
		return connectionState{}, name == idleName
	}
	user, err := hex.DecodeString(digits)
	return connectionState{isRPC: true, user: string(user)}, err == nil
}

// Listen takes the sockets that systemd has passed. Without any, it binds the first of the ports that is free on loopback.
func Listen(ports ...int) (*Sockets, error) {
	if files := activation.Files(true); len(files) > 0 {
		return inherit(files)
	}
	var err error
	for _, port := range ports {
		s := new(Sockets)
		if s.listener, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return s, nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, fmt.Errorf("%w: give another port with --port", err)
}

func inherit(files []*os.File) (*Sockets, error) {
	s := &Sockets{store: os.Getenv("NOTIFY_SOCKET")}
	for _, file := range files {
		if err := s.inheritOne(file); err != nil {
			return nil, err
		}
	}
	if s.listener == nil {
		return nil, errors.New("systemd has passed no listening socket")
	}
	return s, nil
}

func (s *Sockets) inheritOne(file *os.File) error {
	defer file.Close()
	if state, ok := parseConnectionState(file.Name()); ok {
		conn, err := net.FileConn(file)
		if tcp, ok := conn.(*net.TCPConn); ok && err == nil && tcp.RemoteAddr() != nil {
			s.kept = append(s.kept, keptConnection{tcp, state})
		} else if err == nil { // the program has gone meanwhile
			_ = conn.Close()
		}
		// While systemd has a copy, closing the connection would not end it.
		_, err = daemon.SdNotify(false, "FDSTOREREMOVE=1\nFDNAME="+file.Name())
		return err
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return fmt.Errorf("the socket that systemd has passed is of no use: %w", err)
	}
	address, _ := listener.Addr().(*net.TCPAddr)
	if s.listener != nil || address == nil || !address.IP.Equal(net.IPv4(127, 0, 0, 1)) {
		return fmt.Errorf("systemd has passed a socket at %s: the gateway takes one, with ListenStream=127.0.0.1:PORT", listener.Addr())
	}
	s.listener = listener.(*net.TCPListener)
	return nil
}

// IsActivated says that systemd holds the listener.
func (s *Sockets) IsActivated() bool { return s.store != "" }

// URI is what Hadoop's clients call the gateway.
func (s *Sockets) URI() string { return uriOf(s.port()) }

func (s *Sockets) port() int { return s.listener.Addr().(*net.TCPAddr).Port }

// Close is for sockets that are not passed to Serve.
func (s *Sockets) Close() {
	_ = s.listener.Close()
	for _, kept := range s.kept {
		_ = kept.conn.Close()
	}
}

// keep gives systemd a copy of a connection, for the next gateway. Without systemd it does nothing.
func (s *Sockets) keep(conn *net.TCPConn, state connectionState) error {
	if !s.IsActivated() {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	sender, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(sender) }() // the message has been delivered by then
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		sendErr = unix.Sendmsg(sender, []byte("FDSTORE=1\nFDNAME="+state.name()), unix.UnixRights(int(fd)), &unix.SockaddrUnix{Name: s.store}, 0)
	})
	return cmp.Or(err, sendErr)
}
