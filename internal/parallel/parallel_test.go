package parallel

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// slowCause holds a panicking process between its deferred calls and its death,
// which is when the runtime asks for the text.
type slowCause struct{}

func (slowCause) Error() string {
	time.Sleep(300 * time.Millisecond)
	return "the task's cause"
}

func TestAPanicIsNotTakenForSuccess(t *testing.T) {
	const child = "DFS_TEST_PANIC"
	if os.Getenv(child) != "" {
		group := New()
		group.Go(func() error { panic(slowCause{}) })
		t.Fatalf("Wait has returned %v", group.Wait())
	}
	command := exec.Command(os.Args[0], "-test.run", t.Name())
	command.Env = append(os.Environ(), child+"=1")
	output, err := command.CombinedOutput()
	if err == nil || !strings.HasPrefix(string(output), "panic: the task's cause") {
		t.Fatalf("the process ended with %v:\n%s", err, output)
	}
}

func TestTheFirstErrorEndsTheOthersAndIsReturned(t *testing.T) {
	group, ctx := WithContext(t.Context())
	group.Go(func() error {
		<-ctx.Done()
		return ctx.Err()
	})
	group.Go(func() error { return io.EOF })
	if err := group.Wait(); !errors.Is(err, io.EOF) || !errors.Is(context.Cause(ctx), io.EOF) {
		t.Fatalf("got %v, and the cause %v", err, context.Cause(ctx))
	}
}
