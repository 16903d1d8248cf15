// Package datanodes moves block bytes between a client and the datanodes, and
// remembers for a short while which of them let it down.
//
// That memory only orders the choices. A node that is shunned is still used when
// no other will do, so a false alarm costs time and never causes a failure.
package datanodes

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// shunTime outlasts the three heartbeats after which the namenode knows too.
	shunTime   = 10 * time.Second
	maxShunned = 1024
)

// Meter counts the bytes that a client moves.
type Meter struct{ Read, Written atomic.Uint64 }

// Set is a client's view of the datanodes. It is safe for concurrent use.
type Set struct {
	pool     *transport.Pool
	meter    *Meter
	reader   uint64
	corrupt  func(*rpc.ReportCorrupt)
	patience patience

	mu      sync.Mutex
	shunned map[culprit]time.Time // when each last failed
}

// culprit is a replica or, with no block, a whole node.
type culprit struct {
	node  string
	block uint64
}

// NewSet returns a set that tells corrupt of each bad replica that it reads.
func NewSet(pool *transport.Pool, meter *Meter, corrupt func(*rpc.ReportCorrupt)) *Set {
	return &Set{pool: pool, meter: meter, reader: rand.Uint64() | 1, corrupt: corrupt, shunned: map[culprit]time.Time{}}
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// shun remembers a failure, and says whether it is news.
func (s *Set) shun(who culprit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgive()
	_, known := s.shunned[who]
	if known || len(s.shunned) < maxShunned {
		s.shunned[who] = time.Now()
	}
	return !known
}

func (s *Set) forgive() {
	maps.DeleteFunc(s.shunned, func(_ culprit, since time.Time) bool { return time.Since(since) > shunTime })
}

// failedAt returns when a node, or its replica of a block, last failed: the zero
// time if that was not lately.
func (s *Set) failedAt(node string, block uint64) (last time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, who := range []culprit{{node, 0}, {node, block}} {
		if since, ok := s.shunned[who]; ok && since.After(last) && time.Since(since) <= shunTime {
			last = since
		}
	}
	return last
}

// Shunned returns the names of the nodes that failed lately.
func (s *Set) Shunned() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgive()
	for who := range s.shunned {
		if who.block == 0 {
			names = append(names, who.node)
		}
	}
	return names
}

// Chain returns the nodes of a grant that are worth writing to: those that have
// not failed lately and, if they are too few, those that failed longest ago.
func (s *Set) Chain(grant *rpc.Grant) []*rpc.Datanode {
	shunned := s.Shunned()
	if len(shunned) == 0 {
		return grant.Chain
	}
	chain := slices.Clone(grant.Chain)
	slices.SortStableFunc(chain, func(a, b *rpc.Datanode) int { return s.failedAt(a.Name, 0).Compare(s.failedAt(b.Name, 0)) })
	for len(chain) > max(int(grant.Required), 1) && slices.Contains(shunned, chain[len(chain)-1].Name) {
		chain = chain[:len(chain)-1]
	}
	return chain
}
