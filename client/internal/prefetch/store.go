package prefetch

import (
	"container/list"
	"slices"
	"time"

	"dfs/client/internal/memory"
)

// span is a range of a block.
type span struct{ block, offset, length uint64 }

func (s span) covers(part span) bool {
	return s.block == part.block && s.offset <= part.offset && part.offset+part.length <= s.offset+s.length
}

// cost is the memory that the range takes. It is also what policy counts.
func (s span) cost() int64 { return memory.Size(int(s.length)) }

// entry is a range that has been asked for.
type entry struct {
	span
	asked  time.Time
	place  *list.Element  // in store.byAge; nil once the entry is dropped
	buffer *memory.Buffer // nil until the bytes arrive, and after the entry is dropped
	// settled is made by the first reader that waits. It is closed when the bytes arrive or the entry is dropped.
	settled chan struct{}
	served  uint64 // bytes that reads have taken
}

func (e *entry) wake() {
	if e.settled != nil {
		close(e.settled)
		e.settled = nil
	}
}

// store holds the entries. Cache.mu guards it.
type store struct {
	byBlock map[uint64][]*entry
	byAge   list.List // oldest first
	cost    int64     // of all entries
	arrived int64     // the cost of those that have a buffer
	unused  uint64    // as in Stats
}

// find returns an entry that covers a range, or nil.
func (s *store) find(wanted span) *entry {
	for _, e := range s.byBlock[wanted.block] {
		if e.covers(wanted) {
			return e
		}
	}
	return nil
}

func (s *store) add(wanted span, now time.Time) *entry {
	if s.byBlock == nil {
		s.byBlock = map[uint64][]*entry{}
	}
	e := &entry{span: wanted, asked: now}
	e.place = s.byAge.PushBack(e)
	s.byBlock[e.block] = append(s.byBlock[e.block], e)
	s.cost += e.cost()
	return e
}

// fill gives an entry its bytes.
func (s *store) fill(e *entry, buffer *memory.Buffer) {
	e.buffer = buffer
	s.arrived += e.cost()
	e.wake()
}

// drop forgets an entry, unless that has been done.
func (s *store) drop(e *entry) {
	if e.place == nil {
		return
	}
	s.byAge.Remove(e.place)
	s.byBlock[e.block] = slices.DeleteFunc(s.byBlock[e.block], func(other *entry) bool { return other == e })
	if len(s.byBlock[e.block]) == 0 {
		delete(s.byBlock, e.block)
	}
	s.cost -= e.cost()
	if e.buffer != nil {
		s.arrived -= e.cost()
		if e.served == 0 {
			s.unused += e.length
		}
	}
	e.buffer.Free()
	e.place, e.buffer = nil, nil
	e.wake()
}

// shrink drops entries of at least some age, the oldest first, until the cost of the rest is at most limit.
func (s *store) shrink(limit int64, age time.Duration) {
	for s.cost > limit {
		oldest, _ := s.byAge.Front().Value.(*entry)
		if time.Since(oldest.asked) < age {
			return
		}
		s.drop(oldest)
	}
}

func (s *store) dropAll() {
	s.shrink(0, 0)
	s.byBlock = nil // a map does not shrink
}
