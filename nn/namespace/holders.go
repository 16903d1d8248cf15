package namespace

import (
	"slices"

	"dfs/internal/filelock"
	"dfs/rpc"
)

// LeaseHolder returns the live session that has a file's lease, or 0.
func (s *State) LeaseHolder(inode uint64) uint64 {
	t := s.beginQuery()
	defer s.readers.Put(t)
	if l := t.leases.of(inode); l != nil && t.isSessionLive(l.session) {
		return l.session
	}
	return 0
}

// CachedLockHolder returns the live session that has a CACHED lock on a file, or 0.
func (s *State) CachedLockHolder(inode uint64) uint64 {
	t := s.beginQuery()
	defer s.readers.Put(t)
	held := t.locks.on(inodeAt{inode: inode})
	if i := slices.IndexFunc(held, func(l filelock.Lock) bool { return l.Scope == rpc.Lock_CACHED && t.isSessionLive(l.Session) }); i >= 0 {
		return held[i].Session
	}
	return 0
}
