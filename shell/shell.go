// Package shell is `dfs fs`: the commands of `hadoop fs`, with their flags, globs,
// output, messages and exit statuses.
//
// A command reports a path that it fails on, and goes on with the rest. A copy has
// no final name until it is whole. Below the paths that were typed, symbolic links
// are not followed, and files are reached by inode or through an open directory, so
// that nothing in a tree can lead a command out of it.
package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/internal/printable"
)

// Env is what a command runs with.
type Env struct {
	ClusterFile    string // as for client.Open
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal says that Stdout is a terminal. Control characters in names are then escaped.
	Terminal bool
	// Progress, if it is set, starts a bar for copying so many bytes, or -1 if that
	// is unknown.
	Progress func(bytes int64) ProgressBar
}

// ProgressBar must be safe for concurrent use.
type ProgressBar interface {
	Add(bytes int) error
	Clear() error
	Finish() error
}

// Hadoop's exit statuses.
const (
	statusFailed      = 1
	statusInterrupted = 130
	statusUsage       = 255
)

// cleanupTimeout is how long Run waits for an interrupted command. A command that is blocked
// on a pipe or a terminal cannot be woken, and its goroutine ends with the process.
const cleanupTimeout = time.Second

// invocation is one run of a command.
type invocation struct {
	Env
	ctx  context.Context
	stop context.CancelCauseFunc
	dfs  *client.Client

	name     string // as typed, with its dash
	command  command
	flags    flags
	args     []string
	defaults defaults
	names    owners.Names
	out      *bufio.Writer // only for the command's own goroutine
	stderr   errorLog
}

// errorLog is a command's standard error, and remembers whether the command has failed.
// Any goroutine may use it.
type errorLog struct {
	failed atomic.Bool

	mu  sync.Mutex // guards out
	out io.Writer
}

// print writes lines, with their control characters escaped.
func (l *errorLog) print(lines ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range lines {
		fmt.Fprintln(l.out, printable.Text(line))
	}
}

// Run runs a command line, such as "-ls", "-R", "/", and returns its exit status.
func Run(ctx context.Context, env Env, args []string) int {
	c := &invocation{Env: env, out: bufio.NewWriterSize(env.Stdout, 64<<10), stderr: errorLog{out: env.Stderr}}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	defer c.stop(nil)
	err := c.parse(args)
	if err == nil && !c.command.offline {
		if c.dfs, err = client.Open(c.ctx, c.ClusterFile); err == nil {
			defer c.dfs.Close()
		}
	}
	c.report(err)
	if err == nil {
		c.execute(ctx)
	}
	if mistake, ok := errors.AsType[usageError](context.Cause(c.ctx)); ok {
		c.stderr.print(c.explain(mistake)...)
		return statusUsage
	}
	if ctx.Err() != nil {
		c.printError("Interrupted")
		return statusInterrupted
	}
	if c.stderr.failed.Load() {
		return statusFailed
	}
	return 0
}

func (c *invocation) execute(interrupt context.Context) {
	done := make(chan struct{})
	go func() {
		c.report(c.command.run(c))
		if err := c.out.Flush(); err != nil && !c.stderr.failed.Load() {
			c.report(err)
		}
		close(done)
	}()
	select {
	case <-done:
	case <-interrupt.Done():
		select {
		case <-done:
		case <-time.After(cleanupTimeout):
		}
	}
}

// report prints an error, if there is one, after the output so far. A usage error ends the command.
func (c *invocation) report(err error) {
	if err != nil {
		_ = c.out.Flush() // execute reports this failure, at its own Flush
		c.reportUnflushed(err)
	}
}

// reportUnflushed is report without flushing the output, so any goroutine may call it.
func (c *invocation) reportUnflushed(err error) {
	if errors.As(err, new(usageError)) {
		c.stop(err)
	}
	if err == nil || c.ctx.Err() != nil {
		return
	}
	c.stderr.failed.Store(true)
	c.printError(strings.ReplaceAll(err.Error(), "\n", "; "))
}

// printError prints a message on standard error, after the command's name.
func (c *invocation) printError(message string) {
	c.stderr.print(strings.TrimPrefix(c.name, "-") + ": " + message)
}

// printLine prints a line on standard output.
func (c *invocation) printLine(format string, args ...any) {
	c.print(fmt.Sprintf(format, args...), "\n")
}

// print prints text that may hold names, and then an ending as it is.
func (c *invocation) print(text, ending string) {
	if c.Terminal {
		fields := strings.Split(text, "\t")
		for i, field := range fields {
			fields[i] = printable.Text(field)
		}
		text = strings.Join(fields, "\t")
	}
	if _, err := c.out.WriteString(text + ending); err != nil {
		c.reportUnflushed(err)
		c.stop(err)
	}
}

// pause shows the output so far, and waits.
func (c *invocation) pause(delay time.Duration) error {
	if err := c.out.Flush(); err != nil {
		return err
	}
	select {
	case <-time.After(delay):
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}
