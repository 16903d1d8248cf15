package child

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// Parent is a child's view of the process that started it. In a process that
// Start did not start, it does nothing.
type Parent struct {
	hasStopPipe bool

	mu     sync.Mutex
	report *os.File // guarded by mu; nil once it has been used
}

// FindParent is called once, when the program starts. The context ends when the stop pipe
// closes. StopTimeout later the process exits, because no parent is left to kill it.
func FindParent(ctx context.Context) (context.Context, *Parent) {
	files, _ := strconv.Atoi(os.Getenv(filesVariable))
	if files <= 0 {
		return ctx, &Parent{}
	}
	_ = os.Unsetenv(filesVariable)
	for i := range files {
		syscall.CloseOnExec(reportFD + i)
	}
	parent := &Parent{report: os.NewFile(reportFD, "report"), hasStopPipe: reportFD+files > stopPipeFD}
	if !parent.hasStopPipe {
		return ctx, parent
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		pollStopPipe(unix.POLLHUP, -1)
		cancel()
		time.Sleep(StopTimeout)
		os.Exit(1)
	}()
	return ctx, parent
}

// Stopping says that the parent is stopping all its children. A lost connection
// to another of them is then not worth logging.
func (p *Parent) Stopping() bool { return p.hasStopPipe && pollStopPipe(unix.POLLIN, 0) }

func pollStopPipe(events int16, milliseconds int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: stopPipeFD, Events: events}}, milliseconds)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Ready tells the parent that this process serves, and returns false if no parent is waiting.
func (p *Parent) Ready() bool { return p.tell(&rpc.Error{Message: "ready"}) }

// Refuse tells the parent why this process cannot serve. If no parent is waiting it
// returns false, and the caller should print the error.
func (p *Parent) Refuse(err error) bool {
	return p.tell(rpc.Errorf(rpc.CodeOf(err), "%v", err))
}

func (p *Parent) tell(outcome *rpc.Error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.report == nil {
		return false
	}
	_, _ = syscall.Setsid() // see Options.StaysInGroup; it fails for a child that has its own session already
	message, err := proto.Marshal(outcome)
	if err == nil {
		_, err = p.report.Write(message)
	}
	_ = p.report.Close()
	p.report = nil
	return err == nil
}
