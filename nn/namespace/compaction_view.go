package namespace

import (
	"iter"
)

// Candidate is what compaction needs to know of a file, apart from its extents.
type Candidate struct {
	Inode, Version, Moves uint64
	Ctime                 int64
	BlockSize             uint64
	// Movable says that it has no lease, or one under which its bytes may be moved.
	Movable bool
}

// Candidate describes a regular file in constant time. It returns false if there is none.
func (s *State) Candidate(id uint64) (Candidate, bool) {
	t := s.beginQuery()
	defer s.readers.Put(t)
	file := t.inodes.get(id)
	if file == nil || !file.isRegular() {
		return Candidate{}, false
	}
	return Candidate{id, file.version, file.moves, file.ctime, file.blockSize, t.leases.allowsMoves(id)}, true
}

// Extent is some bytes of a file that lie together in a block.
type Extent struct {
	Offset, Length     uint64
	Block, BlockOffset uint64
	CRC                uint32
}

// End returns the offset in the file after the extent.
func (e Extent) End() uint64 { return e.Offset + e.Length }

// ExtentsOf yields a file's extents that end after an offset. A file can have any number, so call it on a Clone.
func (s *State) ExtentsOf(id, from uint64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		t := s.beginQuery()
		defer s.readers.Put(t)
		file := t.inodes.get(id)
		if file == nil {
			return
		}
		for p := range t.extents.walk(file.pieces, from) {
			if !yield(Extent{p.offset, p.length, p.id, p.blockOffset, p.crc}) {
				return
			}
		}
	}
}

// BlockUse is how a file uses one block.
type BlockUse struct {
	Length  uint64 // of the block
	Live    uint64 // the bytes of the file's extents in it
	Extents uint64
	State   BlockState
	// Private says that nothing but those extents refers to the block, so that moving them frees it.
	Private bool
}

// BlocksOf says how a file uses each of its blocks. It reads every extent, so call it on a Clone.
func (s *State) BlocksOf(id uint64) map[uint64]BlockUse {
	t := s.beginQuery()
	defer s.readers.Put(t)
	file := t.inodes.get(id)
	if file == nil {
		return nil
	}
	uses := map[uint64]BlockUse{}
	for p, shared := range t.extents.walk(file.pieces, 0) {
		use, seen := uses[p.id]
		uses[p.id] = BlockUse{Live: use.Live + p.length, Extents: use.Extents + 1, Private: !shared && (use.Private || !seen)}
	}
	// A snapshot's references are counted only once the file has changed after it.
	inSnapshot := t.history.isInSnapshotAfter(id, file.stamp)
	for block, use := range uses {
		b, _ := s.loadBlock(block)
		use.Length, use.State, use.Private = b.length, b.state, use.Private && !inSnapshot && b.refs == use.Extents
		uses[block] = use
	}
	return uses
}
