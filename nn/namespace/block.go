package namespace

import (
	"iter"

	"dfs/rpc"
)

// BlockState says whether a block may still grow.
type BlockState uint8

// The states of a block.
const (
	Open   BlockState = iota // a writer may be appending
	Closed                   // all that was sent is committed, and it may be reopened
	Sealed                   // will never grow
)

// Liveness says whether a block id is in use, according to the log.
type Liveness uint8

// The values of Liveness.
const (
	Unknown Liveness = iota // no logged epoch made it: keep its replicas
	Live
	Freed // the log made it and no longer refers to it: its replicas may be deleted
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

// block is a row of the blocks table. Block is its exported form.
type block struct {
	id, length uint64
	// refs counts the extents, in inodes and branches, and the leases that name it.
	refs        uint64
	state       BlockState
	restores    uint32 // header.restores when it was made; if that has changed, the block is sealed
	replication uint32
	coding      coding
	wantCoding  coding
	shardCRCs   []uint32

	dirty, reported bool
	holders         []string
	lengthBefore    uint64 // when the edit at hand decoded it
}

func (b *block) code(c *codec) {
	closed, sealed := b.state == Closed, b.state == Sealed
	counted, restored := b.refs != 1, b.restores != 0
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
		number(c, &b.restores)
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
	b.code(&c)
	if b.restores != s.restores {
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
