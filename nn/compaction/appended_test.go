package compaction

import (
	"slices"
	"testing"
	"time"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// A backup of the namespace names a log's blocks, so they must stay.
func TestALogInManyShortBlocksIsLeftAlone(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, w *world) {
		var size uint64
		for piece := range slices.Chunk(w.want, 32<<10) {
			leased := w.do(&rpc.Request{Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: w.file, Block: rpc.Lease_FRESH}}})
			block, length := leased.Grant.Block, uint64(len(piece))
			w.blocks[block] = slices.Clone(piece)
			added := &rpc.Extent{Offset: size, Length: length, Block: block, Crc: crc.Sum(piece)}
			size += length
			w.do(&rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{
				Inode: w.file, Version: &leased.Attr.Version, Size: new(size),
				Splices: []*rpc.Splice{{Start: added.Offset, End: size, Extents: []*rpc.Extent{added}}},
				Blocks:  []*rpc.BlockUpdate{{Block: block, Length: length, Next: rpc.BlockUpdate_SEAL}},
			}}})
		}
		time.Sleep(time.Minute)
		w.sweep()
		if w.copied != 0 {
			t.Fatalf("%d bytes were copied", w.copied)
		}

		w.write(10)
		time.Sleep(time.Minute)
		w.sweep()
		if breaks := w.check("/f", w.want); breaks > tolerableBreaks {
			t.Errorf("once overwritten, the file stays with %d breaks", breaks)
		}
	})
}
