// Package peer asks the kernel which user is at the other end of a TCP connection within this machine.
package peer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// ErrGone says that the peer has closed its socket, so that its user can no longer be known.
var ErrGone = errors.New("the peer has closed its socket, or is in another network namespace")

// socketID is Linux's inet_diag_sockid. Its ports and addresses are big-endian.
type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      uint64
}

// request is a netlink message with an inet_diag_req_v2.
type request struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	ID                              socketID
}

// description is Linux's inet_diag_msg.
type description struct {
	Family, State, Timer, Retransmits uint8
	ID                                socketID
	Expires, Unread, Unsent           uint32
	UID, Inode                        uint32
}

// UID returns the user who made the socket at the other end of a connection over loopback.
func UID(conn *net.TCPConn) (uint32, error) {
	local, remote := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	if !local.IP.IsLoopback() || !remote.IP.IsLoopback() {
		return 0, fmt.Errorf("the connection from %s to %s is not over loopback", remote, local)
	}
	socket, err := describe(remote.AddrPort(), local.AddrPort())
	// The kernel shows a socket that has been closed as root's, while what it sent can still be read.
	// After a reset, another user's socket may even have its addresses. Then this end is no longer connected.
	if errors.Is(err, unix.ENOENT) || err == nil && (socket.State != unix.BPF_TCP_ESTABLISHED || socket.Inode == 0 || !isConnected(conn)) {
		return 0, ErrGone
	}
	if err != nil {
		return 0, fmt.Errorf("cannot ask the kernel's sock_diag who is calling: %w", err)
	}
	return socket.UID, nil
}

// describe looks up one socket. That also finds Java's sockets, which are IPv6 with mapped addresses.
func describe(source, destination netip.AddrPort) (socket description, err error) {
	ask := request{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: math.MaxUint32, ID: socketID{Cookie: math.MaxUint64}}
	if !source.Addr().Unmap().Is4() {
		ask.Family = unix.AF_INET6
	}
	ask.Header = unix.NlMsghdr{Len: uint32(binary.Size(ask)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(ask.ID.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(ask.ID.DestinationPort[:], destination.Port())
	copy(ask.ID.Source[:], source.Addr().Unmap().AsSlice())
	copy(ask.ID.Destination[:], destination.Addr().Unmap().AsSlice())
	message, err := binary.Append(nil, binary.NativeEndian, ask)
	if err != nil {
		return socket, err
	}
	answer, err := askKernel(message)
	if err != nil {
		return socket, err
	}
	var header unix.NlMsghdr
	reader := bytes.NewReader(answer)
	if err := binary.Read(reader, binary.NativeEndian, &header); err != nil {
		return socket, err
	}
	if header.Type != unix.SOCK_DIAG_BY_FAMILY {
		var errno int32
		err := binary.Read(reader, binary.NativeEndian, &errno)
		return socket, cmp.Or[error](err, unix.Errno(-errno))
	}
	err = binary.Read(reader, binary.NativeEndian, &socket)
	return socket, err
}

// askKernel sends a message to sock_diag, which has answered by the time that the send returns.
func askKernel(message []byte) ([]byte, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }() // it was only read
	if err := unix.Sendto(fd, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, err
	}
	answer := make([]byte, 512)
	n, from, err := unix.Recvfrom(fd, answer, 0)
	if err != nil {
		return nil, err
	}
	if sender, ok := from.(*unix.SockaddrNetlink); !ok || sender.Pid != 0 {
		return nil, errors.New("the answer is not the kernel's")
	}
	return answer[:n], nil
}

func isConnected(conn *net.TCPConn) (connected bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		connected = err == nil && info.State == unix.BPF_TCP_ESTABLISHED
	})
	return connected && err == nil
}
