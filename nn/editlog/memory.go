package editlog

import (
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
)

// memory is the end of the log, which is all that Raft ever reads: a member that
// needs more gets an image.
type memory struct {
	*raft.MemoryStorage
	bytes int
}

// entryOverhead is roughly what an entry takes besides its data.
const entryOverhead = 160

func weigh(entries []*raftpb.Entry) (bytes int) {
	for _, entry := range entries {
		bytes += entryOverhead + len(entry.Data)
	}
	return bytes
}

// These cannot fail in a MemoryStorage.
func (m *memory) first() uint64 { index, _ := m.FirstIndex(); return index }
func (m *memory) last() uint64  { index, _ := m.LastIndex(); return index }

// from returns the entries from an index that is at least first.
func (m *memory) from(index uint64) []*raftpb.Entry {
	if index > m.last() {
		return nil
	}
	entries, _ := m.Entries(index, m.last()+1, math.MaxUint64)
	return entries
}

func (m *memory) add(entries []*raftpb.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	m.bytes += weigh(entries) - weigh(m.from(entries[0].GetIndex()))
	return m.Append(entries)
}

// trim drops applied entries if there are more than limit bytes, a good many at a time.
func (m *memory) trim(applied uint64, limit int) error {
	if m.bytes <= limit || applied < m.first() {
		return nil
	}
	var upTo uint64
	for entries := m.from(m.first()); upTo < applied && m.bytes > limit*3/4; entries = entries[1:] {
		upTo = entries[0].GetIndex()
		m.bytes -= weigh(entries[:1])
	}
	return m.Compact(upTo)
}

// dropFirst drops the log's very first entry once it is applied, so that an empty member
// gets an image. If its state had diverged, the same entries could make it diverge again.
func (m *memory) dropFirst(applied uint64) error {
	if applied == 0 || m.first() > 1 {
		return nil
	}
	m.bytes -= weigh(m.from(1)[:1])
	return m.Compact(1)
}

// restart drops every entry, to go on from an image.
func (m *memory) restart(image store.Header) error {
	m.bytes = 0
	return m.ApplySnapshot(snapshotOf(image))
}

func snapshotOf(image store.Header) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: &image.Index, Term: &image.Term, ConfState: membership(image.Members).confState(),
	}}
}

// storage is the Log as Raft sees it.
type storage[T any] struct {
	*raft.MemoryStorage
	log *Log[T]
}

func (s storage[T]) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	state := s.log.state
	return &raftpb.HardState{Term: &state.Term, Vote: &state.Vote, Commit: &state.Commit}, s.log.members.confState(), nil
}

// Snapshot offers the machine as it is now, not an image on disk. That is never
// behind the entries in memory, and always lists the member that it is for.
func (s storage[T]) Snapshot() (*raftpb.Snapshot, error) {
	image := s.log.capture()
	s.log.captures = append(s.log.captures, image)
	return snapshotOf(image.Header), nil
}
