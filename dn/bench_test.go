package dn

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"dfs/dn/buffer"
	"dfs/rpc"
)

const benchBlock = 128 << 20

func BenchmarkLargeWriteOnThreeNodes(b *testing.B) {
	nodes := newNamenode(b).datanodes(3)
	data := must(buffer.NewPool(1).Get(b.Context()))[:rpc.MaxPacket]
	copy(data, randomBytes(1, len(data)))
	b.SetBytes(benchBlock)
	for block := uint64(1); b.Loop(); block++ {
		w := nodes[0].begin(writeRequest(block, 0, nodes[1:]...))
		for i := 1; i <= benchBlock/len(data); i++ {
			w.send(data, rpc.Packet{Sync: i%16 == 0})
		}
		for range benchBlock / len(data) / 16 {
			w.ack()
		}
		wantSynced(b, w.finish(nil), 3, benchBlock)
	}
}

func BenchmarkFirstRead(b *testing.B) {
	d := newNamenode(b).datanode()
	put(1, 0, randomBytes(1, benchBlock), d)
	b.SetBytes(benchBlock)
	const readers = 4
	buffers := buffer.NewPool(readers)
	for b.Loop() {
		var reading sync.WaitGroup
		for first := range readers {
			reading.Go(func() {
				data := must(buffers.Get(context.Background()))
				defer buffers.Put(data)
				for offset := first * rpc.MaxPacket; offset < benchBlock; offset += readers * rpc.MaxPacket {
					request := &rpc.BlockRequest{Block: 1, Offset: uint64(offset), Token: token(1, false)}
					must(d.nn.pool.Read(b.Context(), d.Datanode, request, data[:rpc.MaxPacket], testTimeout))
				}
			})
		}
		reading.Wait()
	}
}

func BenchmarkSmallWriteOnThreeNodes(b *testing.B) {
	nodes := newNamenode(b).datanodes(3)
	data := randomBytes(1, 8<<10)
	var blocks atomic.Uint64
	b.Run("file", func(b *testing.B) {
		for b.Loop() {
			put(blocks.Add(1), 0, data, nodes...)
		}
	})
	b.Run("files at once", func(b *testing.B) {
		b.SetParallelism(8)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				put(blocks.Add(1), 0, data, nodes...)
			}
		})
	})
	b.Run("append", func(b *testing.B) {
		block := blocks.Add(1)
		for offset := 0; b.Loop(); offset += 200 {
			put(block, offset, data[:200], nodes...)
		}
	})
}

func BenchmarkFetch(b *testing.B) {
	nn := newNamenode(b)
	from, to := nn.datanode(), nn.datanode()
	put(1, 0, randomBytes(1, benchBlock), from)
	b.SetBytes(benchBlock)
	for b.Loop() {
		nn.order(to, &rpc.Orders{Delete: []*rpc.Replica{{Block: 1}}})
		check(b, nn.run(to, fetchTask(1, benchBlock, from)).Error.Err())
	}
}

func BenchmarkEncode(b *testing.B) {
	nn := newNamenode(b)
	nodes := nn.datanodes(9)
	put(1, 0, randomBytes(1, benchBlock), nodes[0])
	b.SetBytes(benchBlock)
	for b.Loop() {
		check(b, nn.run(nodes[0], encodeTask(1, benchBlock, &rpc.Coding{Data: 6, Parity: 3}, nodes)).Error.Err())
	}
}
