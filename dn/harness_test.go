package dn

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/dn/store"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// testTimeout bounds every wait of a test that passes.
const testTimeout = time.Minute

var (
	secret  = rpc.Secret("a secret for tests")
	sockets atomic.Int32
)

func newSocket() string { return fmt.Sprintf("dn-test-%d-%d", os.Getpid(), sockets.Add(1)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var check, wantCode = require.OK, require.Code

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func randomBytes(seed byte, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// namenode keeps what datanodes report, and gives the orders that a test tells it to.
type namenode struct {
	rpc.UnimplementedDatanodesServer
	t        testing.TB
	endpoint *rpc.Endpoint
	pool     *transport.Pool

	mu       sync.Mutex
	standing *rpc.Orders // what every message says; nil for a follower
	views    map[string]*view
	tasks    uint64
}

// view is what one stream has said.
type view struct {
	stream       rpc.Datanodes_AttachServer
	hangUp       context.CancelFunc
	registration *rpc.Registration
	complete     bool
	obeys        *rpc.Position
	replicas     map[store.Key]*rpc.Replica
	disks        []*rpc.Disk
	load         *rpc.Load
	hot          map[uint64]uint32
	outcomes     map[uint64]*rpc.Outcome
	largest      int // the most replicas in a report
}

func newNamenode(t testing.TB) *namenode {
	nn := &namenode{t: t, pool: transport.NewPool(nil), views: map[string]*view{}, standing: &rpc.Orders{
		Cluster: "test", Position: &rpc.Position{Term: 1, Index: 1}, Secret: secret,
		Settings: map[string]int64{"repair_bandwidth": 0, "heartbeat_interval": int64(100 * time.Millisecond)},
	}}
	listeners, endpoint, err := transport.Listen(newSocket(), "")
	check(t, err)
	nn.endpoint = endpoint
	server := transport.NewServer(nil, transport.Takers{})
	rpc.RegisterDatanodesServer(server, nn)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listeners[0]) })
	t.Cleanup(func() {
		nn.pool.Close()
		server.Stop()
		serving.Wait()
	})
	return nn
}

func (nn *namenode) Attach(stream rpc.Datanodes_AttachServer) error {
	ctx, hangUp := context.WithCancel(stream.Context())
	defer hangUp()
	v := &view{stream: stream, hangUp: hangUp, replicas: map[store.Key]*rpc.Replica{}, hot: map[uint64]uint32{}, outcomes: map[uint64]*rpc.Outcome{}}
	go func() {
		defer hangUp()
		for number := uint64(1); ; number++ {
			report, err := stream.Recv()
			if err != nil {
				return
			}
			if report.Number != number || (report.Registration != nil) != (number == 1) {
				nn.t.Errorf("report %d is out of order: %v", number, report)
			}
			nn.take(v, report)
		}
	}()
	<-ctx.Done()
	return ctx.Err()
}

func (nn *namenode) take(v *view, report *rpc.Report) {
	nn.mu.Lock()
	defer nn.mu.Unlock()
	if report.Registration != nil {
		v.registration, nn.views[report.Registration.Node.Name] = report.Registration, v
	}
	for _, replica := range report.Replicas {
		v.replicas[keyOf(replica)] = replica
	}
	for _, outcome := range report.Outcomes {
		v.outcomes[outcome.Task] = outcome
	}
	for _, hot := range report.Hot {
		v.hot[hot.Block] = hot.Readers
	}
	v.complete, v.largest = v.complete || report.Complete, max(v.largest, len(report.Replicas))
	if report.Obeys != nil {
		v.obeys = report.Obeys
	}
	if report.Disks != nil {
		v.disks, v.load = report.Disks, report.Load
		if nn.standing != nil {
			_ = v.stream.Send(nn.standing)
		}
	}
}

func (nn *namenode) change(edit func(*rpc.Orders)) {
	nn.mu.Lock()
	defer nn.mu.Unlock()
	nn.standing = proto.CloneOf(nn.standing)
	edit(nn.standing)
}

func (nn *namenode) order(d *datanode, orders *rpc.Orders) {
	nn.mu.Lock()
	defer nn.mu.Unlock()
	full := proto.CloneOf(nn.standing)
	proto.Merge(full, orders)
	check(nn.t, nn.views[d.config.Name].stream.Send(full))
}

func (nn *namenode) await(d *datanode, what string, holds func(*view) bool) {
	nn.t.Helper()
	eventually(nn.t, d.config.Name+": "+what, func() bool {
		nn.mu.Lock()
		defer nn.mu.Unlock()
		v := nn.views[d.config.Name]
		return v != nil && holds(v)
	})
}

func (nn *namenode) awaitReplica(d *datanode, key store.Key, state rpc.Replica_State, length int) {
	nn.t.Helper()
	nn.await(d, fmt.Sprintf("%v is %v with %d bytes", key, state, length), func(v *view) bool {
		r := v.replicas[key]
		return r != nil && r.State == state && r.Length == uint64(length)
	})
}

func (nn *namenode) give(d *datanode, task *rpc.Task) {
	nn.tasks++
	task.Id = nn.tasks
	nn.order(d, &rpc.Orders{Tasks: []*rpc.Task{task}})
}

