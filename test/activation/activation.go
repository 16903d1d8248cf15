// Package activation stands in for systemd, for a service that has a socket unit and a store of file descriptors.
package activation

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// Service is a dfs command whose listening socket outlasts it.
type Service struct {
	// Address is where it listens.
	Address string

	t       testing.TB
	cluster *cluster.Cluster
	args    []string
	files   []*os.File // the listener, and then the store
	notify  *net.UnixConn
	process *cluster.Process
	// notified is closed when all messages of the last process have been handled.
	notified chan struct{}
}

// Start starts dfs with some arguments, and a socket on loopback.
func Start(t testing.TB, c *cluster.Cluster, args ...string) *Service {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.OK(t, err)
	defer listener.Close()
	file, err := listener.File()
	require.OK(t, err)
	s := &Service{Address: listener.Addr().String(), t: t, cluster: c, args: args, files: []*os.File{file}}
	s.notify, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(c.Dir, "notify-"+s.Address)})
	require.OK(t, err)
	t.Cleanup(func() {
		_ = s.notify.Close()
		<-s.notified
		for _, file := range s.files {
			_ = file.Close()
		}
	})
	s.start()
	return s
}

// Restart ends the process with a signal, and starts another.
func (s *Service) Restart(signal syscall.Signal) {
	s.t.Helper()
	s.process.Signal(signal)
	if err := s.process.Wait(); signal != syscall.SIGKILL {
		require.OK(s.t, err)
	}
	_, err := s.notify.WriteTo([]byte(endMark), s.notify.LocalAddr())
	require.OK(s.t, err)
	<-s.notified
	s.start()
}

// endMark follows the last message of a process.
const endMark = "END"

func (s *Service) start() {
	names := []string{"socket"}
	for _, file := range s.files[1:] {
		names = append(names, file.Name())
	}
	command := s.cluster.Command("bash", append([]string{"-c", `LISTEN_PID=$$ exec dfs "$@"`, "dfs"}, s.args...)...)
	command.ExtraFiles = s.files
	command.Env = append(command.Env, "NOTIFY_SOCKET="+s.notify.LocalAddr().String(),
		"LISTEN_FDS="+strconv.Itoa(len(names)), "LISTEN_FDNAMES="+strings.Join(names, ":"))
	s.process, s.notified = s.cluster.Background("service", command), make(chan struct{})
	go s.handleMessages()
	s.process.WaitForLog("msg=serving")
}

func (s *Service) handleMessages() {
	defer close(s.notified)
	text, rights := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsLength, _, _, err := s.notify.ReadMsgUnix(text, rights)
		if err != nil || string(text[:n]) == endMark {
			return
		}
		switch verb, name, _ := strings.Cut(string(text[:n]), "\nFDNAME="); verb {
		case "FDSTORE=1":
			s.store(name, rights[:rightsLength])
		case "FDSTOREREMOVE=1":
			s.files = slices.DeleteFunc(s.files, func(file *os.File) bool { return file.Name() == name && file.Close() == nil })
		}
	}
}

func (s *Service) store(name string, rights []byte) {
	messages, _ := unix.ParseSocketControlMessage(rights)
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			s.files = append(s.files, os.NewFile(uintptr(fd), name))
		}
	}
}
