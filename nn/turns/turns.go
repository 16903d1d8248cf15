// Package turns passes a file's lease among the clients that wait for it, first come first served.
// The leader keeps a Table for its term. Nothing of it is logged, and nothing but fairness depends
// on it: the namespace alone says who has a lease, and a holder gives it up only if it wants to.
//
// A client waits in a queue. While it does, the lease's holder is asked to release it. When the lease
// is free, the first in the queue is invited, and only that client may take the lease in turn.
package turns

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
)

const (
	// turnTime is how long a client that got the lease is left alone, so that its commit takes many small writes.
	turnTime = 5 * time.Millisecond
	// askInterval is how often a holder is asked again.
	askInterval = 20 * time.Millisecond
	// replyTime is how long a client has to take the lease, or to ask again, before it loses its place.
	replyTime = 250 * time.Millisecond
)

// Leases is what a Table needs of the namespace and of the clients. It is called with no lock held.
type Leases interface {
	// Holder returns the live session that has a file's lease, or 0.
	Holder(inode uint64) (session uint64)
	// Ask asks a session to release a lease. It does not wait.
	Ask(session, inode uint64)
}

// Table has a queue, with a goroutine, for each file that clients wait for. It is safe for concurrent use.
type Table struct {
	ctx    context.Context
	leases Leases
	count  atomic.Int64 // of queues

	mu     sync.Mutex // guards queues, and their contents
	queues map[uint64]*queue
}

// NewTable returns a table whose goroutines end with ctx.
func NewTable(ctx context.Context, leases Leases) *Table {
	return &Table{ctx: ctx, leases: leases, queues: map[uint64]*queue{}}
}

// Await queues a session, or keeps its place. Answer is called once, and must not wait: with true
// when it is the session's turn, or with false after rpc.TurnWait.
func (t *Table) Await(inode, session uint64, answer func(invited bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[inode]
	if q == nil {
		q = &queue{changed: wake.New()}
		t.queues[inode] = q
		t.count.Add(1)
		go t.serve(inode, q)
	}
	q.add(waiter{session, answer, time.Now().Add(rpc.TurnWait)})
	q.changed.Raise()
}

// MayTake says whether a session may take a lease without jumping a queue.
func (t *Table) MayTake(inode, session uint64) bool {
	if t.count.Load() == 0 {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[inode]
	return q == nil || q.invited == session
}

// Applied must be told of each change of a client, once it has been applied. It never waits for the namespace.
func (t *Table) Applied(edit *rpc.ClientEdit) {
	if t.count.Load() == 0 {
		return
	}
	tried := max(edit.Request.GetLease().GetInode(), edit.Request.GetClear().GetRef().GetInode())
	commit := edit.Request.GetCommit()
	if tried == 0 && !commit.GetRelease() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if q := t.queues[max(tried, commit.GetInode())]; q != nil {
		q.accepted = q.accepted || tried != 0 && edit.Session == q.invited
		q.changed.Raise()
	}
}

// serve runs a queue until it is empty.
func (t *Table) serve(inode uint64, q *queue) {
	timer := time.NewTimer(askInterval)
	defer timer.Stop()
	for {
		// The invitation ends before the holder is read, or the lease could seem free when it has just been taken.
		t.mu.Lock()
		q.expire(time.Now())
		t.mu.Unlock()
		holder := t.leases.Holder(inode)

		t.mu.Lock()
		ask := q.advance(holder, time.Now())
		done := len(q.waiters) == 0 && q.invited == 0
		if done {
			delete(t.queues, inode)
			t.count.Add(-1)
		}
		timer.Reset(max(time.Until(q.askAt), turnTime))
		t.mu.Unlock()

		if done {
			return
		}
		if ask {
			t.leases.Ask(holder, inode)
		}
		select {
		case <-q.changed:
		case <-timer.C:
		case <-t.ctx.Done():
			return
		}
	}
}

// queue is the sessions that wait for one file.
type queue struct {
	changed wake.Signal
	waiters []waiter

	invited      uint64 // the session whose turn it is, until it has asked for the lease
	invitedUntil time.Time
	accepted     bool      // the invited session's request has been applied
	askAt        time.Time // the holder is not asked before this
}

type waiter struct {
	session uint64
	answer  func(invited bool) // nil from an answer of false until the session asks again
	until   time.Time          // when it gets that answer or, after it, loses its place
}

func (q *queue) add(w waiter) {
	if q.invited == w.session {
		q.invited, q.accepted = 0, false
	}
	i := slices.IndexFunc(q.waiters, func(old waiter) bool { return old.session == w.session })
	if i < 0 {
		q.waiters = append(q.waiters, w)
		return
	}
	if old := q.waiters[i]; old.answer != nil {
		old.answer(false)
	}
	q.waiters[i] = w
}

// expire ends the invitation and the waits whose time has come.
func (q *queue) expire(now time.Time) {
	if q.accepted {
		q.askAt = now.Add(turnTime)
	}
	if q.accepted || now.After(q.invitedUntil) {
		q.invited, q.accepted = 0, false
	}
	q.waiters = slices.DeleteFunc(q.waiters, func(w waiter) bool { return w.answer == nil && now.After(w.until) })
	for i, w := range q.waiters {
		if w.answer != nil && now.After(w.until) {
			w.answer(false)
			q.waiters[i] = waiter{session: w.session, until: now.Add(replyTime)}
		}
	}
}

// advance invites the first waiter if the lease is free, or else says whether to ask the holder now.
func (q *queue) advance(holder uint64, now time.Time) (ask bool) {
	if q.invited != 0 || len(q.waiters) == 0 {
		return false
	}
	first := q.waiters[0]
	switch {
	case holder != 0 && holder != first.session:
		if ask = !now.Before(q.askAt); ask {
			q.askAt = now.Add(askInterval)
		}
	case first.answer != nil:
		first.answer(true)
		q.waiters, q.invited, q.invitedUntil = q.waiters[1:], first.session, now.Add(replyTime)
	}
	return ask
}
