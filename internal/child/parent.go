package child

import (
	"context"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// Parent is a child's view of the process that started it. In a process that
// Start did not start, it does nothing.
type Parent struct {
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
	parent := &Parent{report: os.NewFile(reportFD, "report")}
	if reportFD+files <= lifelineFD {
		return ctx, parent
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		cancel()
		time.Sleep(StopTimeout)
		os.Exit(1)
	}()
	return ctx, parent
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
