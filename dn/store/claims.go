package store

import "sync"

// claim orders the changes to one replica. It is held only over disk operations,
// never while waiting for a peer, so a writer that vanished blocks nobody.
type claim struct {
	key   Key
	users int // guarded by claims.mu

	mu     sync.Mutex
	writer *Writer // the only one that may write; may be nil
}

// claims holds the claims that are in use.
type claims struct {
	mu    sync.Mutex
	byKey map[Key]*claim
}

func (cs *claims) lock(key Key) *claim {
	cs.mu.Lock()
	c := cs.byKey[key]
	if c == nil {
		c = &claim{key: key}
		cs.byKey[key] = c
	}
	c.users++
	cs.mu.Unlock()
	c.mu.Lock()
	return c
}

func (cs *claims) unlock(c *claim) {
	c.mu.Unlock()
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
