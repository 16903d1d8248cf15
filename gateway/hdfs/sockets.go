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

var ipv4Loopback = net.IPv4(127, 0, 0, 1)

// Sockets are a gateway's listeners, and the connections that the gateway before it has left.
//
// By default Java repeats no call, and it notices that an idle connection was closed only by losing
// the next one. So under systemd a gateway that is stopping leaves its idle connections in the
// service's store of file descriptors. The name of each one there is its connectionState.
type Sockets struct {
	// listeners has one for 127.0.0.1, and one for ::1 if the machine has that. Some clients try
	// ::1 first for localhost, so it must not be left for another user to take.
	listeners []*net.TCPListener
	kept      []keptConnection
	store     string // the address of systemd's socket; empty unless systemd has the listeners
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
		if err = s.bind(port); err == nil {
			return s, nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, fmt.Errorf("%w: give another port with --port", err)
}

func (s *Sockets) bind(port int) error {
	first, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: ipv4Loopback, Port: port})
	if err != nil {
		return err
	}
	s.listeners = append(s.listeners, first)
	second, err := net.ListenTCP("tcp6", &net.TCPAddr{IP: net.IPv6loopback, Port: s.port()})
	switch {
	case err == nil:
		s.listeners = append(s.listeners, second)
	case !errors.Is(err, syscall.EADDRNOTAVAIL) && !errors.Is(err, syscall.EAFNOSUPPORT):
		s.Close()
		return err
	}
	return nil
}

func inherit(files []*os.File) (*Sockets, error) {
	s := &Sockets{store: os.Getenv("NOTIFY_SOCKET")}
	for _, file := range files {
		if err := s.inheritOne(file); err != nil {
			return nil, err
		}
	}
	if len(s.listeners) == 0 || !s.listeners[0].Addr().(*net.TCPAddr).IP.Equal(ipv4Loopback) {
		return nil, errors.New("the first socket that systemd passes must have ListenStream=127.0.0.1:PORT")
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
	if address == nil || !address.IP.Equal(ipv4Loopback) && !address.IP.Equal(net.IPv6loopback) {
		return fmt.Errorf("systemd has passed a socket at %s: the gateway listens only on 127.0.0.1 and ::1", listener.Addr())
	}
	s.listeners = append(s.listeners, listener.(*net.TCPListener))
	return nil
}

// IsActivated says that systemd holds the listeners.
func (s *Sockets) IsActivated() bool { return s.store != "" }

// URI is what Hadoop's clients call the gateway.
func (s *Sockets) URI() string { return uriOf(s.port()) }

// port is that of 127.0.0.1. A unit file may have set another for ::1.
func (s *Sockets) port() int { return s.listeners[0].Addr().(*net.TCPAddr).Port }

// Close is for sockets that are not passed to Serve.
func (s *Sockets) Close() {
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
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
