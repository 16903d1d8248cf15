package client_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"dfs/client"
	"dfs/dn"
	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/internal/settings"
	"dfs/nn"
	"dfs/rpc"
	"dfs/rpc/crc"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
)

var ctx = context.Background()

func TestMain(m *testing.M) {
	// The tests spend most of their time waiting out timeouts.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	m.Run()
}

// reporter is the part of a test that a cluster needs, so that examples can have one too.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// cluster is real namenodes and real datanodes in this process.
type cluster struct {
	t         reporter
	namenodes []*rpc.Endpoint
	nodes     map[string]*node
	admin     *client.Client
	warned    logFlag // by a client
}

// logFlag is a log that only notes that it was written to.
type logFlag struct{ atomic.Bool }

func (a *logFlag) Write(p []byte) (int, error) {
	a.Store(true)
	return len(p), nil
}

type node struct {
	disk *faultdisk.FS // nil for the real one
	run  func(ctx context.Context, fs disk.FS, ready func()) error
	stop func() // nil while it is down
}

// newCluster starts a cluster on disks in memory, with blocks of 1 MiB.
func newCluster(t reporter, datanodes int, assignments ...string) *cluster {
	return newFailoverCluster(t, 1, datanodes, assignments...)
}

// newFailoverCluster is newCluster with more namenodes: nn, nn2 and so on.
func newFailoverCluster(t reporter, namenodes, datanodes int, assignments ...string) *cluster {
	return startCluster(t, "", namenodes, datanodes, append([]string{"block_size=1MiB", "heartbeat_interval=1s"}, assignments...))
}

func logger() *slog.Logger {
	if os.Getenv("DFS_TEST_LOG") != "" {
		return slog.Default()
	}
	return slog.New(slog.DiscardHandler)
}

// startCluster uses the real disk if it is given a folder.
func startCluster(t reporter, folder string, namenodes, datanodes int, assignments []string) *cluster {
	prefix := "test/" + rand.Text() + "/"
	c := &cluster{t: t, nodes: map[string]*node{}}
	add := func(name string, run func(ctx context.Context, dir string, fs disk.FS, ready func()) error) {
		dir, n := filepath.Join("/", folder, name), new(node)
		if folder == "" {
			n.disk = faultdisk.New(1, dir)
		} else {
			check(t, os.Mkdir(dir, 0o700))
		}
		n.run = func(ctx context.Context, fs disk.FS, ready func()) error { return run(ctx, dir, fs, ready) }
		c.nodes[name] = n
		c.start(name)
		t.Cleanup(func() { c.cut(name) })
	}
	names, peers := []string{"nn", "nn2", "nn3"}[:namenodes], map[string]*rpc.Endpoint{}
	for _, name := range names {
		peers[name] = &rpc.Endpoint{Socket: prefix + name, Owner: uint32(os.Geteuid()), Machine: rpc.Machine()}
		c.namenodes = append(c.namenodes, peers[name])
	}
	for i, name := range names {
		add(name, func(ctx context.Context, dir string, fs disk.FS, ready func()) error {
			return nn.Run(ctx, nn.Config{
				Dir: dir, Name: name, Socket: prefix + name, Create: i == 0, Join: i > 0, Peers: peers,
				FS: fs, Logger: logger(), Ready: ready,
			})
		})
	}
	c.admin = c.client(0)
	c.set(assignments...)
	for i := range datanodes {
		name := fmt.Sprint("dn", i+1)
		add(name, func(ctx context.Context, dir string, fs disk.FS, ready func()) error {
			return dn.Run(ctx, dn.Config{
				Dir: dir, Name: name, Socket: prefix + name, Place: &rpc.Place{Rack: fmt.Sprint("/rack", i%2)},
				Namenodes: c.namenodes, FS: fs, Logger: logger(), Ready: ready,
			})
		})
	}
	c.awaitLive(datanodes)
	return c
}

func (c *cluster) set(assignments ...string) {
	values := must(settings.Parse(assignments))
	eventually(c.t, "the settings to be taken", func() bool {
		_, err := c.admin.Admin().SetSettings(ctx, &rpc.SettingsChange{Settings: values})
		return err == nil
	})
}

// setIOTimeout returns once the client has heard of the change.
func (c *cluster) setIOTimeout(listener *client.Client, timeout time.Duration) {
	c.set("io_timeout=" + timeout.String())
	eventually(c.t, "the client to hear", func() bool { return settings.IOTimeout.Get(listener.Settings()) == timeout })
}

func (c *cluster) start(name string) {
	n := c.nodes[name]
	fs := disk.OS
	if n.disk != nil {
		fs = n.disk
	}
	running, cancel := context.WithCancel(ctx)
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- n.run(running, fs, func() { close(ready) }) }()
	select {
	case <-ready:
	case err := <-ended:
		c.t.Fatalf("%s did not start: %v", name, err)
	}
	n.stop = func() {
		cancel()
		if err := <-ended; err != nil {
			logger().Info("a node failed", "node", name, "error", err) // as it does if its disk was made to fail
		}
	}
}

// cut stops a node, and loses what it has not synced.
func (c *cluster) cut(name string) {
	if n := c.nodes[name]; n.stop != nil {
		n.stop()
		n.stop = nil
		if n.disk != nil {
			n.disk = n.disk.PowerCut()
		}
	}
}

