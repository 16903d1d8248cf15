package dn

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/dn/store"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
	"dfs/rpc/transport"
)

func onFakeDisk(files *faultdisk.FS) func(*Config) {
	return func(config *Config) { config.FS, config.Dir = files, "/node" }
}

func TestChainStoresEverySizeOnEveryNode(t *testing.T) {
	nodes := newNamenode(t).datanodes(3)
	for i, size := range []int{1, 4095, 4096, 4097, 70_000, 256 << 10, 256<<10 + 1, 3<<20 + 17} {
		block, data := uint64(i+1), randomBytes(byte(i), size)
		put(block, 0, data, nodes...)
		for _, d := range nodes {
			d.holds(store.Key{Block: block}, data)
		}
	}
}

func TestAnyRangeReadsBackAfterAppendsOfAnySize(t *testing.T) {
	nodes := newNamenode(t).datanodes(2)
	random := rand.New(rand.NewPCG(1, 2))
	data, end := randomBytes(1, 24<<20), 0
	for range 60 {
		size := random.IntN(1 << random.IntN(22))
		put(7, end, data[end:end+size], nodes...)
		end += size
	}
	for i := range 300 {
		offset := random.IntN(end) &^ (i % 2 * (rpc.ChunkSize - 1))
		got := make([]byte, random.IntN(min(end-offset, 1<<random.IntN(22))+1))
		// Many readers make the block hot, so that its file is sent with sendfile too.
		request := &rpc.BlockRequest{Block: 7, Offset: uint64(offset), Token: token(7, false), Reader: uint64(i / 150 * i)}
		must(nodes[0].nn.pool.Read(t.Context(), nodes[1].Datanode, request, got, testTimeout))
		if !bytes.Equal(got, data[offset:][:len(got)]) {
			t.Fatalf("wrong bytes in %d at %d", len(got), offset)
		}
	}
	_, err := nodes[1].read(store.Key{Block: 7}, end-1, 2)
	wantCode(t, err, rpc.Code_NO_REPLICA)
	_, err = nodes[1].read(store.Key{Block: 8}, 0, 1)
	wantCode(t, err, rpc.Code_NO_REPLICA)
}

// opaque stands in for TLS: it hides the socket, and so sendfile and writev.
type opaque struct{ net.Conn }

func (o opaque) NetConn() net.Conn { return o.Conn }

func (opaque) Client(_ context.Context, conn net.Conn, _ rpc.Role) (net.Conn, error) {
	return opaque{conn}, nil
}

func (opaque) Server(_ context.Context, conn net.Conn) (net.Conn, rpc.Identity, error) {
	return opaque{conn}, rpc.Identity{Role: rpc.RoleMount}, nil
}

func TestChainWorksBetweenMachines(t *testing.T) {
	nn := newNamenode(t)
	nn.pool = transport.NewPool(opaque{})
	remote := func(config *Config) { config.Socket, config.Listen, config.Keys = "", "127.0.0.1:0", opaque{} }
	first, second := nn.datanode(remote), nn.datanode(remote)
	data := randomBytes(1, 2<<20+100_000)
	put(1, 0, data[:100_000], first, second)
	put(1, 100_000, data[100_000:], first, second)
	second.holds(store.Key{Block: 1}, data)
}

func TestSyncsInMidStreamAreAnsweredInOrder(t *testing.T) {
	nodes := newNamenode(t).datanodes(3)
	data := randomBytes(1, 10*300_000)
	request := writeRequest(1, 0, nodes[1:]...)
	w := nodes[0].begin(request)
	for i := range 10 {
		w.send(data[i*300_000:][:300_000], rpc.Packet{Sync: true})
	}
	for i := range 10 {
		wantSynced(t, w.ack(), 3, (i+1)*300_000)
	}
	got := make([]byte, len(data))
	must(nodes[0].nn.pool.Read(t.Context(), nodes[2].Datanode, &rpc.BlockRequest{Block: 1, Token: request.Token}, got, testTimeout))
	if !bytes.Equal(got, data) {
		t.Fatal("the writer read back other bytes")
	}
	wantSynced(t, w.finish(nil), 3, len(data))
}

func TestWriteGoesOnWithoutADeadNode(t *testing.T) {
	for dead := 1; dead <= 2; dead++ {
		nodes := newNamenode(t).datanodes(3)
		data := randomBytes(1, 9<<20)
		w := nodes[0].begin(writeRequest(1, 0, nodes[1:]...))
		wantSynced(t, w.sync(data[:100]), 3, 100)
		nodes[dead].stop()
		for _, ack := range []*rpc.BlockAck{w.sync(data[100:]), w.finish(nil), nodes[0].begin(writeRequest(2, 0, nodes[1:]...)).finish(data)} {
			wantSynced(t, ack, dead, len(data))
			if !strings.Contains(ack.Error.GetMessage(), "datanode "+nodes[dead].Name+":") {
				t.Fatalf("%s died, but the ack is %v", nodes[dead].Name, ack)
			}
		}
		nodes[dead-1].holds(store.Key{Block: 1}, data)
	}
}

