package dn

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dfs/dn/store"
	"dfs/rpc"
	"dfs/rpc/crc"
)

func fetchTask(block uint64, length int, from ...*datanode) *rpc.Task {
	task := &rpc.Task{Block: block, BlockLength: uint64(length), Work: &rpc.Task_Fetch{}}
	for _, d := range from {
		task.Sources = append(task.Sources, &rpc.Source{Node: d.Datanode})
	}
	return task
}

func encodeTask(block uint64, length int, coding *rpc.Coding, targets []*datanode) *rpc.Task {
	task, encode := fetchTask(block, length, targets[0]), &rpc.Encode{}
	task.Coding, task.Work = coding, &rpc.Task_Encode{Encode: encode}
	for _, d := range targets {
		encode.Targets = append(encode.Targets, d.Datanode)
	}
	return task
}

// rot changes the first of these bytes, wherever the datanode has stored them.
func (d *datanode) rot(data []byte) {
	found := false
	check(d.nn.t, filepath.WalkDir(filepath.Join(d.config.Dir, "data"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		contents, _ := os.ReadFile(path)
		if at := bytes.Index(contents, data[:32]); at >= 0 {
			found = true
			file := must(os.OpenFile(path, os.O_WRONLY, 0))
			defer file.Close()
			_, err = file.WriteAt([]byte{^data[0]}, int64(at))
		}
		return err
	}))
	if !found {
		d.nn.t.Fatal("the bytes are nowhere on the disk")
	}
}

func TestFetchSkipsDeadAndCorruptSources(t *testing.T) {
	nn := newNamenode(t)
	nodes, to := nn.datanodes(3), nn.datanode()
	data := randomBytes(1, 3<<20+11)
	put(1, 0, data, nodes...)
	put(1, 0, data[:5000], to)
	nodes[0].stop()
	nodes[1].rot(data[2<<20:])
	outcome := nn.run(to, fetchTask(1, len(data), nodes...))
	check(t, outcome.Error.Err())
	if len(outcome.Corrupt) != 1 || outcome.Corrupt[0].Node.Name != nodes[1].Name {
		t.Fatalf("the corrupt sources are %v", outcome.Corrupt)
	}
	to.holds(store.Key{Block: 1}, data)
}

func TestFetchPiecesDamagedSourcesTogether(t *testing.T) {
	nn := newNamenode(t)
	nodes, to := nn.datanodes(2), nn.datanode()
	data := randomBytes(1, 2<<20+11)
	put(1, 0, data, nodes...)
	nodes[0].rot(data[10_000:])
	nodes[1].rot(data[500_000:])
	check(t, nn.run(to, fetchTask(1, len(data), nodes...)).Error.Err())
	to.holds(store.Key{Block: 1}, data)
}

func TestFailedFetchKeepsTheShortReplica(t *testing.T) {
	nn := newNamenode(t)
	from, to := nn.datanode(), nn.datanode()
	data := randomBytes(1, 2<<20)
	put(1, 0, data, from)
	put(1, 0, data[:1<<20], to)
	from.rot(data[1<<20+99:])
	wantCode(t, nn.run(to, fetchTask(1, len(data), from)).Error, rpc.Code_CORRUPT)
	to.holds(store.Key{Block: 1}, data[:1<<20])
}

func TestFetchReplacesARottenReplicaAndKeepsASoundOne(t *testing.T) {
	nn := newNamenode(t)
	from, to := nn.datanode(), nn.datanode()
	data := randomBytes(1, 9000)
	put(1, 0, data, from, to)
	check(t, nn.run(to, fetchTask(1, 100, from)).Error.Err())
	to.holds(store.Key{Block: 1}, data)
	to.rot(data[5000:])
	check(t, nn.run(to, fetchTask(1, len(data), from)).Error.Err())
	to.holds(store.Key{Block: 1}, data)
}

