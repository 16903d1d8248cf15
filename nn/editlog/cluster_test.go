package editlog

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/disk/faultdisk"
	"dfs/nn/editlog/transport"
	"dfs/rpc"
)

// cluster is members on fake disks and a fake network, in fake time.
type cluster struct {
	t      testing.TB
	limits limits
	disks  map[string]*faultdisk.FS
	calls  sync.WaitGroup

	mu       sync.Mutex
	nodes    map[string]*node // by socket, which is the name unless a test moves it
	isolated map[string]bool
}

var three = []string{"nn1", "nn2", "nn3"}

// withCluster runs a test on voters that have caught up. The first of them leads.
func withCluster(t *testing.T, names []string, test func(t *testing.T, c *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, limits: small, disks: map[string]*faultdisk.FS{}, nodes: map[string]*node{}, isolated: map[string]bool{}}
		defer c.close()
		c.disks[names[0]] = newDisk(0)
		must(t, Create(c.config(names[0])))
		c.start(names[0])
		for _, name := range names[1:] {
			c.add(name, false)
		}
		c.awaitVoters(len(names))
		test(t, c)
	})
}

func (c *cluster) close() {
	for name := range c.running() {
		c.stop(name)
	}
	c.calls.Wait()
}

func (c *cluster) config(name string) Config {
	config := configOn(c.disks[name], name)
	config.limits = new(c.limits)
	config.dial = c.dialer(name)
	return config
}

func (c *cluster) dialer(from string) transport.DialFunc {
	return func(ctx context.Context, to *rpc.Endpoint, kind transport.Kind) (transport.Stream, error) {
		return c.dial(ctx, from, to.GetSocket(), kind)
	}
}

func (c *cluster) running() map[string]*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.nodes)
}

func (c *cluster) start(name string) *node { return c.startWith(c.config(name)) }

func (c *cluster) startWith(config Config) *node {
	c.t.Helper()
	n, err := start(config)
	must(c.t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[config.Endpoint.Socket] = n
	return n
}

// join starts a member on an empty disk.
func (c *cluster) join(name string) *node {
	c.disks[name] = newDisk(uint64(len(c.disks)))
	must(c.t, Join(c.config(name)))
	return c.start(name)
}

func (c *cluster) add(name string, checkpointNode bool) *node {
	c.t.Helper()
	must(c.t, c.leader().log.AddMember(c.t.Context(), &rpc.Member{Name: name, Endpoint: &rpc.Endpoint{Socket: name}, CheckpointNode: checkpointNode}))
	return c.join(name)
}

func (c *cluster) stop(name string) {
	_ = c.running()[name].stop() // a test may have broken its disk
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.nodes, name)
}

// crash cuts members' power, all at once.
func (c *cluster) crash(names ...string) {
	for _, name := range names {
		c.isolate(name, true)
		c.disks[name] = c.disks[name].PowerCut()
	}
	for _, name := range names {
		c.stop(name)
		c.isolate(name, false)
	}
}

func (c *cluster) isolate(name string, isolated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated[name] = isolated
}

func (c *cluster) connected(a, b string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.isolated[a] && !c.isolated[b]
}

// leading returns the leader of the highest term, among those that are not isolated, or nil.
func (c *cluster) leading() (leader *node) {
	var highest uint64
	for name, n := range c.running() {
		if term := n.leads(); term > highest && c.connected(name, name) {
			leader, highest = n, term
		}
	}
	return leader
}

func (c *cluster) leader() (leader *node) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		leader = c.leading()
		return leader != nil
	})
	return leader
}

func (c *cluster) mustStayLeaderless() {
	c.t.Helper()
	time.Sleep(3 * electionTimeout)
	if poll(func() bool { return c.leading() != nil }) {
		c.t.Fatalf("%s was elected", c.leading().name())
	}
}

func (n *node) name() string { return n.log.loop.config.Name }

func (n *node) status(name string) *rpc.NamenodeStatus {
	for _, member := range n.log.Members() {
		if member.Name == name {
			return member
		}
	}
	return nil
}

func (c *cluster) awaitVoters(count int) {
	c.t.Helper()
	eventually(c.t, "the voters are in place", func() bool {
		return len(slices.DeleteFunc(c.leader().log.Members(), func(m *rpc.NamenodeStatus) bool { return !m.Voter })) == count
	})
	time.Sleep(electionTimeout)
}

// converge waits until every running member has the first edits of the workload.
func (c *cluster) converge(count int) {
	c.t.Helper()
	for name, n := range c.running() {
		eventually(c.t, name+" catches up", func() bool { return len(n.all()) >= count })
		n.mustHave(c.t, count)
	}
}

// pipe is a stream. Like TCP, it holds frames back during a partition and delivers them after it.
type pipe struct {
	ctx    context.Context // its cause is the receiver's error
	frames chan *rpc.RaftFrame
}

var errUnreachable = rpc.Errorf(rpc.Code_UNAVAILABLE, "unreachable")

func (c *cluster) dial(ctx context.Context, from, to string, kind transport.Kind) (transport.Stream, error) {
	target := c.running()[to]
	if target == nil || !c.connected(from, to) {
		return nil, errUnreachable
	}
	ctx, end := context.WithCancelCause(ctx)
	p := &pipe{ctx, make(chan *rpc.RaftFrame, 16)}
	recv := func() (*rpc.RaftFrame, error) {
		select {
		case frame, open := <-p.frames:
			for !c.connected(from, to) && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			if open && ctx.Err() == nil {
				return frame, nil
			}
		case <-ctx.Done():
		case <-target.done:
			return nil, errUnreachable
		}
		return nil, io.EOF
	}
	c.calls.Go(func() { end(target.log.receiver.Receive(ctx, kind, recv)) })
	return p, nil
}

func (p *pipe) Send(frame *rpc.RaftFrame) error {
	if p.ctx.Err() == nil {
		select {
		case p.frames <- proto.CloneOf(frame):
			return nil
		case <-p.ctx.Done():
		}
	}
	return io.EOF
}

func (p *pipe) CloseAndRecv() (*rpc.Empty, error) {
	close(p.frames)
	<-p.ctx.Done()
	if err := context.Cause(p.ctx); !errors.Is(err, context.Canceled) {
		return nil, err
	}
	return &rpc.Empty{}, nil
}
