package extents

import (
	"cmp"
	"slices"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// Committed is a file as of its last commit.
type Committed struct {
	Size uint64
	// At returns the whole extent, or a hole, that holds an offset below Size.
	At func(offset uint64) (Extent, error)
	// Guess sets the CRCs of parts of extents, cheaply. Any of them may be wrong.
	Guess func(parts []*Extent)
	// Sum reads a range, and returns its CRC.
	Sum func(start, end uint64) (uint32, error)
}

// Splices returns what a commit must say for the file to take the writes, in
// order, and then the size. Each write has Data, or is a hole. Extents that the writes cut
// are split, and those that they continue are joined.
func (file Committed) Splices(writes []Extent, size uint64) ([]*rpc.Splice, error) {
	var changes Map
	for _, write := range writes {
		changes.replace(write.Offset, write.End(), write)
	}
	changes.replace(size, rpc.MaxFileSize)
	if size < file.Size {
		changes.known = append(changes.known, Hole(size, file.Size))
	}
	touched, err := file.touchedBy(changes.known)
	if err != nil {
		return nil, err
	}
	kept, err := file.remains(touched, &changes)
	if err != nil {
		return nil, err
	}
	all := append(kept, changes.known...)
	slices.SortFunc(all, func(a, b Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	return group(all), nil
}

// touchedBy returns, in order, the extents that a change cuts or continues.
// Those that the changes cover whole need not be known.
func (file Committed) touchedBy(changes []Extent) ([]Extent, error) {
	var touched []Extent
	consider := func(offset uint64, matters func(Extent) bool) error {
		if offset >= file.Size || (len(touched) > 0 && offset < touched[len(touched)-1].End()) {
			return nil
		}
		old, err := file.At(offset)
		if err == nil && !old.IsHole() && matters(old) {
			touched = append(touched, old)
		}
		return err
	}
	for i, change := range changes {
		if change.Offset > 0 && (i == 0 || changes[i-1].End() < change.Offset) {
			err := consider(change.Offset-1, func(old Extent) bool { return old.End() > change.Offset || old.precedes(change) })
			if err != nil {
				return nil, err
			}
		}
		if i == len(changes)-1 || change.End() < changes[i+1].Offset {
			if err := consider(change.End(), func(old Extent) bool { return old.Offset < change.End() }); err != nil {
				return nil, err
			}
		}
	}
	return touched, nil
}

// remains returns the parts of some extents that the changes leave, with their CRCs.
func (file Committed) remains(touched []Extent, changes *Map) (kept []Extent, err error) {
	divided := make([][]Extent, len(touched))
	var unknown []*Extent
	for i, old := range touched {
		divided[i] = divide(old, changes)
		for j := 0; j < len(divided[i]) && len(divided[i]) > 1; j++ {
			unknown = append(unknown, &divided[i][j])
		}
	}
	if len(unknown) > 0 {
		file.Guess(unknown)
	}
	replaced := func(part Extent) bool {
		_, ok := changes.At(part.Offset)
		return ok
	}
	for i, parts := range divided {
		if !isConfirmed(touched[i], parts) {
			if err := file.sumParts(touched[i], parts, replaced); err != nil {
				return nil, err
			}
		}
		kept = append(kept, slices.DeleteFunc(parts, replaced)...)
	}
	return kept, nil
}

// isConfirmed says whether the CRCs of an extent's parts make up its own. A CRC of 0 may be one that was not set.
func isConfirmed(whole Extent, parts []Extent) bool {
	var sum uint32
	for _, part := range parts {
		if part.CRC == 0 {
			return false
		}
		sum = crc.Join(sum, part.CRC, part.Length)
	}
	return sum == whole.CRC
}

// divide cuts an extent wherever a change begins or ends.
func divide(old Extent, changes *Map) []Extent {
	var parts []Extent
	next := old.Offset
	cut := func(at uint64) {
		at = min(at, old.End())
		if at > next {
			parts, next = append(parts, old.Slice(next, at)), at
		}
	}
	for _, change := range changes.known[changes.search(old.Offset):] {
		if change.Offset >= old.End() {
			break
		}
		cut(change.Offset)
		cut(change.End())
	}
	cut(old.End())
	return parts
}

// sumParts gives a CRC to each part of an extent that is not replaced. It never
// reads the longest part, whose CRC follows from the others' and the whole's.
func (file Committed) sumParts(whole Extent, parts []Extent, replaced func(Extent) bool) (err error) {
	longest := slices.MaxFunc(parts, func(a, b Extent) int { return cmp.Compare(a.Length, b.Length) })
	derive := !replaced(longest)
	var before, after uint32
	var derived *Extent
	for i := range parts {
		part := &parts[i]
		if part.Offset == longest.Offset {
			derived = part
			continue
		}
		if derive || !replaced(*part) {
			if part.CRC, err = file.Sum(part.Offset, part.End()); err != nil {
				return err
			}
		}
		if derived == nil {
			before = crc.Join(before, part.CRC, part.Length)
		} else {
			after = crc.Join(after, part.CRC, part.Length)
		}
	}
	if derive {
		// Join is its own inverse in the second operand.
		derived.CRC = crc.Join(before, withoutSuffix(whole.CRC, after, whole.End()-longest.End()), longest.Length)
	}
	return nil
}

// withoutSuffix returns the CRC of some bytes, given that of them and a suffix.
// Join multiplies by a power of x, whose order under CRC32C's polynomial is
// 2^31-1, so going the rest of the way round undoes it.
func withoutSuffix(whole, suffix uint32, suffixLength uint64) uint32 {
	const order = 1<<31 - 1
	return crc.Join(whole^suffix, 0, order-suffixLength%order)
}

// group makes one splice of each run of extents and holes that touch.
func group(all []Extent) []*rpc.Splice {
	var splices []*rpc.Splice
	var splice *rpc.Splice
	for i, e := range all {
		if splice == nil || splice.End != e.Offset {
			splice = &rpc.Splice{Start: e.Offset}
			splices = append(splices, splice)
		}
		splice.End = e.End()
		switch {
		case e.IsHole():
		case i > 0 && all[i-1].precedes(e):
			last := splice.Extents[len(splice.Extents)-1]
			last.Length, last.Crc = last.Length+e.Length, crc.Join(last.Crc, e.CRC, e.Length)
		default:
			splice.Extents = append(splice.Extents, &rpc.Extent{Offset: e.Offset, Length: e.Length, Block: e.Block, BlockOffset: e.BlockOffset, Crc: e.CRC})
		}
	}
	return splices
}
