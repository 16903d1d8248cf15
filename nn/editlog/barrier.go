package editlog

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"

	"dfs/internal/wake"
	"dfs/rpc/transport/eager"
)

// barriers makes reads linearizable, by Raft's ReadIndex: a majority confirms that this member
// still leads, and the machine applies what was committed until then. That is one round. All who
// call during a round share the next. Any goroutine may call wait, abandon and delay.
//
// Invariant: a caller is released only by a round that started after its call.
type barriers struct {
	// notify tells the loop that a round is waiting to start.
	notify func()
	// leadsAlone is set while this member leads as the only voter. No round is then needed.
	leadsAlone atomic.Bool
	poller     eager.Poller
	// started is set while a round is under way.
	started deadline

	mu   sync.Mutex // guards the next three
	term uint64     // of the leadership, or 0 while barriers fail
	next *round     // has not started, so it may be joined
	// abandoned is closed if the leadership is given up during a stall. It is replaced under the loop lock too.
	abandoned chan struct{}

	// The loop lock guards these.
	current *round // under way, or nil
	serial  uint64 // counts the rounds, to match an answer to its request
}

type round struct {
	index     uint64 // what must be applied; 0 until a majority has confirmed the leadership
	err       error  // set before done is closed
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

func newBarriers(notify func()) *barriers {
	return &barriers{notify: notify, poller: eager.Poller{Moment: eager.ForReply}}
}

// wait is Log.Barrier.
func (b *barriers) wait(ctx context.Context) error {
	if b.leadsAlone.Load() {
		return nil
	}
	round, first := b.join()
	if round == nil {
		return errNotLeader
	}
	defer b.poller.Learn(time.Now())
	if first {
		b.notify()
	}
	b.poller.Poll(round.ended)
	select {
	case <-round.done:
		return round.err
	case <-round.abandoned:
		return errNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}

// join returns the next round, and says whether the caller is the first in it.
func (b *barriers) join() (joined *round, first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first = b.term != 0 && b.next == nil
	if first {
		b.next = &round{done: make(chan struct{}), abandoned: b.abandoned}
	}
	return b.next, first
}

// takeNext returns the next round, if anybody waits for one. Later callers join a new round.
func (b *barriers) takeNext() *round {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.next
	b.next = nil
	return next
}

// advance ends the current round if it can, and starts the next. If it
// started one, it returns the context of the ReadIndex that the caller must make.
func (b *barriers) advance(applied uint64) (request []byte) {
	if b.current != nil {
		// A leader that has just become the only voter will get no confirmation.
		confirmed := b.current.index != 0 || b.leadsAlone.Load()
		if !confirmed || b.current.index > applied {
			return nil
		}
		b.current.finish(nil)
		b.started.clear()
	}
	b.current = b.takeNext()
	if b.current == nil {
		return nil
	}
	b.started.set(0)
	b.serial++
	return binary.LittleEndian.AppendUint64(nil, b.serial)
}

// confirm takes the answer to a ReadIndex, and says whether it is for the current round.
func (b *barriers) confirm(read raft.ReadState) bool {
	if b.current == nil || len(read.RequestCtx) != 8 || binary.LittleEndian.Uint64(read.RequestCtx) != b.serial {
		return false
	}
	b.current.index = read.Index
	return true
}

// delay returns for how long the current round has lasted.
func (b *barriers) delay() time.Duration { return b.started.missedBy() }

func (b *barriers) open(term uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.term, b.abandoned = term, make(chan struct{})
}

// close fails all barriers, until the next open.
func (b *barriers) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current.finish(errNotLeader)
	b.next.finish(errNotLeader)
	b.term, b.current, b.next = 0, nil, nil
	b.started.clear()
}

// abandon fails the barriers of a term without the loop lock, and says whether it did.
// It does nothing on an only voter, which no other member can replace.
func (b *barriers) abandon(term uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if term == 0 || b.term != term || b.leadsAlone.Load() {
		return false
	}
	b.term = 0
	close(b.abandoned)
	return true
}

func (b *barriers) isAbandoned() bool { return wake.Closed(b.abandoned) }
