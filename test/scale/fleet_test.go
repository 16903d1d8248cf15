package scale

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"dfs/internal/require"
	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// These are a real datanode's.
const (
	gatherTime     = 100 * time.Millisecond
	reportReplicas = 2000
)

// fleet is the simulated datanodes. Each has a connection of its own, on which it names
// its replicas, sends heartbeats and obeys orders to delete. None holds any bytes.
type fleet struct {
	tb       testing.TB
	namenode *rpc.Endpoint
	nodes    []*datanode
	byName   map[string]*datanode
	deleted  atomic.Int64 // replicas
}

type datanode struct {
	*fleet
	record *rpc.DatanodeRecord
	files  []uint32 // the generated ones that it has a replica of
	detach func()
	wake   wake.Signal

	mu    sync.Mutex
	obeys *rpc.Position
	news  []*rpc.Replica
	// changed has the length of each replica that was added, and 0 for each that was deleted.
	changed map[uint64]uint64
}

func newFleet(tb testing.TB, shape shape, namenode *rpc.Endpoint) *fleet {
	f := &fleet{tb: tb, namenode: namenode, byName: map[string]*datanode{}}
	for index := range shape.datanodes {
		d := &datanode{fleet: f, record: describeDatanode(index), detach: func() {}, wake: wake.New(), changed: map[uint64]uint64{}}
		f.nodes, f.byName[d.record.Node.Name] = append(f.nodes, d), d
	}
	for file := range shape.files {
		for _, index := range shape.holders(file) {
			f.nodes[index].files = append(f.nodes[index].files, uint32(file))
		}
	}
	tb.Cleanup(f.detachAll)
	return f
}

func (f *fleet) detachAll() {
	for _, d := range f.nodes {
		d.detach()
	}
}

// attach opens a new stream in place of any older one.
func (d *datanode) attach() {
	d.detach()
	conn, err := transport.ConnectNamenode(nil, d.namenode)
	require.OK(d.tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	d.detach = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		conn.Close()
	})
	running.Go(func() {
		for err := d.serve(ctx, conn); ctx.Err() == nil; err = d.serve(ctx, conn) {
			d.tb.Logf("the stream of %s has ended: %v", d.record.Node.Name, err)
			time.Sleep(gatherTime)
		}
	})
}

func (d *datanode) serve(ctx context.Context, conn *grpc.ClientConn) error {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := rpc.NewDatanodesClient(conn).Attach(ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	reporter.Go(func() { d.report(ctx, stream) })
	return d.obey(stream)
}

func (d *datanode) obey(stream rpc.Datanodes_AttachClient) error {
	for {
		orders, err := stream.Recv()
		if err != nil {
			return err
		}
		d.mu.Lock()
		if orders.Position != nil {
			if orders.Position.Term != d.obeys.GetTerm() {
				d.wake.Raise()
			}
			d.obeys = orders.Position
		}
		d.mu.Unlock()
		for _, replica := range orders.Delete {
			d.change(&rpc.Replica{Block: replica.Block, State: rpc.Replica_GONE})
		}
		d.deleted.Add(int64(len(orders.Delete)))
	}
}

// change adds or deletes a replica.
func (d *datanode) change(replica *rpc.Replica) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changed[replica.Block], d.news = replica.Length, append(d.news, replica)
	d.wake.Raise()
}

func (d *datanode) registration() *rpc.Registration {
	return &rpc.Registration{Protocol: rpc.Protocol, Node: d.record.Node, Identity: d.record.Identity, Version: "simulated"}
}

// report sends until ctx ends. It is obey that learns why a stream broke.
func (d *datanode) report(ctx context.Context, stream rpc.Datanodes_AttachClient) {
	var number uint64
	send := func(report *rpc.Report) {
		number++
		report.Number = number
		_ = stream.Send(report)
	}
	disks := []*rpc.Disk{{Path: "/srv/dfs", CapacityBytes: 64 << 40, UsedBytes: 16 << 40, FreeBytes: 48 << 40}}
	send(&rpc.Report{Disks: disks, Registration: d.registration()})
	d.list(send)

	heartbeats := time.NewTicker(settings.HeartbeatInterval.Get(nil))
	defer heartbeats.Stop()
	for report := (&rpc.Report{Complete: true}); ; {
		d.mu.Lock()
		report.Obeys, report.Replicas, d.news = d.obeys, d.news, nil
		d.mu.Unlock()
		send(report)
		select {
		case <-ctx.Done():
			return
		case <-heartbeats.C:
			report = &rpc.Report{Disks: disks, Load: &rpc.Load{}}
		case <-d.wake:
			time.Sleep(gatherTime)
			report = &rpc.Report{}
		}
	}
}

// list names every replica.
func (d *datanode) list(send func(*rpc.Report)) {
	d.mu.Lock()
	changed := maps.Clone(d.changed)
	d.mu.Unlock()
	for files := range slices.Chunk(d.files, reportReplicas) {
		report, backing := &rpc.Report{}, make([]rpc.Replica, len(files))
		for i, file := range files {
			replica := &backing[i]
			replica.Block, replica.Length = blockOf(int(file)), sizeOf(int(file))
			if _, deleted := changed[replica.Block]; !deleted {
				report.Replicas = append(report.Replicas, replica)
			}
		}
		send(report)
		runtime.Gosched() // or the requests that this process is timing would wait for it
	}
	added := &rpc.Report{}
	for block, length := range changed {
		if length > 0 {
			added.Replicas = append(added.Replicas, &rpc.Replica{Block: block, Length: length})
		}
	}
	send(added)
}
