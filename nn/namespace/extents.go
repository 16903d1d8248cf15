package namespace

import (
	"iter"
	"slices"

	"dfs/rpc/crc"
)

// A file's extents form a B-tree whose root is in the inode, so most files have no
// other part. The other nodes, branches, never change: they count their references
// and are shared. Offsets within a branch are relative to its start. So a snapshot,
// a clone or a concatenation copies only a root, a truncation drops whole branches,
// and a file's checksum follows from its root.
const (
	minFanout = 8 // also the most pieces that an inode holds
	maxFanout = 2 * minFanout
)

// piece is an extent, or a branch that stands for a run of extents. It never starts or ends
// with a hole.
type piece struct {
	offset, length uint64
	id             uint64 // of the block or the branch
	blockOffset    uint64
	stored         uint64 // the length without holes
	crc            uint32 // with holes as zeros
	height         uint8  // 0 for an extent
	fresh          bool   // added by the commit that is being checked
}

func (p piece) end() uint64 { return p.offset + p.length }

// isWhole says that the piece is one extent, which covers the whole file and begins at the start of its block.
func (p piece) isWhole(size uint64) bool {
	return p.height == 0 && p.offset == 0 && p.blockOffset == 0 && p.length == size
}

func codePieces(c *codec, pieces *[]piece) {
	list(c, pieces)
	var end uint64
	for i := range *pieces {
		p := &(*pieces)[i]
		gap := p.offset - end
		number(c, &p.height)
		number(c, &gap)
		number(c, &p.length)
		c.fixed32(&p.crc)
		if c.reading {
			p.offset, p.stored = end+gap, p.length
		}
		if p.height == 0 {
			c.fixed64(&p.id)
			number(c, &p.blockOffset)
		} else {
			number(c, &p.id)
			number(c, &p.stored)
		}
		end = p.end()
	}
}

// branch is a node of a tree of extents, other than the root.
type branch struct {
	refs   uint64
	pieces []piece
}

func (b *branch) code(c *codec) {
	number(c, &b.refs)
	codePieces(c, &b.pieces)
}

// extentStore reads and changes the trees of files' extents. It owns the branches table. Each
// piece in an inode or a branch counts as one reference to the block or branch that it names.
type extentStore struct {
	*env
	jobs   *jobQueue
	blocks *blockCache
}

func (es *extentStore) branch(id uint64) *branch {
	b := &branch{}
	es.getRow(branches, idKey(id), b)
	return b
}

// shift adds to the offsets of pieces, in place. Arithmetic wraps, so by may be a negated number.
func shift(pieces []piece, by uint64) []piece {
	for i := range pieces {
		pieces[i].offset += by
	}
	return pieces
}

func storedBytes(pieces []piece) (stored uint64) {
	for _, p := range pieces {
		stored += p.stored
	}
	return stored
}

// mostExtents returns how many extents some pieces would stand for if every branch were full.
func mostExtents(pieces []piece) (most uint64) {
	for _, p := range pieces {
		extents := uint64(1)
		for range p.height {
			extents *= maxFanout
		}
		most += extents
	}
	return most
}

// checksumOf returns the CRC of pieces that lie in the first size bytes of a file.
func checksumOf(pieces []piece, size uint64) (sum uint32) {
	var end uint64
	zerosUpTo := func(offset uint64) {
		if offset > end {
			sum = crc.Join(sum, crc.Zeros(offset-end), offset-end)
		}
	}
	for _, p := range pieces {
		zerosUpTo(p.offset)
		sum, end = crc.Join(sum, p.crc, p.length), p.end()
	}
	zerosUpTo(size)
	return sum
}

// walk yields, in order, the extents under some pieces that end after the offset from. With
// each it says whether the extent is in a shared branch.
func (es *extentStore) walk(pieces []piece, from uint64) iter.Seq2[piece, bool] {
	return func(yield func(piece, bool) bool) { es.yieldFrom(pieces, from, false, yield) }
}

func (es *extentStore) yieldFrom(pieces []piece, from uint64, shared bool, yield func(piece, bool) bool) bool {
	for _, p := range pieces {
		switch {
		case p.end() <= from:
		case p.height == 0:
			if !yield(p, shared) {
				return false
			}
		default:
			b := es.branch(p.id)
			if !es.yieldFrom(shift(b.pieces, p.offset), from, shared || b.refs > 1, yield) {
				return false
			}
		}
	}
	return true
}

// after returns the first extent that ends after an offset, or a zero piece.
func (es *extentStore) after(pieces []piece, offset uint64) piece {
	for p := range es.walk(pieces, offset) {
		return p
	}
	return piece{}
}

