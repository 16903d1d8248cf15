package dircache

import (
	"container/list"
	"slices"
	"sort"
	"strings"

	"dfs/internal/access"
)

// directory is a delegated directory. Of a large one, only some ranges of names are known.
type directory struct {
	id      uint64
	attr    []byte  // encoded
	entries []entry // in name order: every entry in the known ranges, and no other
	known   nameRanges
	viewers []access.User
	lastUse *list.Element
}

type entry struct {
	name string
	file *file
}

// position returns where a name is among the entries, or would be.
func (d *directory) position(name string) (index int, found bool) {
	return slices.BinarySearchFunc(d.entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
}

// in returns where the entries of a range begin and end.
func (d *directory) in(names nameRange) (first, end int) {
	first, _ = d.position(names.from)
	if names.to == "" {
		return first, len(d.entries)
	}
	end, _ = d.position(names.to)
	return first, end
}

// find returns the file that has a name, or nil. It says whether that is known.
func (d *directory) find(name string) (f *file, known bool) {
	if i, found := d.position(name); found {
		return d.entries[i].file, true
	}
	_, known = d.known.around(name)
	return nil, known
}

// replace sets the entries of a range, and returns those that it had.
func (d *directory) replace(names nameRange, entries []entry) (replaced []entry) {
	first, end := d.in(names)
	replaced = slices.Clone(d.entries[first:end])
	d.entries = slices.Replace(d.entries, first, end, entries...)
	d.known.add(names)
	return replaced
}

// nameRange has the names that are at least from and less than to. An empty to means no limit.
type nameRange struct{ from, to string }

// nameRanges are in order, with a gap between any two.
type nameRanges struct {
	list      []nameRange
	nameBytes int64
}

func (r *nameRanges) size() int64 { return r.nameBytes + rangeBytes*int64(len(r.list)) }

// around returns the range that has a name.
func (r *nameRanges) around(name string) (nameRange, bool) {
	i := sort.Search(len(r.list), func(i int) bool { return r.list[i].to == "" || r.list[i].to > name })
	if i == len(r.list) || r.list[i].from > name {
		return nameRange{}, false
	}
	return r.list[i], true
}

func (r *nameRanges) add(names nameRange) {
	first := sort.Search(len(r.list), func(i int) bool { return r.list[i].to == "" || r.list[i].to >= names.from })
	end := sort.Search(len(r.list), func(i int) bool { return names.to != "" && r.list[i].from > names.to })
	for _, joined := range r.list[first:end] {
		r.nameBytes -= int64(len(joined.from) + len(joined.to))
		names.from = min(names.from, joined.from)
		if joined.to == "" || names.to != "" && joined.to > names.to {
			names.to = joined.to
		}
	}
	r.nameBytes += int64(len(names.from) + len(names.to))
	r.list = slices.Replace(r.list, first, end, names)
}
