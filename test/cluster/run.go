package cluster

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"dfs/internal/config"
)

// Result is how a command ended.
type Result struct {
	Status         int // -1 for a signal
	Stdout, Stderr string
}

// User is someone to run commands as. Only root can be another user.
type User struct {
	UID, GID uint32
	Groups   []uint32
}

// Nobody is an ordinary user.
var Nobody = User{UID: 65534, GID: 65534}

// Env returns the variables that commands get on top of the test's own:
// $DFS_CLUSTER, $M (the mount), $N (the first of NewMount), $DATA, and a $PATH
// that has dfs.
func (c *Cluster) Env() []string {
	env := []string{
		"PATH=" + filepath.Dir(c.program()) + ":" + os.Getenv("PATH"),
		config.ClusterVariable + "=" + c.ClientFile(), "M=" + c.Mount, "DATA=" + c.Data, "LC_ALL=C.UTF-8",
		clocksVariable + "=" + c.Dir,
	}
	if c.relays != nil {
		env = append(env, relaysVariable+"="+relayPrefix)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.mounts) > 0 {
		env = append(env, "N="+c.mounts[0].Dir)
	}
	return env
}

// Command returns a command that has Env and runs in Dir, to be adjusted and
// passed to Exec or Background. The name "dfs" means the program under test.
func (c *Cluster) Command(name string, args ...string) *exec.Cmd {
	holdUsualPorts()
	if name == "dfs" {
		name = c.program()
	}
	command := exec.Command(name, args...)
	command.Dir, command.Env = c.Dir, append(os.Environ(), c.Env()...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.WaitDelay = 10 * time.Second // for a process that it left holding its output
	return command
}

// As has a command run as a user.
func (c *Cluster) As(user User, command *exec.Cmd) *exec.Cmd {
	c.t.Helper()
	if os.Geteuid() != 0 {
		c.t.Fatal("this test acts as several users, so it needs root: run make test")
	}
	command.SysProcAttr.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	command.Env = append(command.Env, "HOME="+c.Dir)
	return command
}

// Exec runs a Command to its end, whatever its exit status.
func (c *Cluster) Exec(command *exec.Cmd) Result {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	c.must(c.janitor.start(command))
	err := c.janitor.wait(command)
	if _, exited := errors.AsType[*exec.ExitError](err); !exited && !errors.Is(err, exec.ErrWaitDelay) {
		c.must(err)
	}
	return Result{Status: command.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Try runs a program that may fail.
func (c *Cluster) Try(name string, args ...string) Result {
	c.t.Helper()
	return c.Exec(c.Command(name, args...))
}

// Run runs a program that must succeed, and returns its output.
func (c *Cluster) Run(name string, args ...string) string {
	c.t.Helper()
	return c.succeed(c.Command(name, args...))
}

// Script returns a Command for a bash script that stops at its first failure.
func (c *Cluster) Script(script string) *exec.Cmd {
	return c.Command("bash", "-euo", "pipefail", "-c", script)
}

// Shell runs a Script that must succeed, and returns its output.
func (c *Cluster) Shell(script string) string {
	c.t.Helper()
	return c.succeed(c.Script(script))
}

// ShellAs is Shell as another user.
func (c *Cluster) ShellAs(user User, script string) string {
	c.t.Helper()
	return c.succeed(c.As(user, c.Script(script)))
}

// TryShell runs a Script that may fail.
func (c *Cluster) TryShell(script string) Result {
	c.t.Helper()
	return c.Exec(c.Script(script))
}

func (c *Cluster) succeed(command *exec.Cmd) string {
	c.t.Helper()
	result := c.Exec(command)
	if result.Status != 0 {
		c.t.Fatalf("%s: exit status %d\n%s%s", command, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
