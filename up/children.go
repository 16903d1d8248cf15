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
	// A child stops when the writing end of its pipe closes: see package child. Only this process
	// holds that of mountPipe. The mount and the gateway also hold that of nodePipe. So if this
	// process is killed, those two stop first, and then the nodes.
	mountPipe, nodePipe pipe

	nodes     map[*config.Node]*child.Process // those that were started from here
	mount     *child.Process
	gateway   *child.Process
	hdfs      string // the gateway's URI
	mounted   bool   // the start got as far as mounting
	published bool   // config.RunningCluster is this cluster's
	// pages is the base URL of the web pages, and token logs in to them.
	pages, token string
	stopping     atomic.Bool
	watchers     sync.WaitGroup
}

type pipe struct{ read, write *os.File }

func newCluster(options Options, folder *folder, lock *config.Lock) (c *cluster, err error) {
	c = &cluster{options: options, folder: folder, lock: lock, nodes: map[*config.Node]*child.Process{}}
	if c.mountPipe.read, c.mountPipe.write, err = os.Pipe(); err != nil {
		return nil, err
	}
	c.nodePipe.read, c.nodePipe.write, err = os.Pipe()
	return c, err
}

func (c *cluster) say(format string, args ...any) {
	fmt.Fprintln(c.options.Log, "dfs:", printable.Text(fmt.Sprintf(format, args...)))
}

// startNodes starts nodes in parallel, and returns the names of those that serve. It goes on
// without a node that fails to start. It returns an error if fewer than `needed` are
// left, or if a node's folder is of a newer version.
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
		process, err := child.Start(child.Options{Args: args, Output: c.options.Log, StopPipe: c.nodePipe.read, KeepOpen: []*os.File{c.lock.Folder}})
		if err != nil {
			return nil, err
		}
		c.nodes[node] = process
	}
	for i, node := range nodes {
		if process := c.nodes[node]; process != nil {
			if err := process.Ready(ctx); err != nil {
				left := len(nodes) - i - 1
				if len(serving)+left < needed || rpc.CodeOf(err) == rpc.Code_UNSUPPORTED || ctx.Err() != nil {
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
		StopPipe: c.mountPipe.read,
		KeepOpen: []*os.File{c.lock.Folder, c.nodePipe.write},
	})
	if err != nil {
		return err
	}
	if err := c.mount.Ready(ctx); err != nil {
		return err
	}
	c.mounted = true
	c.watch(c.mount, "the mount", "dfs "+printable.Shell(args...))
	return nil
}

func (c *cluster) watch(process *child.Process, name, restartCommand string) {
	c.watchers.Go(func() {
		<-process.Done()
		if !c.stopping.Load() {
			c.say("%s has stopped (%s); bring it back with: %s", name, process.Outcome(), restartCommand)
		}
	})
}

// stop stops the mount and the gateway, and then every node of the folder, whoever started it.
func (c *cluster) stop() {
	c.stopping.Store(true)
	var gateway sync.WaitGroup
	gateway.Go(c.stopGateway)
	if c.mount != nil {
		if !c.mount.Stop(c.options.Kill) {
			c.say("the mount was killed: files that were still open are as of their last commit")
		}
		c.stopIfStartedByHand("the mount", c.folder.mountFolder())
		if err := mount.ClearDead(c.options.Mountpoint); err != nil {
			c.say("%v", err)
		}
	}
	gateway.Wait()
	c.revokeLogin()
	child.AnnounceStop(c.nodePipe.write)
	var stoppers sync.WaitGroup
	for _, node := range c.folder.nodes() {
		stoppers.Go(func() { c.stopNode(node) })
	}
	stoppers.Wait()
	c.watchers.Wait()
	if c.published {
		_ = os.Remove(config.RunningCluster) // one that stays leads to a cluster that is down
	}
	for _, end := range []*os.File{c.mountPipe.read, c.mountPipe.write, c.nodePipe.read, c.nodePipe.write} {
		_ = end.Close()
	}
}

func (c *cluster) stopNode(node *config.Node) {
	if process := c.nodes[node]; process != nil && !process.Stop(c.options.Kill) {
		c.say("%s was killed", node.Name)
	}
	c.stopIfStartedByHand(node.Name, node.Dir)
}

// stopIfStartedByHand stops a process that was started by hand. If the cluster's
// start failed, it leaves the process running.
func (c *cluster) stopIfStartedByHand(name, dir string) {
	pid := config.Pid(dir)
	if !c.mounted || pid == 0 || !config.InUse(dir) {
		return
	}
	if process, err := os.FindProcess(pid); err == nil {
		child.Terminate(process)
	}
	backoff := polling()
	backoff.Limit = child.StopTimeout
	for config.InUse(dir) {
		if backoff.Wait(c.options.Kill, &config.InUseError{Dir: dir, Pid: pid}) != nil {
			c.say("%s (pid %d) was started by hand, and is still running", name, pid)
			return
		}
	}
}