func (c *cluster) restart(name string) {
	c.cut(name)
	c.start(name)
}

// hang makes some calls to a node's disk wait until resume is called.
func (c *cluster) hang(name string, kinds ...faultdisk.Kind) (resume func()) {
	hanging, resume := context.WithCancel(ctx)
	c.nodes[name].disk.Inject(func(op faultdisk.Op) error {
		if slices.Contains(kinds, op.Kind) {
			<-hanging.Done()
		}
		return nil
	})
	c.t.Cleanup(resume)
	return resume
}

func (c *cluster) status() *rpc.ClusterStatus {
	status, _ := c.admin.Admin().Status(ctx, &rpc.Empty{})
	return status
}

func (c *cluster) awaitLive(count int) {
	eventually(c.t, fmt.Sprint(count, " live datanodes"), func() bool {
		status, live := c.status(), 0
		for _, node := range status.GetDatanodes() {
			if node.State == "live" && node.CapacityBytes > 0 {
				live++
			}
		}
		return status != nil && live == count && status.SafeMode == rpc.SafeMode_SAFE_MODE_OFF
	})
}

// failOver restarts the leader: if there are others, once one of them has taken over.
func (c *cluster) failOver() {
	var leader string
	eventually(c.t, "every namenode to vote", func() bool {
		status := c.status()
		leader = status.GetLeader()
		return len(status.GetNamenodes()) == len(c.namenodes) &&
			!slices.ContainsFunc(status.Namenodes, func(n *rpc.NamenodeStatus) bool { return !n.Voter || !n.Live || n.Lag > 0 })
	})
	c.cut(leader)
	if len(c.namenodes) > 1 {
		eventually(c.t, "another leader", func() bool { return c.status().GetLeader() != "" })
	}
	c.start(leader)
}

// isSettled says that every block has the form and the copies that it wants, and no others.
func (c *cluster) isSettled() bool {
	status := c.status()
	h := status.GetHealth()
	return h != nil && status.SafeMode == rpc.SafeMode_SAFE_MODE_OFF && h.UnderReplicated+h.Missing+h.OverReplicated+h.Converting+h.Tasks == 0
}

// awaitEmpty waits until there is no block, and no datanode holds a byte.
func (c *cluster) awaitEmpty() {
	c.awaitLive(len(c.nodes) - len(c.namenodes))
	eventually(c.t, "the datanodes to hold nothing", func() bool {
		status := c.status()
		held := status.GetHealth().GetBlocks()
		for _, node := range status.GetDatanodes() {
			for _, each := range node.Disks {
				held += each.Replicas + each.UsedBytes
			}
		}
		return status != nil && held == 0
	})
}

func (c *cluster) client(memory int64) *client.Client {
	log := slog.NewMultiHandler(logger().Handler(), slog.NewTextHandler(&c.warned, &slog.HandlerOptions{Level: slog.LevelWarn}))
	connected := must(client.New(client.Config{Namenodes: c.namenodes, MemoryLimit: memory, Logger: slog.New(log)}))
	c.t.Cleanup(func() { connected.Close() })
	return connected
}

// layout returns the first page of a file's committed extents.
func (c *cluster) layout(name string) *rpc.Layout {
	return must(c.admin.Do(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: client.PathRef(name), Access: 4}}})).Layout
}

// holders returns the nodes that hold a file's last block, in a reader's order.
func (c *cluster) holders(name string) (names []string) {
	locations := c.layout(name).Locations
	for _, holder := range locations[len(locations)-1].Holders {
		names = append(names, holder.Node.Name)
	}
	return names
}

// corrupt damages the disk block in which a node keeps the given bytes.
func (c *cluster) corrupt(name string, sample []byte) {
	fs := c.nodes[name].disk
	for path, size := range fs.Files() {
		file, err := fs.OpenFile(path, os.O_RDONLY)
		if err != nil {
			continue
		}
		contents := make([]byte, size)
		_, _ = file.ReadAt(contents, 0)
		file.Close()
		if at := bytes.Index(contents, sample); at >= 0 {
			check(c.t, fs.Corrupt(path, int64(at)))
			return
		}
	}
	c.t.Fatalf("%s does not hold the bytes", name)
}

// expect checks what another client reads in a file, and the namenode's checksum of it.
func (c *cluster) expect(name string, want []byte) {
	c.t.Helper()
	got, err := c.admin.ReadFile(ctx, name)
	check(c.t, err)
	same(c.t, got, want)
	if sum := must(c.admin.Checksum(ctx, name)); sum != crc.Sum(want) {
		c.t.Fatalf("%s has checksum %08x, want %08x", name, sum, crc.Sum(want))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t reporter, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func fails(t *testing.T, err error, want rpc.Code) {
	t.Helper()
	if rpc.CodeOf(err) != want {
		t.Fatalf("got %v (%v), want %v", rpc.CodeOf(err), err, want)
	}
}

func same(t reporter, got, want []byte) {
	t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	t.Fatalf("got %d bytes, want %d; they differ from offset %d", len(got), len(want), at)
}

func eventually(t reporter, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func randomBytes(seed uint64, length int) []byte {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	data := make([]byte, length)
	_, _ = mathrand.NewChaCha8(key).Read(data)
	return data
}

// inBackground starts work, and returns what waits for its result.
func inBackground(work func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return func() error { return <-result }
}