func (nn *namenode) outcome(d *datanode, task *rpc.Task) (outcome *rpc.Outcome) {
	nn.t.Helper()
	nn.await(d, "the task ends", func(v *view) bool {
		outcome = v.outcomes[task.Id]
		return outcome != nil
	})
	return outcome
}

func (nn *namenode) run(d *datanode, task *rpc.Task) *rpc.Outcome {
	nn.t.Helper()
	nn.give(d, task)
	return nn.outcome(d, task)
}

// datanode is a real one, in this process.
type datanode struct {
	*rpc.Datanode
	nn     *namenode
	config Config
	reload chan Reload
	stop   func()
}

func (nn *namenode) datanode(adjust ...func(*Config)) *datanode {
	d := &datanode{nn: nn, reload: make(chan Reload)}
	socket := newSocket()
	d.config = Config{
		Dir: nn.t.TempDir(), Name: socket, Socket: socket, Namenodes: []*rpc.Endpoint{nn.endpoint},
		Reload: d.reload, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range adjust {
		change(&d.config)
	}
	d.start()
	return d
}

func (nn *namenode) datanodes(count int) []*datanode {
	nodes := make([]*datanode, count)
	for i := range nodes {
		nodes[i] = nn.datanode()
	}
	return nodes
}

func (d *datanode) start() {
	t := d.nn.t
	d.nn.mu.Lock()
	delete(d.nn.views, d.config.Name)
	d.nn.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, d.config); err != nil {
			t.Error(err)
		}
	})
	d.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(d.stop)
	d.nn.await(d, "it has reported", func(v *view) bool {
		d.Datanode = v.registration.Node
		return v.complete && v.obeys != nil
	})
}

func token(block uint64, write bool) []byte {
	return secret.Sign(rpc.Permit{Block: block, End: math.MaxInt32, Write: write}, time.Now())
}

func (d *datanode) read(key store.Key, offset, length int) ([]byte, error) {
	data := make([]byte, length)
	request := &rpc.BlockRequest{Block: key.Block, Shard: key.Shard, Offset: uint64(offset), Token: token(key.Block, false)}
	request.ShardLength = uint64(offset + length)
	_, err := d.nn.pool.Read(context.Background(), d.Datanode, request, data, testTimeout)
	return data, err
}

func (d *datanode) holds(key store.Key, want []byte) {
	d.nn.t.Helper()
	got, err := d.read(key, 0, len(want))
	check(d.nn.t, err)
	if !bytes.Equal(got, want) {
		d.nn.t.Fatalf("%s has other bytes for %v", d.Name, key)
	}
	d.nn.awaitReplica(d, key, rpc.Replica_GOOD, len(want))
}

// writer is a client's side of a write.
type writer struct {
	*transport.BlockConn
	t   testing.TB
	end uint64
}

func writeRequest(block uint64, offset int, rest ...*datanode) *rpc.BlockRequest {
	request := &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE, Block: block, Offset: uint64(offset), Token: token(block, true), PatienceMs: uint32(testTimeout.Milliseconds())}
	for _, d := range rest {
		request.Chain = append(request.Chain, d.Datanode)
	}
	return request
}

func (d *datanode) connect() *writer {
	conn := must(d.nn.pool.Get(context.Background(), d.Datanode))
	d.nn.t.Cleanup(func() { _ = conn.Close() })
	check(d.nn.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	return &writer{BlockConn: conn, t: d.nn.t}
}

func (d *datanode) begin(request *rpc.BlockRequest) *writer {
	w := d.connect()
	check(d.nn.t, w.QueueRequest(request))
	w.end = request.Offset
	return w
}

// send ignores a broken connection: the ack says why it broke.
func (w *writer) send(data []byte, flags rpc.Packet) {
	for first := true; first || len(data) > 0; first = false {
		p := rpc.Packet{Offset: w.end, Data: data[:min(len(data), rpc.MaxPacket)]}
		data = data[len(p.Data):]
		if len(data) == 0 {
			p.Sync, p.Last = flags.Sync, flags.Last
		}
		p.Sums = rpc.AppendSums(nil, p.Offset, p.Data)
		w.end += uint64(len(p.Data))
		_ = w.SendPacket(&p)
	}
}

func (w *writer) ack() *rpc.BlockAck {
	w.t.Helper()
	ack, err := w.ReceiveAck()
	check(w.t, err)
	return ack
}

func (w *writer) sync(data []byte) *rpc.BlockAck {
	w.send(data, rpc.Packet{Sync: true})
	return w.ack()
}

func (w *writer) finish(data []byte) *rpc.BlockAck {
	w.send(data, rpc.Packet{Last: true})
	return w.ack()
}

func wantSynced(t testing.TB, ack *rpc.BlockAck, nodes, length int) {
	t.Helper()
	if int(ack.Synced) != nodes || int(ack.Length) != length {
		t.Fatalf("got ack %v, want %d bytes on %d nodes", ack, length, nodes)
	}
}

// put appends to a block along a chain.
func put(block uint64, offset int, data []byte, chain ...*datanode) {
	head := chain[0]
	head.nn.t.Helper()
	w := head.begin(writeRequest(block, offset, chain[1:]...))
	ack := w.finish(data)
	wantSynced(head.nn.t, ack, len(chain), offset+len(data))
	check(head.nn.t, ack.Error.Err())
	head.nn.pool.Put(head.Datanode, w.BlockConn)
}
