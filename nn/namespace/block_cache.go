package namespace

import (
	"math"
	"slices"

	"dfs/rpc"
)

// blockCache has the blocks that the edit at hand has decoded, and counts their references.
// Each block is decoded once, so all code sees the same copy. Queries use State.loadBlock instead.
type blockCache struct {
	*env
	jobs *jobQueue

	decoded map[uint64]*block // nil in a query
	dirty   []*block
}

// get returns the edit's copy of a block, or nil.
func (bc *blockCache) get(id uint64) *block {
	if b, ok := bc.decoded[id]; ok {
		return b
	}
	b, ok := bc.loadBlock(id)
	if !ok {
		return nil
	}
	b.lengthBefore = b.length
	bc.decoded[id] = &b
	return &b
}

func (bc *blockCache) hasIDsLeft() bool { return bc.lastBlock < math.MaxUint32 }

// create makes an open block for a file, with no references.
func (bc *blockCache) create(file *inode) *block {
	bc.lastBlock++
	b := &block{id: uint64(bc.epoch)<<32 | uint64(bc.lastBlock), restores: bc.restores, replication: file.replication, wantCoding: file.coding}
	bc.decoded[b.id] = b
	bc.modifyAndReport(b)
	return b
}

// modify marks a block to be written by flush.
func (bc *blockCache) modify(b *block) {
	if !b.dirty {
		b.dirty = true
		bc.dirty = append(bc.dirty, b)
	}
}

// modifyAndReport is modify for a change that TakeChanges must report.
func (bc *blockCache) modifyAndReport(b *block) {
	bc.modify(b)
	b.reported = true
}

func (bc *blockCache) retain(id uint64) {
	b := bc.get(id)
	bc.modify(b)
	b.refs++
}

func (bc *blockCache) release(id uint64) {
	b := bc.get(id)
	bc.modify(b)
	b.refs--
}

// growth returns how many bytes the edit has added to blocks.
func (bc *blockCache) growth() (bytes uint64) {
	for _, b := range bc.dirty {
		bytes += b.length - b.lengthBefore
	}
	return bytes
}

// flush writes the changed blocks. It frees those without references, and nothing else frees blocks.
func (bc *blockCache) flush() {
	for _, b := range bc.dirty {
		freed := b.refs == 0 && !bc.keepBlocks
		if freed {
			bc.tables[blocks].Delete(newKey().u64(b.id))
			delete(bc.decoded, b.id)
		} else {
			bc.setRow(blocks, newKey().u64(b.id), b)
		}
		if b.refs == 0 && bc.keepBlocks {
			bc.jobs.postpone(keptBlockJob, b.id, 0)
		}
		if freed || b.reported {
			bc.changes = append(bc.changes, BlockChange{b.export(), freed, b.holders})
		}
		b.dirty, b.reported, b.holders = false, false, nil
	}
	clear(bc.dirty)
	bc.dirty = bc.dirty[:0]
}

// freeKept is the job that makes flush look again at an unreferenced block which KeepBlocks had saved.
func (bc *blockCache) freeKept(id uint64) (done bool) {
	if b := bc.get(id); b != nil {
		bc.modify(b)
	}
	return true
}

func (bc *blockCache) seal(ids []uint64) {
	for _, id := range ids {
		if b := bc.get(id); b != nil && b.state == Closed {
			bc.modifyAndReport(b)
			b.state = Sealed
		}
	}
}

func (bc *blockCache) setCoding(edit *rpc.CodeBlock) *rpc.Error {
	b := bc.get(edit.GetBlock())
	stored, err := parseCoding(edit.GetCoding().Name())
	switch {
	case err != nil:
		return err
	case b == nil:
		return rpc.Errorf(rpc.Code_NOT_FOUND, "block %x is not in use", edit.GetBlock())
	case b.state != Sealed:
		return rpc.Errorf(rpc.Code_INVALID, "block %x is not sealed", b.id)
	case len(edit.ShardCrcs) != stored.export().Shards():
		return rpc.Errorf(rpc.Code_INVALID, "block %x: %d checksums do not suit %s", b.id, len(edit.ShardCrcs), edit.Coding.Name())
	case bc.keepBlocks:
		return rpc.Errorf(rpc.Code_BUSY, "block %x is not converted until the upgrade is finalized", b.id)
	}
	bc.modifyAndReport(b)
	b.coding, b.shardCRCs = stored, slices.Clone(edit.ShardCrcs)
	return nil
}

// setTarget sets the replication and the coding that repair is to give a block.
func (bc *blockCache) setTarget(b *block, p policy) {
	if b.replication != p.replication || b.wantCoding != p.coding {
		bc.modifyAndReport(b)
		b.replication, b.wantCoding = p.replication, p.coding
	}
}

// raiseTarget is setTarget, but leaves out any change that would make the block easier to lose.
func (bc *blockCache) raiseTarget(b *block, p policy) {
	old := policy{replication: b.replication, coding: b.wantCoding}
	p.replication = max(p.replication, old.replication)
	if p.tolerance() < old.tolerance() {
		p.coding = old.coding
	}
	bc.setTarget(b, p)
}

// reset forgets the blocks of the last edit.
func (bc *blockCache) reset() {
	if bc.decoded == nil || len(bc.decoded) > 8 {
		bc.decoded = map[uint64]*block{} // clearing a map takes time in proportion to its greatest size
	}
	clear(bc.decoded)
}
