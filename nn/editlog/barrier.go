package editlog

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"go.etcd.io/raft/v3"

	"dfs/internal/eager"
	"dfs/internal/wake"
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
	case <-ctx.Done():
		return ctx.Err()
	}
}

// barriers lets all who call during one ReadIndex share the next.
type barriers struct {
	mu      sync.Mutex
	leading bool
	next    *round // not asked yet, so it may be joined
	waits   eager.Habit

	// These belong to the holder of the turn.
	asked  *round
	serial uint64
}

type round struct {
	index uint64 // what must be applied; 0 until a majority has confirmed the leadership
	err   error
	done  chan struct{}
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
	if first = b.leading && b.next == nil; first {
		b.next = &round{done: make(chan struct{})}
	}
	return b.next, first
}

// take returns the round that is being joined, if any, and says whether to let another form.
func (b *barriers) take(leading bool) *round {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.next
	b.leading, b.next = leading, nil
	return next
}

func (b *barriers) open() { b.take(true) }

func (b *barriers) close() {
	b.asked.finish(errNotLeader)
	b.asked = nil
	b.take(false).finish(errNotLeader)
}

// tendBarriers ends the round under way if it can, and starts the next.
func (l *Log[T]) tendBarriers() {
	b := &l.barriers
	if b.asked != nil {
		// A leader that has just become the only voter will get no confirmation.
		if confirmed := b.asked.index != 0 || l.leadsAlone.Load(); !confirmed || b.asked.index > l.applied.index {
			return
		}
		b.asked.finish(nil)
	}
	if b.asked = b.take(true); b.asked != nil {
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
