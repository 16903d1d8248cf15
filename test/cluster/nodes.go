package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"dfs/internal/child"
	"dfs/internal/config"
)

// Nodes go by the names of their folders: "nn1", "dn1" and so on. "mount" is the
// mount of `dfs up`, and those of NewMount are "mount2" and so on.

const ownMount = "mount"

// Folder returns a node's folder.
func (c *Cluster) Folder(name string) string { return filepath.Join(c.Data, name) }

// Running says whether a node has a process, even a paused one.
func (c *Cluster) Running(name string) bool { return config.InUse(c.Folder(name)) }

// Pid returns the process of a node that is running.
func (c *Cluster) Pid(name string) int {
	c.t.Helper()
	pid := config.Pid(c.Folder(name))
	if pid == 0 || !c.Running(name) {
		c.t.Fatalf("%s is not running", name)
	}
	return pid
}

// Signal sends a signal to a node.
func (c *Cluster) Signal(name string, signal syscall.Signal) {
	c.t.Helper()
	c.must(syscall.Kill(c.Pid(name), signal))
}

// Kill is kill -9 of nodes, and waits until they are gone.
func (c *Cluster) Kill(names ...string) {
	c.t.Helper()
	c.end(syscall.SIGKILL, names)
}

// Stop is SIGTERM to nodes, and waits until they are gone.
func (c *Cluster) Stop(names ...string) {
	c.t.Helper()
	c.end(syscall.SIGTERM, names)
}

func (c *Cluster) end(signal syscall.Signal, names []string) {
	c.t.Helper()
	for _, name := range names {
		c.Signal(name, signal)
	}
	for _, name := range names {
		c.WaitFor(name+" to exit", func() bool { return !c.Running(name) })
	}
}

// KillAll is kill -9 of `dfs up`, every node and every mount at once. Up starts over.
func (c *Cluster) KillAll() {
	c.t.Helper()
	pids := lockHolders(c.Dir)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} { // so that none sees another go
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal)
		}
	}
	for _, pid := range pids {
		c.WaitFor(fmt.Sprint("process ", pid, " to exit"), func() bool { return child.Exited(pid) })
	}
}

// Pause freezes a node until Resume, and waits until it has frozen.
func (c *Cluster) Pause(name string) {
	c.t.Helper()
	c.Signal(name, syscall.SIGSTOP)
	threads := fmt.Sprintf("/proc/%d/task/*/stat", c.Pid(name))
	c.WaitFor(name+" to freeze", func() bool {
		paths, _ := filepath.Glob(threads)
		for _, path := range paths {
			if stat, err := os.ReadFile(path); err == nil && !strings.Contains(string(stat), ") T ") {
				return false
			}
		}
		return true
	})
}

// Resume undoes Pause.
func (c *Cluster) Resume(name string) {
	c.t.Helper()
	c.Signal(name, syscall.SIGCONT)
}

// Restart starts a node by hand, killing it first if it runs, and waits until it
// serves. The namenode may hear of a datanode a moment later: see WaitForState.
func (c *Cluster) Restart(name string) *Process {
	c.t.Helper()
	if c.Running(name) {
		c.Kill(name)
	}
	switch {
	case name == ownMount:
		return c.mount(name, c.Mount)
	case strings.HasPrefix(name, ownMount):
		return c.mount(name, filepath.Join(c.Dir, name))
	case strings.HasPrefix(name, "nn"):
		return c.serve(name, "namenode", c.Folder(name))
	}
	return c.serve(name, "datanode", c.Folder(name))
}

func (c *Cluster) serve(name string, args ...string) *Process {
	c.t.Helper()
	process := c.Spawn(name, args...)
	process.WaitForLog("msg=serving")
	return process
}

func (c *Cluster) mount(name, dir string, flags ...string) *Process {
	c.t.Helper()
	return c.serve(name, append([]string{"mount", dir, "--folder", c.Folder(name)}, flags...)...)
}

// Mount is one more mount of the cluster, in a process of its own.
type Mount struct {
	// Dir is the mount point, and Name is for Kill, Pause, Restart and their kin.
	Dir, Name string
	// Process is the mount's first process.
	*Process
}

// NewMount runs `dfs mount`, with any more flags, and waits until it has mounted.
// Scripts know the first such mount as $N.
func (c *Cluster) NewMount(flags ...string) *Mount {
	c.t.Helper()
	c.mu.Lock()
	name := fmt.Sprint(ownMount, len(c.mounts)+2)
	mount := &Mount{Dir: filepath.Join(c.Dir, name), Name: name}
	c.mounts = append(c.mounts, mount)
	c.mu.Unlock()
	c.must(os.MkdirAll(c.Folder(name), 0o700))
	c.must(os.MkdirAll(mount.Dir, 0o755))
	mount.Process = c.mount(name, mount.Dir, flags...)
	return mount
}
