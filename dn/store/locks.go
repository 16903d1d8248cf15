package store

import (
	"slices"
	"sync"
)

// replicaLock orders the changes to one replica. It is held only over disk operations,
// never while waiting for a peer, so a writer that vanished blocks nobody. But its
// holder may be stuck on a hung disk.
type replicaLock struct {
	key   Key
	users int // guarded by replicaLocks.mu

	mu     mutex
	writer *Writer // the only one that may write; may be nil
}

// mutex is a lock that a select can wait for. Sending to it locks it.
type mutex chan struct{}

func (m mutex) Lock()   { m <- struct{}{} }
func (m mutex) Unlock() { <-m }

// replicaLocks holds the locks that are in use.
type replicaLocks struct {
	mu    sync.Mutex
	byKey map[Key]*replicaLock
}

// lockReplica fails with ErrHung if it would have to wait while some disk is hung.
func (s *Store) lockReplica(key Key) (*replicaLock, error) {
	c := s.locks.join(key)
	select {
	case c.mu <- struct{}{}:
		return c, nil
	default:
	}
	hang := s.NextHang()
	if !slices.ContainsFunc(slices.Concat(s.disks.snapshot()), func(v *volume) bool { return v.pace.hung.Load() }) {
		select {
		case c.mu <- struct{}{}:
			return c, nil
		case <-hang:
		}
	}
	s.locks.leave(c)
	return nil, ErrHung
}

func (ls *replicaLocks) join(key Key) *replicaLock {
	ls.mu.Lock()
	c := ls.byKey[key]
	if c == nil {
		c = &replicaLock{key: key, mu: make(mutex, 1)}
		ls.byKey[key] = c
	}
	c.users++
	ls.mu.Unlock()
	return c
}

func (ls *replicaLocks) unlock(c *replicaLock) {
	c.mu.Unlock()
	ls.leave(c)
}

func (ls *replicaLocks) leave(c *replicaLock) {
	ls.mu.Lock()
	if c.users--; c.users == 0 {
		delete(ls.byKey, c.key)
	}
	ls.mu.Unlock()
}

// evict ends the replica's writer, if it has one. The caller holds the lock.
func (c *replicaLock) evict(reason error) {
	if c.writer != nil {
		c.writer.abandon(reason)
	}
}
