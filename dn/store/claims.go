package store

import (
	"slices"
	"sync"
)

// claim orders the changes to one replica. It is held only over disk operations,
// never while waiting for a peer, so a writer that vanished blocks nobody. But its
// holder may be stuck on a hung disk.
type claim struct {
	key   Key
	users int // guarded by claims.mu

	mu     mutex
	writer *Writer // the only one that may write; may be nil
}

// mutex is a lock that a select can wait for. Sending to it locks it.
type mutex chan struct{}

func (m mutex) Lock()   { m <- struct{}{} }
func (m mutex) Unlock() { <-m }

// claims holds the claims that are in use.
type claims struct {
	mu    sync.Mutex
	byKey map[Key]*claim
}

// lockClaim fails with ErrHung if it would have to wait while some disk is hung.
func (s *Store) lockClaim(key Key) (*claim, error) {
	c := s.claims.join(key)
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
	s.claims.leave(c)
	return nil, ErrHung
}

func (cs *claims) join(key Key) *claim {
	cs.mu.Lock()
	c := cs.byKey[key]
	if c == nil {
		c = &claim{key: key, mu: make(mutex, 1)}
		cs.byKey[key] = c
	}
	c.users++
	cs.mu.Unlock()
	return c
}

func (cs *claims) unlock(c *claim) {
	c.mu.Unlock()
	cs.leave(c)
}

func (cs *claims) leave(c *claim) {
	cs.mu.Lock()
	if c.users--; c.users == 0 {
		delete(cs.byKey, c.key)
	}
	cs.mu.Unlock()
}

// evict ends the replica's writer, if it has one. The caller holds the claim.
func (c *claim) evict(reason error) {
	if c.writer != nil {
		c.writer.abandon(reason)
	}
}
