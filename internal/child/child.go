// Package child runs this program again as a server, and tells the parent when
// that server is ready or why it never will be.
//
// A child reports once, on a pipe: an rpc.Error, whose code is OK if it is ready.
// It may also have a stop pipe, which it polls and never reads. The child stops when
// all holders of the writing end have closed it or died.
package child

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// filesVariable tells a child how many descriptors it inherits, from reportFD on.
const filesVariable = "DFS_PARENT_FILES"

const (
	reportFD   = 3
	stopPipeFD = 4
)

// StopTimeout is how long a child gets to stop by itself.
const StopTimeout = 25 * time.Second

// Options describes a child.
type Options struct {
	Args   []string
	Output io.Writer // nil discards
	// StopPipe is the reading end of a pipe. A child without one outlives its parent.
	StopPipe *os.File
	// KeepOpen is kept open for as long as a child with a stop pipe lives.
	KeepOpen []*os.File
	// StaysInGroup keeps the child in the parent's process group and session until it is ready.
	StaysInGroup bool
}

// Process is a running child.
type Process struct {
	command  *exec.Cmd
	started  chan struct{}
	startErr error // set before started is closed
	done     chan struct{}
}

// Start starts a child. It has a session of its own, so that a Ctrl-C reaches
// only the parent, which then stops its children in the order that it needs.
func Start(options Options) (*Process, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	report, reporter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reporter.Close()

	command := exec.Command(program, options.Args...)
	command.Args[0] = "dfs"
	command.Dir = "/"
	command.Stdout, command.Stderr = options.Output, options.Output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: !options.StaysInGroup}
	command.ExtraFiles = []*os.File{reporter}
	if options.StopPipe != nil {
		command.ExtraFiles = append([]*os.File{reporter, options.StopPipe}, options.KeepOpen...)
	}
	command.Env = append(os.Environ(), fmt.Sprintf("%s=%d", filesVariable, len(command.ExtraFiles)))
	if err := command.Start(); err != nil {
		_ = report.Close()
		return nil, err
	}
	process := &Process{command: command, started: make(chan struct{}), done: make(chan struct{})}
	go process.watch(report)
	return process, nil
}

func (p *Process) watch(report *os.File) {
	message, _ := io.ReadAll(io.LimitReader(report, 1<<20))
	_ = report.Close()
	outcome := &rpc.Error{}
	ready := len(message) > 0 && proto.Unmarshal(message, outcome) == nil && outcome.Code == rpc.Code_OK
	if ready {
		close(p.started)
	}
	_ = p.command.Wait() // Outcome reports the result
	if !ready {
		if outcome.Code == rpc.Code_OK {
			outcome = rpc.Errorf(rpc.Code_IO, "it stopped while starting (%s)", p.Outcome())
		}
		p.startErr = outcome
		close(p.started)
	}
	close(p.done)
}

// Ready waits until the child serves, or returns why it never will.
func (p *Process) Ready(ctx context.Context) error {
	select {
	case <-p.started:
		return p.startErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Done is closed when the child has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Outcome says how the child ended, once it has.
func (p *Process) Outcome() string { return p.command.ProcessState.String() }

// Stop asks the child to stop and waits for it. It kills one that takes longer
// than StopTimeout, or than ctx allows, and then returns false.
func (p *Process) Stop(ctx context.Context) (clean bool) {
	ctx, cancel := context.WithTimeout(ctx, StopTimeout)
	defer cancel()
	Terminate(p.command.Process)
	select {
	case <-p.done:
		return true
	case <-ctx.Done():
		_ = p.command.Process.Kill()
		<-p.done
		return false
	}
}

// AnnounceStop tells all the children of a stop pipe, through its writing end, that
// they are about to be stopped together. See Parent.Stopping.
func AnnounceStop(stopPipe *os.File) { _, _ = stopPipe.Write([]byte{0}) }

// Terminate asks a process to stop, even a paused one, if it is still there.
func Terminate(process *os.Process) {
	_ = process.Signal(syscall.SIGTERM)
	_ = process.Signal(syscall.SIGCONT)
}

// Exited says whether a process is gone, or only waits to be reaped.
func Exited(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return os.IsNotExist(err)
}
