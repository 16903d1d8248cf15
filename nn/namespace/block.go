package namespace

import (
	"iter"
	"math"
	"slices"

	"dfs/rpc"
)

// BlockState says whether a block may still grow.
type BlockState uint8

// The states of a block.
const (
	Open   BlockState = iota // a writer may be appending
	Closed                   // whole, and may be reopened
	Sealed                   // will never grow
)

// Liveness is what the log says of a block id.
type Liveness uint8

// The fates of a block id.
const (
	Unknown Liveness = iota // no logged epoch made it: keep its replicas
	Live
	Freed // made, and no longer referred to: the proof on which replicas are deleted
)

// Block is what the log knows of a block.
type Block struct {
	ID, Length  uint64
	State       BlockState
	Replication int
	Coding      *rpc.Coding // as stored; nil for replicas
	WantCoding  *rpc.Coding
	ShardCRCs   []uint32
}

// BlockChange says that an edit made, changed or freed a block.
type BlockChange struct {
	Block   Block
	Freed   bool
	Holders []string // named by the commit, if one made the change
}

// block is the record of a Block.
type block struct {
	id, length uint64
	// refs counts the extents, in inodes and branches, and the leases that name it.
	refs        uint64
	state       BlockState
	era         uint32 // when it was made; a block of an earlier era is sealed
	replication uint32
	coding      coding
	wantCoding  coding
	shardCRCs   []uint32

	dirty, announced bool
	holders          []string
}

func (b *block) code(c *codec) {
	closed, sealed := b.state == Closed, b.state == Sealed
	counted, restored := b.refs != 1, b.era != 0
	coded := b.coding != coding{} || b.wantCoding != coding{}
	c.flags(&closed, &sealed, &counted, &restored, &coded)
	if c.reading {
		b.refs = 1
		if closed {
			b.state = Closed
		} else if sealed {
			b.state = Sealed
		}
	}
	number(c, &b.length)
	number(c, &b.replication)
	if counted {
		number(c, &b.refs)
	}
	if restored {
		number(c, &b.era)
	}
	if coded {
		b.wantCoding.code(c)
		b.coding.code(c)
		list(c, &b.shardCRCs)
		for i := range b.shardCRCs {
			c.fixed32(&b.shardCRCs[i])
		}
	}
}

func (b *block) export() Block {
	return Block{b.id, b.length, b.state, int(b.replication), b.coding.export(), b.wantCoding.export(), b.shardCRCs}
}

func (s *State) decodeBlock(id uint64, data []byte) block {
	b, c := block{id: id}, reader(data)
	if b.code(&c); b.era != s.era {
		b.state = Sealed
	}
	return b
}

func (s *State) loadBlock(id uint64) (block, bool) {
	data, ok := s.tables[blocks].Get(newKey().u64(id))
	if !ok {
		return block{}, false
	}
	return s.decodeBlock(id, data), true
}

// Block looks up a block id.
func (s *State) Block(id uint64) (Block, Liveness) {
	if b, ok := s.loadBlock(id); ok {
		return b.export(), Live
	}
	if s.hasMade(id) {
		return Block{ID: id}, Freed
	}
	return Block{ID: id}, Unknown
}

// Blocks yields the live blocks whose id is at least from, in order.
func (s *State) Blocks(from uint64) iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for k, data := range s.tables[blocks].Ascend(newKey().u64(from)) {
			id, _ := key(k).cutU64()
			if b := s.decodeBlock(id, data); !yield(b.export()) {
				return
			}
		}
	}
}

// BlockCount returns the number of live blocks.
func (s *State) BlockCount() uint64 { return uint64(s.tables[blocks].Len()) }

// TakeChanges returns what edits have done to blocks since the last call, in order.
func (s *State) TakeChanges() []BlockChange {
	changes := s.changes
	s.changes = nil
	return changes
}

// block returns the edit's copy of a block, or nil.
func (t *txn) block(id uint64) *block {
	if b, ok := t.blocks[id]; ok {
		return b
	}
	b, ok := t.loadBlock(id)
	if !ok {
		return nil
	}
	t.blocks[id] = &b
	return &b
}

func (t *txn) hasBlockIDs() bool { return t.lastBlock < math.MaxUint32 }

// newBlock makes an open block for a file, with no references.
func (t *txn) newBlock(file *inode) *block {
	t.lastBlock++
	b := &block{id: uint64(t.epoch)<<32 | uint64(t.lastBlock), era: t.era, replication: file.replication, wantCoding: file.coding}
	t.blocks[b.id] = b
	t.announce(b)
	return b
}

func (t *txn) modifyBlock(b *block) {
	if !b.dirty {
		b.dirty = true
		t.dirtyBlocks = append(t.dirtyBlocks, b)
	}
}

// announce is modifyBlock for a change that TakeChanges reports.
func (t *txn) announce(b *block) {
	t.modifyBlock(b)
	b.announced = true
}

func (t *txn) retainBlock(id uint64) {
	b := t.block(id)
	t.modifyBlock(b)
	b.refs++
}

func (t *txn) releaseBlock(id uint64) {
	b := t.block(id)
	t.modifyBlock(b)
	b.refs--
}

// flushBlocks is the one place where blocks are freed.
func (t *txn) flushBlocks() {
	for _, b := range t.dirtyBlocks {
		freed := b.refs == 0 && !t.keepBlocks
		if freed {
			t.tables[blocks].Delete(newKey().u64(b.id))
			delete(t.blocks, b.id)
		} else {
			t.set(blocks, newKey().u64(b.id), b)
		}
		if b.refs == 0 && t.keepBlocks {
			t.postpone(keptBlockJob, b.id, 0)
		}
		if freed || b.announced {
			t.changes = append(t.changes, BlockChange{b.export(), freed, b.holders})
		}
		b.dirty, b.announced, b.holders = false, false, nil
	}
	clear(t.dirtyBlocks)
	t.dirtyBlocks = t.dirtyBlocks[:0]
}

// freeKeptBlock is the job that has flushBlocks look again at a block that it kept.
func (t *txn) freeKeptBlock(id uint64) (done bool) {
	if b := t.block(id); b != nil {
		t.modifyBlock(b)
	}
	return true
}

func (t *txn) sealBlocks(ids []uint64) {
	for _, id := range ids {
		if b := t.block(id); b != nil && b.state == Closed {
			t.announce(b)
			b.state = Sealed
		}
	}
}

func (t *txn) codeBlock(edit *rpc.CodeBlock) *rpc.Error {
	b := t.block(edit.GetBlock())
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
	case t.keepBlocks:
		return rpc.Errorf(rpc.Code_BUSY, "block %x is not converted until the upgrade is finalized", b.id)
	}
	t.announce(b)
	b.coding, b.shardCRCs = stored, slices.Clone(edit.ShardCrcs)
	return nil
}
