package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"dfs/internal/wake"
)

// Process is a program that runs in the background.
type Process struct {
	cluster *Cluster
	name    string
	log     string
	command *exec.Cmd
	done    chan struct{}
	err     error // set before done is closed
}

// Spawn starts dfs in the background. The name is that of its log.
func (c *Cluster) Spawn(name string, args ...string) *Process {
	c.t.Helper()
	return c.Background(name, c.Command("dfs", args...))
}

// Background starts a Command, with its output in a log.
func (c *Cluster) Background(name string, command *exec.Cmd) *Process {
	c.t.Helper()
	log, err := os.CreateTemp(c.logFolder(), time.Now().Format("150405.000-")+name+"-*")
	c.must(err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	c.must(c.janitor.start(command))
	p := &Process{cluster: c, name: name, log: log.Name(), command: command, done: make(chan struct{})}
	go func() {
		p.err = c.janitor.wait(command)
		close(p.done)
	}()
	return p
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Signal sends a signal, if the process is still there.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Exited says whether the process has ended.
func (p *Process) Exited() bool { return wake.Closed(p.done) }

// Wait waits for the process to end, and returns an error unless its status is 0.
func (p *Process) Wait() error {
	p.cluster.t.Helper()
	p.cluster.WaitFor(p.name+" to exit", p.Exited)
	return p.err
}

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	p.cluster.t.Helper()
	p.Signal(syscall.SIGKILL)
	_ = p.Wait()
}

// Log returns all that the process, and any children, have printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// WaitForLog waits until the process has printed some text.
func (p *Process) WaitForLog(text string) {
	p.cluster.t.Helper()
	p.cluster.WaitFor(fmt.Sprintf("%s to print %q", p.name, text), func() bool {
		exited, printed := p.Exited(), strings.Contains(p.Log(), text)
		if exited && !printed {
			p.cluster.t.Fatalf("%s ended (%v) before it printed %q:\n%s", p.name, p.err, text, p.Log())
		}
		return printed
	})
}

func (c *Cluster) logFolder() string { return filepath.Join(c.Dir, "logs") }

// Logs returns all that the cluster's processes have printed.
func (c *Cluster) Logs() string { return string(c.logs(1 << 30)) }

// logs returns each log, without the middle of one that is longer than the limit.
func (c *Cluster) logs(limit int) (all []byte) {
	entries, _ := os.ReadDir(c.logFolder())
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(c.logFolder(), entry.Name()))
		if len(text) > limit {
			text = fmt.Appendf(nil, "%s\n...\n%s", text[:limit/2], text[len(text)-limit/2:])
		}
		all = fmt.Appendf(all, "--- %s\n%s", entry.Name(), text)
	}
	return all
}
