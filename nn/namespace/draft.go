package namespace

import (
	"cmp"
	"slices"
	"sort"

	"dfs/rpc"
)

// draft is a file's contents as a commit would leave them. Making one changes nothing.
type draft struct {
	size     uint64
	pieces   []piece // of any heights
	unpacked []piece // the branches that were replaced by their pieces, outermost first
	added    []piece
	dropped  [][]piece // by each splice
}

// cut returns the index of the first piece at or past an offset, unpacking the
// branches that lie across it.
func (es *extentStore) cut(d *draft, offset uint64) (int, *rpc.Error) {
	for {
		i := sort.Search(len(d.pieces), func(i int) bool { return d.pieces[i].end() > offset })
		if i == len(d.pieces) || d.pieces[i].offset >= offset {
			return i, nil
		}
		across := d.pieces[i]
		if across.height == 0 {
			return 0, rpc.Errorf(rpc.Code_INVALID, "offset %d falls inside the extent from %d to %d", offset, across.offset, across.end())
		}
		d.unpacked = append(d.unpacked, across)
		d.pieces = slices.Replace(d.pieces, i, i+1, shift(es.branch(across.id).pieces, across.offset)...)
	}
}

// splice replaces the extents from start to end.
func (es *extentStore) splice(d *draft, start, end uint64, extents []*rpc.Extent) *rpc.Error {
	if start > end {
		return rpc.Errorf(rpc.Code_INVALID, "a splice from %d ends at %d", start, end)
	}
	from, err := es.cut(d, start)
	if err != nil {
		return err
	}
	to, err := es.cut(d, end)
	if err != nil {
		return err
	}
	before := len(d.added)
	for _, e := range extents {
		switch {
		case e.GetOffset() > rpc.MaxFileSize || e.GetLength() > rpc.MaxFileSize-e.GetOffset():
			return errFileTooLarge()
		case e.GetLength() == 0 || e.BlockOffset > maxBlockLength:
			return rpc.Errorf(rpc.Code_INVALID, "the extent at %d is empty or lies outside its block", e.GetOffset())
		case e.Offset < start || to < len(d.pieces) && e.End() > d.pieces[to].offset:
			return rpc.Errorf(rpc.Code_INVALID, "the extent at %d is out of order or outside its splice", e.Offset)
		}
		d.added = append(d.added, piece{offset: e.Offset, length: e.Length, stored: e.Length, id: e.Block, blockOffset: e.BlockOffset, crc: e.Crc, fresh: true})
		start, d.size = e.End(), max(d.size, e.End())
	}
	if from < to {
		d.dropped = append(d.dropped, slices.Clone(d.pieces[from:to]))
	}
	d.pieces = slices.Replace(d.pieces, from, to, d.added[before:]...)
	return nil
}

func errFileTooLarge() *rpc.Error {
	return rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "a file holds 1 PiB at most")
}

// span is some bytes of a block.
type span struct{ block, start, end uint64 }

// checkProvenance checks the bytes that a draft's new extents name. Each must have been written
// under the lease, or be in an extent that the draft replaces.
func (es *extentStore) checkProvenance(file *inode, d *draft, written []span) *rpc.Error {
	uncovered := uncoveredExtent(d.added, written)
	if uncovered != nil {
		uncovered = uncoveredExtent(d.added, append(written, es.replacedBytes(file, d)...))
	}
	if uncovered != nil {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "the extent at %d names bytes of block %x that were neither there nor written under this lease", uncovered.offset, uncovered.id)
	}
	return nil
}

// replacedBytes returns the bytes of the extents that a draft drops. If those extents are very
// many, it adds only the ones at the two ends of each new extent. That is enough, because a
// writer never moves old bytes to another offset.
func (es *extentStore) replacedBytes(file *inode, d *draft) (spans []span) {
	add := func(old piece) {
		if !old.fresh {
			spans = append(spans, span{old.id, old.blockOffset, old.blockOffset + old.length})
		}
	}
	for old := range es.walk(slices.Concat(d.dropped...), 0) {
		add(old)
		if len(spans) > rpc.MaxExtents {
			for _, p := range d.added {
				add(es.after(file.pieces, p.offset))
				add(es.after(file.pieces, p.end()-1))
			}
			break
		}
	}
	return spans
}

// uncoveredExtent returns an extent that the spans do not cover, or nil. It sorts the spans.
func uncoveredExtent(extents []piece, spans []span) *piece {
	order := func(a, b span) int { return cmp.Or(cmp.Compare(a.block, b.block), cmp.Compare(a.start, b.start)) }
	slices.SortFunc(spans, order)
	var joined []span
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && joined[last].block == s.block && s.start <= joined[last].end {
			joined[last].end = max(joined[last].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	for i, e := range extents {
		at, exact := slices.BinarySearchFunc(joined, span{block: e.id, start: e.blockOffset}, order)
		if !exact {
			at--
		}
		if at < 0 || joined[at].block != e.id || joined[at].end < e.blockOffset+e.length {
			return &extents[i]
		}
	}
	return nil
}