func TestThrottledFetchEndsWithItsLeaderOrItsLimit(t *testing.T) {
	nn := newNamenode(t)
	nn.change(func(o *rpc.Orders) { o.Settings["repair_bandwidth"] = 1 })
	from, to := nn.datanode(), nn.datanode()
	data := randomBytes(1, 2<<20)
	put(1, 0, data, from)
	task := fetchTask(1, len(data), from)
	nn.give(to, task)
	nn.change(func(o *rpc.Orders) { o.Position.Term++ })
	wantCode(t, nn.outcome(to, task).Error, rpc.Code_INTERRUPTED)

	nn.give(to, task)
	nn.change(func(o *rpc.Orders) { o.Settings["repair_bandwidth"] = 0 })
	check(t, nn.outcome(to, task).Error.Err())
	to.holds(store.Key{Block: 1}, data)
}

// coded is a block whose shard i+1 is on holders[i].
type coded struct {
	nn      *namenode
	data    []byte
	coding  *rpc.Coding
	holders []*datanode
	crcs    []uint32
	shards  [][]byte
}

func encodeBlock(t *testing.T, nn *namenode, holders []*datanode, data []byte, coding *rpc.Coding) coded {
	outcome := nn.run(holders[0], encodeTask(1, len(data), coding, holders))
	check(t, outcome.Error.Err())
	c := coded{nn: nn, data: data, coding: coding, holders: holders, crcs: outcome.ShardCrcs}
	for i, d := range holders {
		key, length := store.Key{Block: 1, Shard: uint32(i + 1)}, int(coding.ShardLength(uint64(len(data))))
		nn.awaitReplica(d, key, rpc.Replica_GOOD, length)
		c.shards = append(c.shards, must(d.read(key, 0, length)))
	}
	if !bytes.HasPrefix(bytes.Join(c.shards, nil), data) {
		t.Fatal("the data shards are not the block")
	}
	return c
}

func (c coded) fetch(to *datanode, shard uint32, from ...uint32) *rpc.Outcome {
	task := &rpc.Task{Block: 1, BlockLength: uint64(len(c.data)), Coding: c.coding, ShardCrcs: c.crcs, Work: &rpc.Task_Fetch{Fetch: shard}}
	for _, source := range from {
		task.Sources = append(task.Sources, &rpc.Source{Node: c.holders[source-1].Datanode, Shard: source})
	}
	return c.nn.run(to, task)
}

// plant stores a shard as a datanode would.
func (d *datanode) plant(shard uint32, data []byte) *rpc.BlockAck {
	token := shardSecret(secret).Sign(rpc.Permit{Block: 1, End: uint64(len(data)), Write: true}, time.Now())
	return d.begin(&rpc.BlockRequest{Op: rpc.BlockRequest_WRITE, Block: 1, Shard: shard, Token: token}).finish(data)
}

func TestRebuiltShardsEqualTheOriginals(t *testing.T) {
	nn := newNamenode(t)
	holders, to := nn.datanodes(5), nn.datanode()
	data := randomBytes(1, 4<<20+12345)
	put(1, 0, data, holders[0])
	wantSynced(t, holders[1].plant(2, data[:4096]), 1, 4096) // left by another policy
	c := encodeBlock(t, nn, holders, data, &rpc.Coding{Data: 3, Parity: 2})
	wantSynced(t, to.plant(2, randomBytes(9, len(c.shards[1]))), 1, len(c.shards[1]))
	for shard, from := range map[uint32][]uint32{1: {1}, 2: {3, 4, 5}, 5: {1, 2, 4}} {
		check(t, c.fetch(to, shard, from...).Error.Err())
		to.holds(store.Key{Block: 1, Shard: shard}, c.shards[shard-1])
	}
	check(t, c.fetch(to, 0, 2, 4, 5).Error.Err())
	to.holds(store.Key{Block: 1}, data)
	wantCode(t, c.fetch(to, 3, 1, 2).Error, rpc.Code_NO_REPLICA)
}

