package up

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"dfs/internal/child"
	"dfs/internal/config"
	"dfs/internal/printable"
	"dfs/mount"
	"dfs/rpc"
)

// cluster is the processes of one data folder.
type cluster struct {
	options Options
	folder  *folder
	lock    *config.Lock
	// Only this process holds the mount's lifeline. The mount holds the nodes'
	// too, so they outlive it if this process is killed.
	mountLine, nodeLine pipe

	nodes     map[*config.Node]*child.Process // those that were started from here
	mount     *child.Process
	served    bool // it got as far as mounting
	published bool // config.RunningCluster is this cluster's
	// pages is the base URL of the web pages, and token logs in to them.
	pages, token string
	stopping     atomic.Bool
	watchers     sync.WaitGroup
}

type pipe struct{ read, write *os.File }

func newCluster(options Options, folder *folder, lock *config.Lock) (c *cluster, err error) {
	c = &cluster{options: options, folder: folder, lock: lock, nodes: map[*config.Node]*child.Process{}}
	if c.mountLine.read, c.mountLine.write, err = os.Pipe(); err != nil {
		return nil, err
	}
	c.nodeLine.read, c.nodeLine.write, err = os.Pipe()
	return c, err
}

func (c *cluster) say(format string, args ...any) {
	fmt.Fprintln(c.options.Log, "dfs:", printable.Text(fmt.Sprintf(format, args...)))
}

// startNodes starts nodes side by side, and returns the names of those that
// serve. Some may fail, as they might later, but not so many that fewer than
// `needed` are left, and none because its folder is of a newer version.
func (c *cluster) startNodes(ctx context.Context, nodes []*config.Node, needed int) (serving []string, err error) {
	for _, node := range nodes {
		if config.InUse(node.Dir) {
			c.say("%s is running already (pid %d), and is kept", node.Name, config.Pid(node.Dir))
			continue
		}
		args := []string{string(node.Role), node.Dir}
		if node == c.folder.namenodes[0] && c.folder.isNew() {
			args = append(args, "--create")
		}
		process, err := child.Start(child.Options{Args: args, Output: c.options.Log, Lifeline: c.nodeLine.read, Hold: []*os.File{c.lock.Folder}})
		if err != nil {
			return nil, err
		}
		c.nodes[node] = process
	}
	for i, node := range nodes {
		if process := c.nodes[node]; process != nil {
			if err := process.Ready(ctx); err != nil {
				if left := len(nodes) - i - 1; len(serving)+left < needed || rpc.CodeOf(err) == rpc.Code_UNSUPPORTED || ctx.Err() != nil {
					return nil, fmt.Errorf("%s cannot start: %w", node.Name, err)
				}
				c.say("going on without %s, which cannot start: %v", node.Name, err)
				continue
			}
			c.watch(process, node.Name, fmt.Sprintf("dfs %s %s", node.Role, printable.Shell(node.Dir)))
		}
		serving = append(serving, node.Name)
	}
	return serving, nil
}

func (c *cluster) startMount(ctx context.Context, clientFile string) (err error) {
	args := []string{"mount", c.options.Mountpoint, "--cluster", clientFile, "--folder", c.folder.mountFolder(), "--metrics", "127.0.0.1:0"}
	c.mount, err = child.Start(child.Options{
		Args:     args,
		Output:   c.options.Log,
		Lifeline: c.mountLine.read,
		Hold:     []*os.File{c.lock.Folder, c.nodeLine.write},
	})
	if err != nil {
		return err
	}
	if err := c.mount.Ready(ctx); err != nil {
		return err
	}
	c.served = true
	c.watch(c.mount, "the mount", "dfs "+printable.Shell(args...))
	return nil
}

func (c *cluster) watch(process *child.Process, name, revive string) {
	c.watchers.Go(func() {
		<-process.Done()
		if !c.stopping.Load() {
			c.say("%s has stopped (%s); bring it back with: %s", name, process.Outcome(), revive)
		}
	})
}

// stop stops the mount, and then every node of the folder, whoever started it.
func (c *cluster) stop() {
	c.stopping.Store(true)
	if c.mount != nil {
		if !c.mount.Stop(c.options.Hurry) {
			c.say("the mount was killed: files that were still open are as of their last commit")
		}
		c.stopStranger("the mount", c.folder.mountFolder())
		if err := mount.ClearDead(c.options.Mountpoint); err != nil {
			c.say("%v", err)
		}
	}
	c.revokeLogin()
	child.AnnounceStop(c.nodeLine.write)
	var stoppers sync.WaitGroup
	for _, node := range c.folder.nodes() {
		stoppers.Go(func() { c.stopNode(node) })
	}
	stoppers.Wait()
	c.watchers.Wait()
	if c.published {
		_ = os.Remove(config.RunningCluster) // one that stays leads to a cluster that is down
	}
	for _, end := range []*os.File{c.mountLine.read, c.mountLine.write, c.nodeLine.read, c.nodeLine.write} {
		_ = end.Close()
	}
}

func (c *cluster) stopNode(node *config.Node) {
	if process := c.nodes[node]; process != nil && !process.Stop(c.options.Hurry) {
		c.say("%s was killed", node.Name)
	}
	c.stopStranger(node.Name, node.Dir)
}

// stopStranger stops a process that was started by hand. A start that failed
// leaves such processes as it found them.
func (c *cluster) stopStranger(name, dir string) {
	pid := config.Pid(dir)
	if !c.served || pid == 0 || !config.InUse(dir) {
		return
	}
	if process, err := os.FindProcess(pid); err == nil {
		child.Terminate(process)
	}
	ctx, cancel := context.WithTimeout(c.options.Hurry, child.StopTimeout)
	defer cancel()
	for config.InUse(dir) {
		if !pause(ctx) {
			c.say("%s (pid %d) was started by hand, and is still running", name, pid)
			return
		}
	}
}
