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
	"time"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/internal/printable"
)

// Env is the world of a command.
type Env struct {
	ClusterFile    string // as for client.Open
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal says that Stdout is one. Control characters in names are then escaped.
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

// grace is how long an interrupted command has to tidy up. One that is stuck on a
// pipe or a terminal cannot be woken, and ends with the process.
const grace = time.Second

// call is one run of a command.
type call struct {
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

	mu     sync.Mutex // guards failed and Stderr
	failed bool
}

// Run runs a command line, such as "-ls", "-R", "/", and returns its exit status.
func Run(ctx context.Context, env Env, args []string) int {
	c := &call{Env: env, out: bufio.NewWriterSize(env.Stdout, 64<<10)}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	defer c.stop(nil)
	err := c.parse(args)
	if err == nil && !c.command.offline {
		if c.dfs, err = client.Open(c.ctx, c.ClusterFile); err == nil {
			defer c.dfs.Close()
		}
	}
	if c.report(err); err == nil {
		c.execute(ctx)
	}
	if misuse, ok := errors.AsType[usageError](context.Cause(c.ctx)); ok {
		c.warn(c.explain(misuse)...)
		return statusUsage
	}
	if ctx.Err() != nil {
		c.complain("Interrupted")
		return statusInterrupted
	}
	if c.hasFailed() {
		return statusFailed
	}
	return 0
}

func (c *call) execute(interrupt context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.report(c.command.run(c))
		if err := c.out.Flush(); err != nil && !c.hasFailed() {
			c.report(err)
		}
	}()
	select {
	case <-done:
	case <-interrupt.Done():
		select {
		case <-done:
		case <-time.After(grace):
		}
	}
}

// report prints an error, if there is one, after the output so far. A usage error ends the command.
func (c *call) report(err error) {
	if err != nil {
		_ = c.out.Flush() // the last Flush fails too
		c.reportAside(err)
	}
}

// reportAside is report for any goroutine.
func (c *call) reportAside(err error) {
	if errors.As(err, new(usageError)) {
		c.stop(err)
	}
	if err == nil || c.ctx.Err() != nil {
		return
	}
	c.fail()
	c.complain(strings.ReplaceAll(err.Error(), "\n", "; "))
}

func (c *call) fail() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failed = true
}

func (c *call) hasFailed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failed
}

func (c *call) complain(message string) { c.warn(strings.TrimPrefix(c.name, "-") + ": " + message) }

func (c *call) warn(lines ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range lines {
		fmt.Fprintln(c.Stderr, printable.Text(line))
	}
}

// say prints a line.
func (c *call) say(format string, args ...any) {
	c.print(fmt.Sprintf(format, args...), "\n")
}

// print prints text that may hold names, and then an ending as it is.
func (c *call) print(text, ending string) {
	if c.Terminal {
		fields := strings.Split(text, "\t")
		for i, field := range fields {
			fields[i] = printable.Text(field)
		}
		text = strings.Join(fields, "\t")
	}
	if _, err := c.out.WriteString(text + ending); err != nil {
		c.reportAside(err)
		c.stop(err)
	}
}

// pause shows the output so far, and waits.
func (c *call) pause(delay time.Duration) error {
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
