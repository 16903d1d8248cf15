// Package cluster runs real dfs clusters for tests: `dfs up` and its children, each
// a process, with real mounts, in a temporary folder.
//
//	c := cluster.Start(t, cluster.Options{Settings: []string{"dead_after=1s"}})
//	c.Shell("echo hello > $M/f")
//	c.Kill("dn1")
//	c.WaitForHealth()
//
// A test that fails prints every process's log. A janitor process kills whatever
// is left, unmounts and removes the folder, also when the test hangs or the test
// binary is killed. $DFS_LOG=debug makes the logs fuller, and GOFLAGS=-race puts
// the race detector in the servers too.
package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/rpc"
)

// Patience bounds every wait for something that must happen. It is long, as a
// loaded machine is slow, and a passing test never spends it.
const Patience = 90 * time.Second

// Options describes a cluster. The zero value is that of a plain `dfs up`.
type Options struct {
	Namenodes, Datanodes, Racks int
	// Settings are as for --set, such as "dead_after=1s".
	Settings []string
	// Timeout is when the test counts as hung. The default is five minutes.
	Timeout time.Duration
	// Clocks runs a build of dfs that obeys SetClock.
	Clocks bool
	// Links runs one that obeys CutOneWay.
	Links bool
}

// Cluster is a test's cluster. Its methods fail the test when they fail.
type Cluster struct {
	// Dir is a scratch folder on the local disk, which every user can enter. It holds the rest.
	Dir string
	// Data is the data folder, with nn1, dn1 and so on, and Mount is the mount of `dfs up`.
	Data, Mount string

	t            testing.TB
	options      Options
	janitor      *janitor
	relays       *relays                // nil without Options.Links
	otherProgram atomic.Pointer[string] // see UseProgram

	mu     sync.Mutex
	up     *Process
	mounts []*Mount
}

// Start returns a cluster that is up and mounted, until the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	c.Up()
	return c
}

// New returns a cluster that has not been started.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, options: options}
	c.program()
	dir, err := os.MkdirTemp("", "dfs-test-")
	c.must(err)
	c.must(os.Chmod(dir, 0o755))
	c.Dir, err = config.RealPath(dir)
	c.must(err)
	c.Data, c.Mount = filepath.Join(c.Dir, "data"), filepath.Join(c.Dir, "mnt")
	c.janitor, err = startJanitor(c.Dir)
	c.must(err)
	c.must(os.Mkdir(c.logFolder(), 0o755))
	if options.Links {
		c.startRelays()
	}

	var finish sync.Once
	watchdog := time.AfterFunc(c.timeout(), func() { finish.Do(c.abandon) })
	t.Cleanup(func() {
		watchdog.Stop()
		finish.Do(c.finish)
	})
	return c
}

// timeout comes before go test's own, which would print no logs.
func (c *Cluster) timeout() time.Duration {
	timeout := cmp.Or(c.options.Timeout, 5*time.Minute)
	if test, ok := c.t.(*testing.T); ok {
		if deadline, ok := test.Deadline(); ok {
			return min(timeout, time.Until(deadline)*9/10)
		}
	}
	return timeout
}

// abandon ends a hung test's cluster, which fails whatever the test is stuck in.
func (c *Cluster) abandon() {
	c.t.Error("the test has hung: stopping its cluster")
	for _, pid := range lockHolders(c.Dir) {
		_ = syscall.Kill(pid, syscall.SIGQUIT) // the stacks go to the log
	}
	time.Sleep(time.Second)
	c.finish()
}

func (c *Cluster) finish() {
	for _, sign := range []string{"\npanic: ", "\nfatal error: ", "WARNING: DATA RACE"} {
		if bytes.Contains(c.logs(1<<30), []byte(sign)) {
			c.t.Errorf("a process has logged %q", sign)
		}
	}
	if c.t.Failed() {
		c.t.Logf("logs of the cluster:\n%s", c.logs(64<<10))
	}
	if err := c.janitor.sweep(); err != nil {
		c.t.Errorf("cleaning up %s: %v", c.Dir, err)
	}
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	require.OK(c.t, err)
}

