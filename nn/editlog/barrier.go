package editlog

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"go.etcd.io/raft/v3"

	"dfs/internal/wake"
	"dfs/rpc/transport/eager"
)

// Barrier returns once the machine has every edit that any member had applied
// before the call, or fails with NOT_LEADER. With one voter it is an atomic load.
// With more, the caller may be given the turn, so it must hold no lock of the machine's.
func (l *Log[T]) Barrier(ctx context.Context) error {
	if l.leadsAlone.Load() {
		return nil
	}
	round, first := l.barriers.join()
	if round == nil {
		return errNotLeader
	}
	defer l.barriers.waits.Learn(time.Now())
	if first {
		l.nudge()
	}
	l.barriers.waits.Poll(round.ended)
	select {
	case <-round.done:
		return round.err
	case <-round.abandoned:
		return errNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}

// barriers lets all who call during one ReadIndex share the next.
type barriers struct {
	mu   sync.Mutex
	term uint64 // of the leadership, or 0 while barriers fail
	// abandoned is closed if the leadership is given up during a stall. Only the holder of the turn replaces it.
	abandoned chan struct{}
	next      *round // not asked yet, so it may be joined
	waits     eager.Poller
	// answerDue is set while a round is under way.
	answerDue deadline

	// These belong to the holder of the turn.
	asked  *round
	serial uint64
}

type round struct {
	index     uint64 // what must be applied; 0 until a majority has confirmed the leadership
	err       error
	done      chan struct{}
	abandoned <-chan struct{}
}

func (r *round) ended() bool { return wake.Closed(r.done) }

func (r *round) finish(err error) {
	if r != nil {
		r.err = err
		close(r.done)
	}
}

func (b *barriers) join() (joined *round, first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if first = b.term != 0 && b.next == nil; first {
		b.next = &round{done: make(chan struct{}), abandoned: b.abandoned}
	}
	return b.next, first
}

// take returns the round that is being joined, if any, and lets another form.
func (b *barriers) take() *round {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.next
	b.next = nil
	return next
}

func (b *barriers) open(term uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.term, b.abandoned = term, make(chan struct{})
}

func (b *barriers) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.asked.finish(errNotLeader)
	b.next.finish(errNotLeader)
	b.term, b.asked, b.next = 0, nil, nil
	b.answerDue.clear()
}

// abandon fails the barriers of a term without the turn, and says whether the term was still open.
func (b *barriers) abandon(term uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.term != term {
		return false
	}
	b.term = 0
	close(b.abandoned)
	return true
}

func (b *barriers) isAbandoned() bool { return wake.Closed(b.abandoned) }

// tendBarriers ends the round under way if it can, and starts the next.
func (l *Log[T]) tendBarriers() {
	b := &l.barriers
	if b.asked != nil {
		// A leader that has just become the only voter will get no confirmation.
		if confirmed := b.asked.index != 0 || l.leadsAlone.Load(); !confirmed || b.asked.index > l.applied.index {
			return
		}
		b.asked.finish(nil)
		b.answerDue.clear()
	}
	if b.asked = b.take(); b.asked != nil {
		b.answerDue.set(0)
		b.serial++
		for _, p := range l.peers {
			p.confirmed = false
		}
		l.node.ReadIndex(binary.LittleEndian.AppendUint64(nil, b.serial))
	}
}

// confirmed takes the answer to a ReadIndex.
func (l *Log[T]) confirmed(read raft.ReadState) {
	switch b := &l.barriers; {
	case string(read.RequestCtx) == l.doubt.question:
		l.doubt.answer = read.Index
	case b.asked != nil && len(read.RequestCtx) == 8 && binary.LittleEndian.Uint64(read.RequestCtx) == b.serial:
		b.asked.index = read.Index
		for _, p := range l.peers {
			p.spare = !p.confirmed
		}
	}
}
