// Package datanodes moves block bytes between a client and the datanodes, and
// remembers for a short while which of them failed.
//
// That memory only orders the choices. A suspect node is still used when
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
	// suspectTime is longer than the three missed heartbeats that tell the namenode of a failure.
	suspectTime = 10 * time.Second
	maxSuspects = 1024
)

// Meter counts what a client moves.
type Meter struct {
	Read, Written atomic.Uint64 // bytes
	// Requests counts reads and writes. A write counts once, however many nodes it goes to.
	Requests atomic.Uint64
}

// Set is a client's view of the datanodes. It is safe for concurrent use.
type Set struct {
	pool    *transport.Pool
	meter   *Meter
	reader  uint64
	corrupt func(*rpc.ReportCorrupt)
	timeout adaptiveTimeout
	old     oldNodes
	batcher *batcher
	direct  atomic.Int32 // small writes that are under way, and in no batch

	mu       sync.Mutex
	suspects map[suspect]time.Time // when each last failed
}

// suspect is a replica that failed recently or, with no block, a whole node.
type suspect struct {
	node  string
	block uint64
}

// NewSet returns a set that tells corrupt of each bad replica that it reads.
func NewSet(pool *transport.Pool, meter *Meter, corrupt func(*rpc.ReportCorrupt)) *Set {
	s := &Set{pool: pool, meter: meter, reader: rand.Uint64() | 1, corrupt: corrupt, suspects: map[suspect]time.Time{}}
	s.batcher = newBatcher(s)
	return s
}

// Close fails the writes that wait for a batch, and waits for the set's goroutines.
func (s *Set) Close() { s.batcher.close() }

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// addSuspect remembers a failure, and says whether it was not known.
func (s *Set) addSuspect(who suspect) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetOldSuspects()
	_, known := s.suspects[who]
	if known || len(s.suspects) < maxSuspects {
		s.suspects[who] = time.Now()
	}
	return !known
}

func (s *Set) forgetOldSuspects() {
	maps.DeleteFunc(s.suspects, func(_ suspect, since time.Time) bool { return time.Since(since) > suspectTime })
}

// failedAt returns when a node, or its replica of a block, last failed: the zero
// time if that was not lately.
func (s *Set) failedAt(node string, block uint64) (last time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, who := range []suspect{{node, 0}, {node, block}} {
		if since, ok := s.suspects[who]; ok && since.After(last) && time.Since(since) <= suspectTime {
			last = since
		}
	}
	return last
}

// Suspects returns the names of the nodes that failed lately.
func (s *Set) Suspects() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetOldSuspects()
	for who := range s.suspects {
		if who.block == 0 {
			names = append(names, who.node)
		}
	}
	return names
}

// Chain returns the nodes of a grant that are worth writing to: those that have
// not failed lately and, if they are too few, those that failed longest ago.
func (s *Set) Chain(grant *rpc.Grant) []*rpc.Datanode {
	suspects := s.Suspects()
	if len(suspects) == 0 {
		return grant.Chain
	}
	chain := slices.Clone(grant.Chain)
	slices.SortStableFunc(chain, func(a, b *rpc.Datanode) int { return s.failedAt(a.Name, 0).Compare(s.failedAt(b.Name, 0)) })
	for len(chain) > max(int(grant.Required), 1) && slices.Contains(suspects, chain[len(chain)-1].Name) {
		chain = chain[:len(chain)-1]
	}
	return chain
}
