package dn

import (
	"math/rand/v2"
	"testing"

	"dfs/dn/store"
	"dfs/rpc"
	"dfs/rpc/crc"
)

const assembled = 9

// assembleTask takes short and long parts at random from some blocks, and also returns the bytes that they make.
func assembleTask(from []*rpc.Task, contents [][]byte, targets ...*datanode) (task *rpc.Task, want []byte) {
	work, random := &rpc.Assemble{From: from}, rand.New(rand.NewPCG(1, 2))
	for i := range 700 {
		source, length := random.IntN(len(from)), 1+random.IntN(3000)
		if i%300 == 299 {
			length = 1<<20 + 5
		}
		offset := random.IntN(len(contents[source]) - length)
		data := contents[source][offset : offset+length]
		work.Parts = append(work.Parts, &rpc.Assemble_Part{From: uint32(source), Offset: uint64(offset), Length: uint64(length), Crc: crc.Sum(data)})
		want = append(want, data...)
	}
	for _, d := range targets {
		work.Targets = append(work.Targets, d.Datanode)
	}
	return &rpc.Task{Block: assembled, BlockLength: uint64(len(want)), Work: &rpc.Task_Assemble{Assemble: work}}, want
}

func TestAssembleReadsPastDeadCorruptAndCodedSources(t *testing.T) {
	nn := newNamenode(t)
	nodes := nn.datanodes(6)
	contents := [][]byte{randomBytes(1, 2<<20), randomBytes(2, 2<<20)}
	put(1, 0, contents[0], nodes[0])
	coding := encodeBlock(t, nn, nodes[:5], contents[0], &rpc.Coding{Data: 3, Parity: 2}).coding
	put(2, 0, contents[1], nodes[:3]...)
	nodes[0].stop()
	nodes[1].rot(contents[1][1<<20:])

	shards := &rpc.Task{Block: 1, BlockLength: 2 << 20, Coding: coding}
	for i, d := range nodes[:5] {
		shards.Sources = append(shards.Sources, &rpc.Source{Node: d.Datanode, Shard: uint32(i + 1)})
	}
	task, want := assembleTask([]*rpc.Task{shards, fetchTask(2, 2<<20, nodes[:3]...)}, contents, nodes[3:]...)
	work := task.GetAssemble()
	work.Parts = append(work.Parts, &rpc.Assemble_Part{From: 1, Offset: 1 << 20, Length: 10, Crc: crc.Sum(contents[1][1<<20:][:10])})
	want, task.BlockLength = append(want, contents[1][1<<20:][:10]...), task.BlockLength+10

	outcome := nn.run(nodes[3], task)
	check(t, outcome.Error.Err())
	if bad := outcome.Corrupt; len(bad) != 1 || bad[0].Block != 2 || bad[0].Node.Name != nodes[1].Name {
		t.Errorf("the corrupt sources are %v", bad)
	}
	for _, d := range nodes[3:] {
		d.holds(store.Key{Block: assembled}, want)
	}
}

func TestAssembleFailsUnlessEveryPartAndTargetIsRight(t *testing.T) {
	nn := newNamenode(t)
	nodes, data := nn.datanodes(3), randomBytes(1, 2<<20)
	put(1, 0, data, nodes[0])
	nodes[2].stop()
	for i, test := range []struct {
		spoil func(*rpc.Assemble)
		want  rpc.Code
	}{
		{func(*rpc.Assemble) {}, rpc.Code_OK},
		{func(a *rpc.Assemble) { a.Parts[5].Crc++ }, rpc.Code_CORRUPT},
		{func(a *rpc.Assemble) { a.Parts[299].Crc++ }, rpc.Code_CORRUPT},
		{func(a *rpc.Assemble) { a.Parts[5].From = 1 }, rpc.Code_INVALID},
		{func(a *rpc.Assemble) { a.Parts = a.Parts[1:] }, rpc.Code_INVALID},
		{func(a *rpc.Assemble) { a.Targets = nil }, rpc.Code_INVALID},
		{func(a *rpc.Assemble) { a.Targets = append(a.Targets, nodes[2].Datanode) }, rpc.Code_IO},
	} {
		task, _ := assembleTask([]*rpc.Task{fetchTask(1, len(data), nodes[0])}, [][]byte{data}, nodes[:2]...)
		task.Block += uint64(i)
		test.spoil(task.GetAssemble())
		wantCode(t, nn.run(nodes[0], task).Error.Err(), test.want)
	}
}
