package notifier

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/internal/wake"
)

// The process is this program again, run as `fuse-notifier CONNECTION MOUNT-PID`.
// A message to it is an id and a notification. It answers with the id.
const (
	processName = "fuse-notifier"
	socketFD    = 3
	deviceFD    = 4
	idSize      = 8
)

// process is the mount's handle on the second process.
type process struct {
	command *exec.Cmd
	socket  *os.File
	done    chan struct{} // closed when it has exited

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan struct{}
}

func startProcess(device *os.File, connection string) (*process, error) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(sockets[0]), processName), os.NewFile(uintptr(sockets[1]), processName)
	defer theirs.Close()
	command := &exec.Cmd{
		Path: "/proc/self/exe", // an upgrade may have replaced the program's file
		Args: []string{processName, connection, strconv.Itoa(os.Getpid())},
		Dir:  "/", ExtraFiles: []*os.File{theirs, device},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of signals to the mount's group
	}
	if err := command.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start %s: %w", processName, err), ours.Close())
	}
	p := &process{command: command, socket: ours, done: make(chan struct{}), waiting: map[uint64]chan struct{}{}}
	go p.readAnswers()
	return p, nil
}

// readAnswers runs until the process has exited.
func (p *process) readAnswers() {
	var answer [idSize]byte
	for {
		if _, err := p.socket.Read(answer[:]); err != nil {
			break
		}
		id := binary.NativeEndian.Uint64(answer[:])
		p.mu.Lock()
		close(p.waiting[id])
		delete(p.waiting, id)
		p.mu.Unlock()
	}
	// The socket is closed last. A live process would take that for the mount's death.
	_ = p.command.Process.Kill()
	_ = p.command.Wait()
	_ = p.socket.Close()
	close(p.done)
}

func (p *process) send(notification []byte) error {
	answered := make(chan struct{})
	p.mu.Lock()
	p.lastID++
	message := append(binary.NativeEndian.AppendUint64(nil, p.lastID), notification...)
	p.waiting[p.lastID] = answered
	p.mu.Unlock()
	if _, err := p.socket.Write(message); err != nil {
		p.stop()
	}
	select {
	case <-answered:
		return nil
	case <-p.done:
		return fmt.Errorf("%s has ended (%s)", processName, p.command.ProcessState)
	}
}

func (p *process) ended() bool { return wake.Closed(p.done) }

func (p *process) stop() {
	_ = p.command.Process.Kill()
	<-p.done
}