func TestLeftoverShardIsNeverTrustedAsASource(t *testing.T) {
	nn := newNamenode(t)
	holders, to := nn.datanodes(5), nn.datanode()
	data := randomBytes(1, 100_000)
	put(1, 0, data, holders[0])
	c := encodeBlock(t, nn, holders, data, &rpc.Coding{Data: 3, Parity: 2})
	wantSynced(t, holders[0].plant(1, randomBytes(9, len(c.shards[0]))), 1, len(c.shards[0]))
	if c.fetch(to, 2, 1, 3, 4).Error == nil {
		t.Fatal("a shard was decoded from a wrong one")
	}
	for shard, want := range map[uint32][]byte{0: data, 1: c.shards[0], 2: c.shards[1]} {
		outcome := c.fetch(to, shard, 1, 3, 4, 5)
		check(t, outcome.Error.Err())
		if len(outcome.Corrupt) != 1 || outcome.Corrupt[0].Shard != 1 {
			t.Fatalf("the corrupt sources are %v", outcome.Corrupt)
		}
		to.holds(store.Key{Block: 1, Shard: shard}, want)
	}

	// Its holder finds that out too, when told the checksum. A shard of another length is not judged by it.
	length := len(c.shards[0])
	right := &rpc.Replica{Block: 1, Shard: 1, Length: uint64(length), Crc: new(crc.Sum(c.shards[0]))}
	nn.order(holders[0], &rpc.Orders{Verify: []*rpc.Replica{right}})
	nn.awaitReplica(holders[0], store.Key{Block: 1, Shard: 1}, rpc.Replica_CORRUPT, length)
	nn.order(to, &rpc.Orders{Verify: []*rpc.Replica{
		right, {Block: 1, Shard: 1, Length: 1, Crc: new(uint32)}, {Block: 1, Shard: 2, Length: uint64(length), Crc: new(uint32)},
	}})
	nn.awaitReplica(to, store.Key{Block: 1, Shard: 2}, rpc.Replica_CORRUPT, length)
	to.holds(store.Key{Block: 1, Shard: 1}, c.shards[0])
}

func TestShardOfAnotherPolicyIsNotServed(t *testing.T) {
	d := newNamenode(t).datanode()
	wantSynced(t, d.plant(1, make([]byte, 128<<10)), 1, 128<<10)
	for shardLength, code := range map[uint64]rpc.Code{0: rpc.Code_INVALID, 64 << 10: rpc.Code_NO_REPLICA, 128 << 10: rpc.Code_OK} {
		request := &rpc.BlockRequest{Block: 1, Shard: 1, ShardLength: shardLength, Token: secret.Sign(rpc.Permit{Block: 1, Start: 1, End: 2}, time.Now())}
		_, err := d.nn.pool.Read(t.Context(), d.Datanode, request, make([]byte, 64<<10), testTimeout)
		wantCode(t, err, code)
	}
}

func TestPartOfAShardIsNeverVisible(t *testing.T) {
	d := newNamenode(t).datanode()
	token := shardSecret(secret).Sign(rpc.Permit{Block: 1, End: 8192, Write: true}, time.Now())
	request := &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE, Block: 1, Shard: 1, Token: token}
	wantCode(t, d.begin(request).sync(make([]byte, 4096)).Error, rpc.Code_INVALID)
	wantCode(t, d.begin(request).finish(make([]byte, 4096)).Error, rpc.Code_INVALID)
	_, err := d.read(store.Key{Block: 1, Shard: 1}, 0, 1)
	wantCode(t, err, rpc.Code_NO_REPLICA)
}

func TestEncodeFailsWithATarget(t *testing.T) {
	nn := newNamenode(t)
	holders := nn.datanodes(5)
	data := randomBytes(1, 100_000)
	put(1, 0, data, holders[0])
	holders[2].stop()
	if outcome := nn.run(holders[0], encodeTask(1, len(data), &rpc.Coding{Data: 3, Parity: 2}, holders)); !strings.Contains(outcome.Error.GetMessage(), holders[2].Name) {
		t.Fatalf("a shard was never written, but the outcome is %v", outcome)
	}
	holders[0].holds(store.Key{Block: 1}, data)
}