func TestBlameLandsOnTheStalledNode(t *testing.T) {
	for _, size := range []int{100, 12 << 20} { // stalls an ack, and then a send
		nn := newNamenode(t)
		files := faultdisk.New(1, "/node")
		nodes := []*datanode{nn.datanode(onFakeDisk(faultdisk.New(1, "/node"))), nn.datanode(onFakeDisk(faultdisk.New(1, "/node"))), nn.datanode(onFakeDisk(files))}
		resume := make(chan struct{})
		t.Cleanup(func() { close(resume) })
		files.Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Write {
				<-resume
			}
			return nil
		})
		request := writeRequest(1, 0, nodes[1:]...)
		request.PatienceMs = 1500
		ack := nodes[0].begin(request).finish(randomBytes(1, size))
		wantSynced(t, ack, 2, size)
		if !strings.Contains(ack.Error.GetMessage(), "datanode "+nodes[2].Name+":") {
			t.Fatalf("the ack blames another node: %v", ack)
		}
	}
}

func TestNodeThatCannotStoreSaysWhy(t *testing.T) {
	nn := newNamenode(t)
	files := faultdisk.New(1, "/node")
	first, second := nn.datanode(), nn.datanode(onFakeDisk(files))
	files.SetCapacity(8 << 20)
	ack := first.begin(writeRequest(1, 0, second)).finish(randomBytes(1, 20<<20))
	wantSynced(t, ack, 1, 20<<20)
	wantCode(t, ack.Error, rpc.Code_NO_SPACE)
	put(2, 0, []byte("full is not failed"), first, second)

	files.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Sync {
			return syscall.EIO
		}
		return nil
	})
	ack = second.begin(writeRequest(3, 0, first)).finish([]byte("x"))
	if ack.Synced != 0 || ack.Error == nil {
		t.Fatalf("a failed sync was acknowledged: %v", ack)
	}
	nn.awaitReplica(second, store.Key{Block: 2}, rpc.Replica_GONE, 0)
	nn.await(second, "the disk has failed", func(v *view) bool { return v.disks[0].Failure != "" })
}

func TestAcknowledgedBytesSurviveAPowerCut(t *testing.T) {
	nn := newNamenode(t)
	files := faultdisk.New(1, "/node")
	d := nn.datanode(onFakeDisk(files))
	data := randomBytes(1, 2<<20)
	w := d.begin(writeRequest(1, 0))
	wantSynced(t, w.sync(data[:1<<20+5]), 1, 1<<20+5)
	w.send(data[1<<20+5:], rpc.Packet{})
	d.config.FS = files.PowerCut()
	d.stop()
	d.start()
	d.holds(store.Key{Block: 1}, data[:1<<20+5])
}

func TestBadPacketsAreNotStored(t *testing.T) {
	nodes := newNamenode(t).datanodes(2)
	put(1, 0, []byte("good"), nodes...)
	data := []byte("more")
	for code, p := range map[rpc.Code]*rpc.Packet{
		rpc.Code_CORRUPT: {Offset: 4, Data: data, Sums: []byte{1, 2, 3, 4}, Last: true},
		rpc.Code_INVALID: {Offset: 5, Data: data, Sums: rpc.AppendSums(nil, 5, data), Last: true},
	} {
		w := nodes[0].begin(writeRequest(1, 4, nodes[1]))
		check(t, w.SendPacket(p))
		wantCode(t, w.ack().Error, code)
	}
	wantCode(t, nodes[0].begin(writeRequest(1, 0)).finish(data).Error, rpc.Code_CONFLICT)
	wantCode(t, nodes[0].begin(writeRequest(1, 3)).finish(data).Error, rpc.Code_CONFLICT)
	wantCode(t, nodes[0].begin(writeRequest(1, 5)).finish(data).Error, rpc.Code_NO_REPLICA)
	for _, d := range nodes {
		d.holds(store.Key{Block: 1}, []byte("good"))
	}
}

