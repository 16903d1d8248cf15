package compaction

import (
	"iter"
	"slices"

	"dfs/nn/namespace"
	"dfs/nn/repair"
	"dfs/rpc"
)

// These bound what a stage keeps in memory, and what the datanodes hold twice.
const (
	maxStageBytes   = 1 << 30
	maxStageExtents = 1 << 17
)

// stage is the new blocks that a run fills before it moves any extent to them.
type stage struct {
	copies  []*newBlock
	sources map[uint64]bool // the blocks that it reads
	end     uint64          // the offset in the file after its last part
}

// newBlock is a block that gets the bytes of some extents, in the order of the file.
type newBlock struct {
	id, length uint64
	parts      []namespace.Extent
}

func (b *newBlock) hasRoomFor(extent namespace.Extent, blockSize uint64) bool {
	return b.length+extent.Length <= blockSize && len(b.parts) < repair.MaxAssemblyParts
}

func (b *newBlock) add(extent namespace.Extent) {
	b.parts, b.length = append(b.parts, extent), b.length+extent.Length
}

// nextStage packs the first extents that lie in the chosen blocks. It splits none, because only a
// whole extent has a checksum. The stage is empty if there are no such extents.
func nextStage(extents iter.Seq[namespace.Extent], chosen blockSet, blockSize uint64) *stage {
	s := &stage{sources: map[uint64]bool{}}
	var bytes, count uint64
	var last *newBlock
	for extent := range extents {
		if _, ok := chosen[extent.Block]; !ok {
			continue
		}
		if bytes >= maxStageBytes || count == maxStageExtents || len(s.sources) == namespace.MaxSources && !s.sources[extent.Block] {
			break
		}
		if last == nil || !last.hasRoomFor(extent, blockSize) {
			if len(s.copies) == namespace.MaxCopies {
				break
			}
			last = new(newBlock)
			s.copies = append(s.copies, last)
		}
		last.add(extent)
		s.sources[extent.Block], s.end = true, extent.End()
		bytes, count = bytes+extent.Length, count+1
	}
	return s
}

// keepParts drops the parts whose blocks are not kept, and the new blocks that then have none.
func (s *stage) keepParts(kept func(block uint64) bool) {
	for source := range s.sources {
		s.sources[source] = kept(source)
	}
	s.copies = slices.DeleteFunc(s.copies, func(b *newBlock) bool {
		parts := b.parts
		b.parts, b.length = nil, 0
		for _, part := range parts {
			if s.sources[part.Block] {
				b.add(part)
			}
		}
		return b.length == 0
	})
}

// moves returns a move for each part. The blocks must have their ids.
func (s *stage) moves() (moves []*rpc.MoveExtents_Move) {
	for _, b := range s.copies {
		var offset uint64
		for _, part := range b.parts {
			moves = append(moves, moveOf(part, b.id, offset))
			offset += part.Length
		}
	}
	return moves
}

func moveOf(extent namespace.Extent, block, offset uint64) *rpc.MoveExtents_Move {
	return &rpc.MoveExtents_Move{
		Offset: extent.Offset, Length: extent.Length, FromBlock: extent.Block, FromOffset: extent.BlockOffset, ToBlock: block, ToOffset: offset,
	}
}

// remainingMoves returns a move for each extent that still holds copied bytes, up to a limit. A
// writer may since have split a part into thousands of extents, which one edit could not move.
func remainingMoves(extents iter.Seq[namespace.Extent], copied []*rpc.MoveExtents_Move, limit int) (moves []*rpc.MoveExtents_Move) {
	for extent := range extents {
		passed, _ := slices.BinarySearchFunc(copied, extent.Offset, func(m *rpc.MoveExtents_Move, offset uint64) int {
			if m.Offset+m.Length <= offset {
				return -1
			}
			return 1
		})
		if passed == len(copied) || len(moves) == limit {
			break
		}
		m := copied[passed]
		skipped := extent.Offset - m.Offset
		if extent.Offset >= m.Offset && extent.End() <= m.Offset+m.Length && extent.Block == m.FromBlock && extent.BlockOffset == m.FromOffset+skipped {
			moves = append(moves, moveOf(extent, m.ToBlock, m.ToOffset+skipped))
		}
	}
	return moves
}
