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
	hasLifeline bool

	mu     sync.Mutex
	report *os.File // nil once it has been used
}

// FindParent is called once, when the program starts. The context ends when the
// lifeline does, and StopTimeout later so does the process, which nobody is left
// to kill.
func FindParent(ctx context.Context) (context.Context, *Parent) {
	files, _ := strconv.Atoi(os.Getenv(variable))
	if files <= 0 {
		return ctx, &Parent{}
	}
	_ = os.Unsetenv(variable)
	for i := range files {
		syscall.CloseOnExec(reportFD + i)
	}
	parent := &Parent{report: os.NewFile(reportFD, "report"), hasLifeline: reportFD+files > lifelineFD}
	if !parent.hasLifeline {
		return ctx, parent
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		pollLifeline(unix.POLLHUP, -1)
		cancel()
		time.Sleep(StopTimeout)
		os.Exit(1)
	}()
	return ctx, parent
}

// Stopping says that this process and its siblings are all on their way out, so
// that the loss of one is no news.
func (p *Parent) Stopping() bool { return p.hasLifeline && pollLifeline(unix.POLLIN, 0) }

func pollLifeline(events int16, milliseconds int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: lifelineFD, Events: events}}, milliseconds)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Ready tells the parent that this process serves, and says whether one heard.
func (p *Parent) Ready() bool { return p.tell(&rpc.Error{Message: "ready"}) }

// Refuse tells a parent that still waits why this process cannot serve. If it
// returns false nobody has heard, and the caller should print the error.
func (p *Parent) Refuse(err error) bool {
	return p.tell(rpc.Errorf(rpc.CodeOf(err), "%v", err))
}

func (p *Parent) tell(outcome *rpc.Error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.report == nil {
		return false
	}
	message, err := proto.Marshal(outcome)
	if err == nil {
		_, err = p.report.Write(message)
	}
	_ = p.report.Close()
	p.report = nil
	return err == nil
}
