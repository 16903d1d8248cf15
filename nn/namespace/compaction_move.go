package namespace

import (
	"slices"

	"dfs/rpc"
	"dfs/rpc/crc"
)

const (
	// MaxMoves bounds the moves of one MoveExtents edit.
	MaxMoves = 256
	// maxMoveVisits bounds the extents that the edit looks at. There are more extents than moves
	// only if a writer has split some since the leader looked.
	maxMoveVisits = 4 * MaxMoves
)

func (t *txn) moveExtents(edit *rpc.MoveExtents) *rpc.Error {
	file, c, err := t.compactable(edit.GetInode())
	if err != nil {
		return err
	}
	if !t.leases.allowsMoves(file.id) {
		return errBusy(file)
	}
	if err := t.checkMoves(file, c, edit.Moves); err != nil {
		return err
	}
	moved := t.extents.afterMoves(file.pieces, edit.Moves)
	if len(moved) == 0 {
		return nil
	}
	d := &draft{size: file.size, pieces: slices.Clone(file.pieces)}
	for _, extent := range moved {
		if err := t.extents.splice(d, extent.Offset, extent.End(), []*rpc.Extent{extent}); err != nil {
			return err
		}
	}
	t.contents.applyDraft(file, d)
	file.moves++
	return nil
}

// allowsMoves says that a file has no writer, or one that notices if its bytes are moved.
func (ls *leaseStore) allowsMoves(file uint64) bool {
	l := ls.of(file)
	return l == nil || l.movable
}

func (t *txn) checkMoves(file *inode, c *compaction, moves []*rpc.MoveExtents_Move) *rpc.Error {
	if len(moves) > MaxMoves {
		return rpc.Errorf(rpc.Code_TOO_BIG, "an edit takes %d moves at most", MaxMoves)
	}
	var end uint64
	for _, m := range moves {
		if m.GetOffset() < end || m.GetOffset() > rpc.MaxFileSize || !slices.Contains(c.blocks, m.GetToBlock()) {
			return rpc.Errorf(rpc.Code_INVALID, "the move at %d is out of order, or not to a copy of inode %d", m.GetOffset(), file.id)
		}
		b := t.blocks.get(m.ToBlock)
		if m.Length == 0 || m.ToOffset > b.length || m.Length > b.length-m.ToOffset {
			return rpc.Errorf(rpc.Code_INVALID, "the move at %d is empty or lies outside block %x", m.Offset, b.id)
		}
		if b.replication != file.replication || b.wantCoding != file.coding {
			return rpc.Errorf(rpc.Code_CONFLICT, "inode %d has got another replication or coding", file.id)
		}
		end = m.Offset + m.Length
	}
	return nil
}

// afterMoves returns the extents that take the place of those to which some moves apply.
func (es *extentStore) afterMoves(pieces []piece, moves []*rpc.MoveExtents_Move) (moved []*rpc.Extent) {
	visits := 0
	for _, m := range moves {
		for p, shared := range es.walk(pieces, m.Offset) {
			if p.end() > m.Offset+m.Length || visits == maxMoveVisits {
				break
			}
			visits++
			if !shared && p.offset >= m.Offset && p.id == m.FromBlock && p.blockOffset == m.FromOffset+p.offset-m.Offset {
				p.id, p.blockOffset = m.ToBlock, m.ToOffset+p.offset-m.Offset
				moved = appendJoined(moved, p.export())
			}
			if p.end() == m.Offset+m.Length {
				break
			}
		}
	}
	// The first may continue an extent that an earlier edit has moved.
	if len(moved) > 0 && moved[0].Offset > 0 {
		before := es.after(pieces, moved[0].Offset-1).export()
		if joined := appendJoined([]*rpc.Extent{before}, moved[0]); len(joined) == 1 {
			moved[0] = joined[0]
		}
	}
	return moved
}

// appendJoined adds an extent to a list, or to the list's last extent if it continues that one.
func appendJoined(extents []*rpc.Extent, next *rpc.Extent) []*rpc.Extent {
	if len(extents) > 0 {
		last := extents[len(extents)-1]
		if last.End() == next.Offset && last.Block == next.Block && last.BlockOffset+last.Length == next.BlockOffset {
			last.Crc = crc.Join(last.Crc, next.Crc, next.Length)
			last.Length += next.Length
			return extents
		}
	}
	return append(extents, next)
}

func (p piece) export() *rpc.Extent {
	return &rpc.Extent{Offset: p.offset, Length: p.length, Block: p.id, BlockOffset: p.blockOffset, Crc: p.crc}
}
