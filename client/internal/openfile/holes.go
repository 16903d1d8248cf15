package openfile

import (
	"context"
	"maps"
	"slices"
	"sort"
)

// byteRange excludes its end.
type byteRange struct{ start, end uint64 }

// heldParts returns the parts of a range that hold bytes, other than the holes that the descriptor has filled.
func (d *Descriptor) heldParts(ctx context.Context, start, end uint64) (parts []byteRange, err error) {
	n := d.inode
	for start < end {
		extent, err := n.extentAt(ctx, start, n.currentAt)
		if err != nil || extent.Length == 0 {
			return parts, err
		}
		part := byteRange{start, min(extent.End(), end)}
		n.mu.Lock()
		own := d.filled.covers(part)
		n.mu.Unlock()
		if !extent.IsHole() && !own {
			parts = append(parts, part)
		}
		start = part.end
	}
	return parts, nil
}

// zoneSize divides a rangeSet, so that adding to it never moves many ranges.
const zoneSize = 16 << 20

// rangeSet is a set of bytes of a file. For each zone, it has ranges that are in order and do not touch.
type rangeSet map[uint64][]byteRange

// zones yields the part of a range that lies in each zone.
func (r byteRange) zones(yield func(zone uint64, part byteRange) bool) {
	for r.start < r.end {
		zone := r.start / zoneSize
		part := byteRange{r.start, min(r.end, (zone+1)*zoneSize)}
		if !yield(zone, part) {
			return
		}
		r.start = part.end
	}
}

// firstReaching returns the index of the first range that ends at or after an offset.
func firstReaching(ranges []byteRange, offset uint64) int {
	return sort.Search(len(ranges), func(i int) bool { return ranges[i].end >= offset })
}

func (s *rangeSet) add(added byteRange) {
	for zone, part := range added.zones {
		if *s == nil {
			*s = rangeSet{}
		}
		ranges := (*s)[zone]
		first := firstReaching(ranges, part.start)
		last := first
		for ; last < len(ranges) && ranges[last].start <= part.end; last++ {
			part = byteRange{min(part.start, ranges[last].start), max(part.end, ranges[last].end)}
		}
		(*s)[zone] = slices.Replace(ranges, first, last, part)
	}
}

func (s rangeSet) covers(r byteRange) bool {
	for zone, part := range r.zones {
		ranges := s[zone]
		if i := firstReaching(ranges, part.end); i == len(ranges) || ranges[i].start > part.start {
			return false
		}
	}
	return true
}

// cut drops the bytes from an offset on.
func (s rangeSet) cut(offset uint64) {
	last := offset / zoneSize
	maps.DeleteFunc(s, func(zone uint64, _ []byteRange) bool { return zone > last })
	ranges := slices.DeleteFunc(s[last], func(r byteRange) bool { return r.start >= offset })
	if len(ranges) == 0 {
		delete(s, last)
		return
	}
	ranges[len(ranges)-1].end = min(ranges[len(ranges)-1].end, offset)
	s[last] = ranges
}