// last returns the last extent, or a zero piece.
func (es *extentStore) last(pieces []piece) piece {
	if len(pieces) == 0 {
		return piece{}
	}
	return es.after(pieces, pieces[len(pieces)-1].end()-1)
}

// retain counts one more reference to what each piece names.
func (es *extentStore) retain(pieces []piece) {
	for _, p := range pieces {
		if p.height == 0 {
			es.blocks.retain(p.id)
			continue
		}
		b := es.branch(p.id)
		b.refs++
		es.setRow(branches, idKey(p.id), b)
	}
}

// release undoes retain.
func (es *extentStore) release(pieces []piece) {
	for _, p := range pieces {
		es.budget--
		if p.height == 0 {
			es.blocks.release(p.id)
			continue
		}
		b := es.branch(p.id)
		b.refs--
		es.setRow(branches, idKey(p.id), b)
		if b.refs == 0 {
			es.jobs.start(branchJob, p.id, 0)
		}
	}
}

// freeBranch is the job that removes a branch to which nothing refers.
func (es *extentStore) freeBranch(id uint64) (done bool) {
	b := es.branch(id)
	es.tables[branches].Delete(idKey(id))
	es.release(b.pieces)
	return true
}

// unpack returns the pieces of a branch. The caller loses its reference to the branch, and
// gets one to each piece.
func (es *extentStore) unpack(p piece) []piece {
	b := es.branch(p.id)
	b.refs--
	if b.refs == 0 {
		es.tables[branches].Delete(idKey(p.id))
	} else {
		es.setRow(branches, idKey(p.id), b)
		es.retain(b.pieces)
	}
	return shift(b.pieces, p.offset)
}

// pack makes a branch of pieces that have one height. The caller's references pass to the branch,
// and the caller gets one to the branch. The slice must not be used afterwards.
func (es *extentStore) pack(pieces []piece) piece {
	es.lastBranch++
	p := piece{id: es.lastBranch, offset: pieces[0].offset, height: pieces[0].height + 1, stored: storedBytes(pieces)}
	shift(pieces, -p.offset)
	p.length = pieces[len(pieces)-1].end()
	p.crc = checksumOf(pieces, p.length)
	es.setRow(branches, idKey(p.id), &branch{1, pieces})
	return p
}

// balance turns pieces of any heights into the root of a B-tree, from the bottom up.
func (es *extentStore) balance(pieces []piece) []piece {
	for height := uint8(0); len(pieces) > 0; height++ {
		pieces = es.lengthenRuns(pieces, height)
		if len(pieces) <= minFanout && runLength(pieces, height) == len(pieces) {
			break
		}
		pieces = es.packRuns(pieces, height)
	}
	return pieces
}

// runLength counts the leading pieces that have a height.
func runLength(pieces []piece, height uint8) (length int) {
	for length < len(pieces) && pieces[length].height == height {
		length++
	}
	return length
}

// lengthenRuns makes each run of pieces of the lowest height long enough for a branch, by
// unpacking its neighbours. A run stays short only if there are no other pieces.
func (es *extentStore) lengthenRuns(pieces []piece, height uint8) []piece {
	out := make([]piece, 0, len(pieces))
	run := 0 // how many pieces at the end of out have the height
	var add func(pieces []piece)
	add = func(pieces []piece) {
		for _, p := range pieces {
			switch {
			case p.height == height:
				out, run = append(out, p), run+1
			case run > 0 && run < minFanout:
				add(es.unpack(p))
			default:
				out, run = append(out, p), 0
			}
		}
	}
	add(pieces)
	// The last run has no piece after it, so it unpacks the piece before it.
	for run > 0 && run < minFanout && run < len(out) {
		before := len(out) - run - 1
		if out[before].height == height {
			run++
		} else {
			out = slices.Replace(out, before, before+1, es.unpack(out[before])...)
		}
	}
	return out
}

// packRuns packs each run of the lowest height into branches of even sizes.
func (es *extentStore) packRuns(pieces []piece, height uint8) (packed []piece) {
	for len(pieces) > 0 {
		length := runLength(pieces, height)
		if length == 0 {
			packed, pieces = append(packed, pieces[0]), pieces[1:]
		}
		for left := (length + maxFanout - 1) / maxFanout; left > 0; left-- {
			size := length / left
			packed = append(packed, es.pack(pieces[:size]))
			pieces, length = pieces[size:], length-size
		}
	}
	return packed
}