// ClientFile returns the path of cluster.toml.
func (c *Cluster) ClientFile() string { return filepath.Join(c.Data, config.ClusterName) }

// Up runs `dfs up`, with any more flags, and waits until it has mounted.
func (c *Cluster) Up(flags ...string) *Process {
	c.t.Helper()
	args := []string{"up", c.Mount, "--data", c.Data}
	for flag, count := range map[string]int{"--namenodes": c.options.Namenodes, "--datanodes": c.options.Datanodes, "--racks": c.options.Racks} {
		if count != 0 {
			args = append(args, flag, strconv.Itoa(count))
		}
	}
	for _, setting := range c.options.Settings {
		args = append(args, "--set", setting)
	}
	up := c.Spawn("up", slices.Concat(args, flags)...)
	c.mu.Lock()
	c.up = up
	c.mu.Unlock()
	up.WaitForLog("Ctrl-C")
	return up
}

// Down stops `dfs up` as Ctrl-C does, and waits for it. Mounts of NewMount stay.
func (c *Cluster) Down() {
	c.t.Helper()
	c.mu.Lock()
	up := c.up
	c.mu.Unlock()
	up.Signal(syscall.SIGINT)
	c.must(up.Wait())
}

// Client returns a new Go client, which is closed when the test ends.
func (c *Cluster) Client() *client.Client {
	c.t.Helper()
	settings, err := client.LoadConfig(c.ClientFile())
	c.must(err)
	dfs, err := client.New(settings)
	c.must(err)
	c.t.Cleanup(func() { _ = dfs.Close() })
	return dfs
}

// Status returns what `dfs status --json` prints. It waits for a leader.
func (c *Cluster) Status() (status health.Status) {
	c.t.Helper()
	var result Result
	c.WaitFor("dfs status to answer", func() bool {
		result = c.Try("dfs", "status", "--json")
		return result.Status == 0
	})
	c.must(json.Unmarshal([]byte(result.Stdout), &status))
	return status
}

// WaitFor waits until a condition holds.
func (c *Cluster) WaitFor(what string, condition func() bool) {
	c.t.Helper()
	deadline := time.Now().Add(Patience)
	for delay := time.Millisecond; !condition(); delay = min(delay*3/2, 100*time.Millisecond) {
		if time.Now().After(deadline) || c.janitor.swept.Load() {
			c.t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(delay)
	}
}

// WaitForStatus waits until the cluster's status meets a condition.
func (c *Cluster) WaitForStatus(what string, condition func(health.Status) bool) {
	c.t.Helper()
	settings, err := client.LoadConfig(c.ClientFile())
	c.must(err)
	dfs, err := client.New(settings)
	c.must(err)
	defer dfs.Close()

	var last health.Status
	met := false
	defer func() {
		if !met {
			c.t.Logf("last status: %+v, %+v", last, err)
		}
	}()
	c.WaitFor(what, func() bool {
		var status *rpc.ClusterStatus
		if status, err = dfs.Admin().Status(context.Background(), &rpc.Empty{}); err != nil {
			return false
		}
		last = health.Describe(status)
		met = condition(last)
		return met
	})
}

// WaitForHealth waits until safe mode is off, and every block has just the replicas that it wants.
func (c *Cluster) WaitForHealth() {
	c.t.Helper()
	c.WaitForStatus("every block to be healthy", func(s health.Status) bool {
		return !s.SafeMode && s.UnderReplicated+s.Missing+s.OverReplicated+s.CorruptReplicas+s.Converting+s.Copying == 0
	})
}

// WaitForState waits until a datanode is in one of the states, such as "live".
func (c *Cluster) WaitForState(name string, states ...string) {
	c.t.Helper()
	c.WaitForStatus(name+" to be "+states[0], func(s health.Status) bool {
		return slices.ContainsFunc(s.Datanodes, func(node health.Datanode) bool {
			return node.Name == name && slices.Contains(states, node.State)
		})
	})
}
