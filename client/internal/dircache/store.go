package dircache

import (
	"bytes"
	"container/list"

	"dfs/rpc"
)

const (
	// maxDirectories is well under the number at which the leader stops granting.
	maxDirectories = 16 << 10
	// What a directory, an entry with its file, and a range take in memory, besides their names and encoded messages.
	directoryBytes = 400
	entryBytes     = 220
	rangeBytes     = 64
)

// store holds the delegated directories and their files, within a limit. Cache.mu guards it.
type store struct {
	limit, bytes int64
	directories  map[uint64]*directory
	files        map[uint64]*file // all that the directories name
	byLastUse    list.List        // of the directories; the front was used last
}

// file is an inode that some directory names. Its messages stay encoded: that is smaller, and each reply gets its own copy.
type file struct {
	inode       uint64
	isDirectory bool
	names       int32 // how many entries have it
	// dir and name are one of those entries. If that has gone, dir is nil.
	dir  *directory
	name string

	attr     []byte // nil while it is not covered
	layout   []byte // nil if it is not known
	layoutAt instant
}

func newStore(limit int64) *store {
	return &store{limit: limit, directories: map[uint64]*directory{}, files: map[uint64]*file{}}
}

// use returns a directory, or nil, and puts off its eviction.
func (s *store) use(id uint64) *directory {
	dir := s.directories[id]
	if dir != nil {
		s.byLastUse.MoveToFront(dir.lastUse)
	}
	return dir
}

// update obeys a Delegation.
func (s *store) update(delegation *rpc.Delegation, now instant) {
	dir := s.use(delegation.Directory)
	if dir == nil {
		if delegation.Viewer == nil {
			return // it has been evicted
		}
		dir = &directory{id: delegation.Directory}
		dir.lastUse = s.byLastUse.PushFront(dir)
		s.directories[dir.id] = dir
		s.bytes += directoryBytes
	}
	dir.attr = delegation.Attr
	if delegation.Viewer != nil {
		s.bytes -= dir.viewersSize()
		dir.addViewer(userOf(delegation.Viewer))
		s.bytes += dir.viewersSize()
	}
	for _, names := range delegation.Ranges {
		entries := make([]entry, len(names.Entries))
		for i, covered := range names.Entries {
			entries[i] = s.addEntry(covered, now)
		}
		s.bytes -= dir.known.size()
		for _, replaced := range dir.replace(nameRange{string(names.From), string(names.To)}, entries) {
			s.removeEntry(dir, replaced)
		}
		s.bytes += dir.known.size()
		for _, added := range entries {
			added.file.dir, added.file.name = dir, added.name
		}
	}
}

func (s *store) addEntry(covered *rpc.CoveredFile, now instant) entry {
	f := s.files[covered.Inode]
	if f == nil {
		f = &file{inode: covered.Inode, isDirectory: covered.Directory}
		s.files[f.inode] = f
	}
	f.names++
	s.bytes += entryBytes + int64(len(covered.Name))
	s.updateFile(f, covered, now)
	return entry{string(covered.Name), f}
}

func (s *store) removeEntry(dir *directory, e entry) {
	f := e.file
	f.names--
	s.bytes -= entryBytes + int64(len(e.name))
	if f.dir == dir && f.name == e.name {
		f.dir = nil
	}
	if f.names == 0 {
		s.bytes -= f.size()
		delete(s.files, f.inode)
	}
}

func (f *file) size() int64 { return int64(len(f.attr) + len(f.layout)) }

func (s *store) updateKnownFile(covered *rpc.CoveredFile, now instant) {
	if f := s.files[covered.Inode]; f != nil {
		s.updateFile(f, covered, now)
	}
}

func (s *store) updateFile(f *file, covered *rpc.CoveredFile, now instant) {
	s.bytes -= f.size()
	// Equal attributes have the same version, and so the same extents.
	if covered.Layout != nil || !bytes.Equal(f.attr, covered.Attr) {
		f.layout, f.layoutAt = covered.Layout, now
	}
	f.attr = covered.Attr
	s.bytes += f.size()
}

// drop forgets a directory, and says whether it was there.
func (s *store) drop(id uint64) bool {
	dir := s.directories[id]
	if dir == nil {
		return false
	}
	for _, e := range dir.entries {
		s.removeEntry(dir, e)
	}
	s.byLastUse.Remove(dir.lastUse)
	delete(s.directories, id)
	s.bytes -= directoryBytes + dir.known.size() + dir.viewersSize()
	return true
}

// evict drops the directories that were used longest ago, until the rest fit. It returns them.
func (s *store) evict() (evicted []uint64) {
	for s.bytes > s.limit && len(s.directories) > 0 || len(s.directories) > maxDirectories {
		oldest := s.byLastUse.Back().Value.(*directory)
		s.drop(oldest.id)
		evicted = append(evicted, oldest.id)
	}
	return evicted
}