func TestNewWriterTakesOverFromASilentOne(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	data := randomBytes(1, 2<<20)
	old := d.begin(writeRequest(1, 0))
	wantSynced(t, old.sync(data[:10]), 1, 10)
	old.send(randomBytes(2, 1<<20), rpc.Packet{})
	nn.await(d, "it has the old writer's bytes", func(v *view) bool { return v.load.WrittenBytes == 10+1<<20 })
	put(1, 10, data[10:], d)
	wantCode(t, old.finish([]byte("late")).Error, rpc.Code_BUSY)
	d.holds(store.Key{Block: 1}, data)
}

func TestTokensAreCheckedForBlockRangeAndDirection(t *testing.T) {
	d := newNamenode(t).datanode()
	put(1, 0, make([]byte, 100), d)
	now := time.Now()
	sign := func(block, start, end uint64, write bool) []byte {
		return secret.Sign(rpc.Permit{Block: block, Start: start, End: end, Write: write}, now)
	}
	altered := sign(1, 0, 50, false)
	altered[12] = 100
	const read, write = rpc.BlockRequest_READ, rpc.BlockRequest_WRITE
	for name, request := range map[string]*rpc.BlockRequest{
		"no token":                   {Op: read, Length: 100},
		"altered":                    {Op: read, Length: 100, Token: altered},
		"expired":                    {Op: read, Length: 100, Token: secret.Sign(rpc.Permit{Block: 1, End: 100}, now.Add(-time.Hour))},
		"another cluster's":          {Op: read, Length: 100, Token: rpc.Secret("other").Sign(rpc.Permit{Block: 1, End: 100}, now)},
		"another block's":            {Op: read, Length: 100, Token: sign(2, 0, 100, false)},
		"read before the range":      {Op: read, Offset: 9, Length: 10, Token: sign(1, 10, 100, true)},
		"read past the range":        {Op: read, Length: 100, Token: sign(1, 0, 99, false)},
		"read that wraps around":     {Op: read, Offset: 10, Length: 1<<64 - 5, Token: sign(1, 0, 100, false)},
		"write with a read token":    {Op: write, Offset: 100, Token: sign(1, 0, 200, false)},
		"write before the range":     {Op: write, Offset: 100, Token: sign(1, 101, 200, true)},
		"write past the range":       {Op: write, Offset: 100, Token: sign(1, 100, 103, true)},
		"client writes a shard":      {Op: write, Shard: 1, Token: sign(1, 0, 4, true)},
		"write token reads a shard":  {Op: read, Shard: 1, Length: 1, Token: sign(1, 0, 100, true)},
		"another block's shard":      {Op: read, Shard: 1, Length: 1, Token: sign(2, 0, 100, false)},
		"shard token writes a block": {Op: write, Offset: 100, Token: shardSecret(secret).Sign(rpc.Permit{Block: 1, End: 200, Write: true}, now)},
	} {
		request.Block = 1
		if ack := d.begin(request).finish([]byte("four")); ack.Error.GetCode() != rpc.Code_BAD_TOKEN {
			t.Errorf("%s: got %v", name, ack)
		}
	}
	d.holds(store.Key{Block: 1}, make([]byte, 100))
}

func TestWriterCannotNameTheOwnerOfTheNextSocket(t *testing.T) {
	self := uint32(os.Geteuid())
	local, remote := &rpc.Endpoint{Socket: "s", Owner: self + 1}, &rpc.Endpoint{Socket: "s", Address: "a:1", Owner: self + 1}
	restrictEndpoint(local)
	restrictEndpoint(remote)
	if !proto.Equal(local, &rpc.Endpoint{Socket: "s", Owner: self}) || remote.Socket != "" {
		t.Fatalf("another user's socket would be trusted: %v, %v", local, remote)
	}
}

func TestReadersSeeNoFalseAlarmDuringAppends(t *testing.T) {
	nn := newNamenode(t)
	nn.change(func(o *rpc.Orders) { o.Settings["scrub_interval"] = int64(10 * time.Millisecond) })
	d := nn.datanode()
	data := randomBytes(1, 300*1777)
	put(1, 0, data[:1777], d)
	var end atomic.Int64
	end.Store(1777)
	ctx, cancel := context.WithCancel(t.Context())
	failure := make(chan error)
	go func() {
		var err error
		for ctx.Err() == nil && err == nil {
			var got []byte
			got, err = d.read(store.Key{Block: 1}, 0, int(end.Load()))
			if err == nil && !bytes.HasPrefix(data, got) {
				err = rpc.Errorf(rpc.Code_CORRUPT, "wrong bytes")
			}
		}
		failure <- err
	}()
	for offset := 1777; offset < len(data); offset += 1777 {
		put(1, offset, data[offset:][:1777], d)
		end.Add(1777)
	}
	cancel()
	check(t, <-failure)
	d.holds(store.Key{Block: 1}, data)
}
