package blockmap

import (
	"iter"
	"slices"
)

const (
	segmentBits = 16
	// A page is split above pageRows, and neighbours are joined at mergeRows.
	pageRows  = 128
	mergeRows = pageRows * 3 / 4
)

// segment holds, in order, the rows of the ids that share a prefix.
//
// Page i has the ids from starts[i] up to starts[i+1], and starts[0] is 0. A
// block's rows are never divided between pages. No page has much spare capacity,
// and only a segment's sole page is ever empty.
type segment struct {
	starts []uint16
	pages  [][]row
}

// span is where a block's rows are, or would go.
type span struct{ page, start, end int }

func newSegment() segment {
	return segment{starts: []uint16{0}, pages: [][]row{nil}}
}

func (s *segment) empty() bool { return len(s.pages) == 1 && len(s.pages[0]) == 0 }

func (s *segment) rows(at span) []row { return s.pages[at.page][at.start:at.end] }

// pageOf returns the page for an id. Ids are spread evenly, so it guesses the page and
// walks from there, as find does within a page. That misses the processor's cache once,
// where a binary search would miss it five times.
func (s *segment) pageOf(low uint16) int {
	last := len(s.starts) - 1
	if low >= s.starts[last] {
		return last
	}
	page := last * int(low) / int(s.starts[last])
	for s.starts[page] > low {
		page--
	}
	for s.starts[page+1] <= low {
		page++
	}
	return page
}

// guess returns about where in its page an id is.
func (s *segment) guess(page int, low uint16) int {
	rows := len(s.pages[page])
	if page+1 == len(s.starts) {
		return rows
	}
	return rows * int(low-s.starts[page]) / int(s.starts[page+1]-s.starts[page])
}

func (s *segment) find(low uint16) span {
	page := s.pageOf(low)
	rows, start := s.pages[page], s.guess(page, low)
	for start > 0 && rows[start-1].low >= low {
		start--
	}
	for start < len(rows) && rows[start].low < low {
		start++
	}
	return span{page, start, skip(rows, start, low)}
}

// skip returns the index that follows a block's rows.
func skip(rows []row, index int, low uint16) int {
	for index < len(rows) && rows[index].low == low {
		index++
	}
	return index
}

// blocks yields each block's rows, beginning with the span's.
func (s *segment) blocks(from span) iter.Seq[[]row] {
	return func(yield func([]row) bool) {
		start := from.start
		for _, rows := range s.pages[from.page:] {
			for start < len(rows) {
				end := skip(rows, start, rows[start].low)
				if !yield(rows[start:end]) {
					return
				}
				start = end
			}
			start = 0
		}
	}
}

func (s *segment) replace(at span, with []row) {
	rows := s.pages[at.page]
	growth := len(with) - (at.end - at.start)
	if len(rows)+growth > cap(rows) {
		rows = resized(rows, len(rows)+growth)
	}
	rows = slices.Replace(rows, at.start, at.end, with...)
	s.pages[at.page] = rows
	switch {
	case growth > 0 && len(rows) > pageRows:
		s.split(at.page)
	case growth < 0:
		s.pages[at.page] = trimmed(rows)
		if !s.merge(at.page) {
			s.merge(at.page - 1)
		}
	}
}

func (s *segment) split(page int) {
	rows := s.pages[page]
	middle := len(rows) / 2
	cut := skip(rows, middle, rows[middle].low)
	if cut == len(rows) {
		cut = slices.IndexFunc(rows, func(r row) bool { return r.low == rows[middle].low })
	}
	if cut == 0 {
		return // one block with very many replicas
	}
	s.pages[page] = slices.Clone(rows[:cut])
	s.pages = slices.Insert(s.pages, page+1, slices.Clone(rows[cut:]))
	s.starts = slices.Insert(s.starts, page+1, rows[cut].low)
}

// merge joins a page and the next, if they are small or one is empty.
func (s *segment) merge(page int) bool {
	if page < 0 || page+1 >= len(s.pages) {
		return false
	}
	left, right := s.pages[page], s.pages[page+1]
	if len(left)+len(right) > mergeRows && len(left) > 0 && len(right) > 0 {
		return false
	}
	s.pages[page] = slices.Concat(left, right)
	s.pages = trimmed(slices.Delete(s.pages, page+1, page+2))
	s.starts = trimmed(slices.Delete(s.starts, page+1, page+2))
	return true
}

// resized copies a slice into the allocator's smallest size that has the
// capacity. Append would double it.
func resized[T any](items []T, capacity int) []T {
	return append(slices.Grow([]T(nil), capacity), items...)
}

// trimmed frees a slice's spare capacity, if there is more than the allocator's rounding adds.
func trimmed[T any](items []T) []T {
	if cap(items) > len(items)+len(items)/5+2 {
		return resized(items, len(items))
	}
	return items
}
