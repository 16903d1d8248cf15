package session

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// callQueue holds the calls that have no reply, and decides which to send next.
// It does not touch the network. dispatcher.mu guards it.
type callQueue struct {
	identity *identity
	lastID   uint64           // of the newest request
	calls    map[uint64]*call // every call that has no reply, by the id of its request
	queries  []*call          // not yet sent on this stream
	// changes is in order, from the oldest one that has no reply. The first `sent` have been
	// sent on this stream. The first `due` should be, and the rest are deferred.
	changes   []*call
	sent, due int
	// startSession is the call that fetches an id for the changes, or nil.
	startSession *call
}

func newCallQueue(identity *identity) callQueue {
	return callQueue{identity: identity, calls: map[uint64]*call{}}
}

func (q *callQueue) register(c *call) {
	q.lastID++
	c.request.Id = q.lastID
	q.calls[q.lastID] = c
}

func (q *callQueue) addQuery(c *call) {
	q.register(c)
	q.queries = append(q.queries, c)
}

// addChange adds a deferred change. It is not sent before makeAllDue is called.
func (q *callQueue) addChange(c *call) {
	q.register(c)
	q.changes = append(q.changes, c)
}

func (q *callQueue) makeAllDue()         { q.due = len(q.changes) }
func (q *callQueue) hasDeferred() bool   { return q.due < len(q.changes) }
func (q *callQueue) hasDueChanges() bool { return q.sent < q.due }
func (q *callQueue) isEmpty() bool       { return len(q.calls) == 0 }

// unansweredChanges returns the changes that have no reply, or only a parked one, in no order.
func (q *callQueue) unansweredChanges() (changes []*call) {
	for _, c := range q.calls {
		if c.isChange && c != q.startSession {
			changes = append(changes, c)
		}
	}
	return changes
}

// rewind marks every call as not sent, for a new stream.
func (q *callQueue) rewind() {
	q.queries, q.sent = q.queries[:0], 0
	for _, id := range slices.Sorted(maps.Keys(q.calls)) {
		if c := q.calls[id]; c == q.startSession || !c.isChange || c.parked != nil {
			q.queries = append(q.queries, c)
		}
	}
}

// nextBatch returns the next message to send, and counts its requests as sent. It may hold none.
func (q *callQueue) nextBatch() *rpc.Requests {
	for len(q.changes) > 0 && q.changes[0].reply != nil {
		q.changes[0] = nil
		q.changes, q.sent, q.due = q.changes[1:], max(q.sent-1, 0), max(q.due-1, 0)
	}
	id := q.identity.id.Load()
	batch := &rpc.Requests{Session: id, Floor: q.lastID + 1}
	if len(q.changes) > 0 {
		batch.Floor = q.changes[0].request.Id
		if id == 0 && q.startSession == nil {
			start := &rpc.StartSession{Replaces: q.identity.previous}
			q.startSession = newCall(&rpc.Request{Op: &rpc.Request_StartSession{StartSession: start}})
			q.addQuery(q.startSession) // it must pass the changes that wait for it
		}
	}

	size := 0
	add := func(c *call) {
		if c.reply == nil {
			c.sends++
			size += c.size
			batch.Requests = append(batch.Requests, c.request)
		}
	}
	taken := 0
	for ; taken < min(len(q.queries), rpc.MaxBatch-rpc.MaxChanges) && size < rpc.MaxRequest; taken++ {
		add(q.queries[taken])
	}
	q.queries = slices.Delete(q.queries, 0, taken)
	for ; id != 0 && q.sent < min(q.due, rpc.MaxChanges) && size < rpc.MaxRequest; q.sent++ {
		c := q.changes[q.sent]
		switch {
		case c.reply != nil:
		case c.sessionID != 0 && c.sessionID != id:
			q.fail(c, errUnknownOutcome)
		case c.requiredID != 0 && c.requiredID != id:
			q.fail(c, ErrExpired)
		default:
			c.sessionID = id
			add(c)
		}
	}
	return batch
}

// deliver gives a reply to its call, if that still waits. The reply is confirmed if a
// majority followed the leader that sent it. Only then did the request renew the session.
func (q *callQueue) deliver(reply *rpc.Reply, confirmed bool) {
	c := q.calls[reply.Id]
	if c == nil {
		return
	}
	if confirmed {
		q.identity.noteRenewal(c.started)
	}
	if reply.Parked && reply.Error.GetCode() != rpc.Code_SESSION_EXPIRED { // that refusal shows nothing of any file
		q.park(c, reply)
		return
	}
	if c.parked != nil && reply.Error == nil {
		reply = c.parked
	}
	switch {
	case c == q.startSession && reply.Error == nil:
		q.identity.assign(reply.Session)
	case c == q.startSession:
		for _, waiting := range q.unansweredChanges() {
			if waiting.parked == nil {
				q.fail(waiting, reply.Error)
			}
		}
	case reply.Error.GetCode() == rpc.Code_SESSION_EXPIRED && c.sends == 1 && c.sessionID != q.identity.id.Load() && !c.request.Is(rpc.EndsWithSession):
		q.requeue(c) // it was sent once and refused, so it has not applied
		return
	}
	q.finish(c, reply)
}

// park keeps a change's reply until a second one comes. The change is acknowledged
// meanwhile, so that it does not hold up later ones. On a new stream, a query takes its place.
func (q *callQueue) park(c *call, reply *rpc.Reply) {
	q.vacate(c)
	c.parked, reply.Parked = reply, false
	c.request = &rpc.Request{Id: reply.Id, Caller: c.request.Caller, Op: &rpc.Request_AwaitRecalls{AwaitRecalls: &rpc.AwaitRecalls{}}}
}

// vacate takes a call out of the changes. An answered placeholder takes its place, so that sent and due stay right.
func (q *callQueue) vacate(c *call) {
	if i := slices.Index(q.changes, c); i >= 0 {
		q.changes[i] = &call{request: c.request, reply: &rpc.Reply{}}
	}
}

// requeue moves a change to the end of the queue, to be sent under the next session id.
func (q *callQueue) requeue(c *call) {
	q.vacate(c)
	delete(q.calls, c.request.Id)
	c.request, c.sends, c.sessionID = proto.CloneOf(c.request), 0, 0
	q.addChange(c)
	q.makeAllDue()
}

// abandon fails a call, unless it is a change that has been sent.
func (q *callQueue) abandon(c *call) {
	if c.reply == nil && c.sessionID == 0 {
		q.fail(c, rpc.Errorf(rpc.Code_INTERRUPTED, "interrupted"))
	}
}

// failStartedBefore fails the calls that are older than a time. If one of them was
// a change sent under the current session id, it returns that id, and otherwise 0.
func (q *callQueue) failStartedBefore(limit time.Time, err *rpc.Error) (uncertainID uint64) {
	for _, c := range q.calls {
		if c.started.Before(limit) {
			q.fail(c, err)
			if c.sessionID == q.identity.id.Load() {
				uncertainID = c.sessionID
			}
		}
	}
	return uncertainID
}

func (q *callQueue) failAll(err *rpc.Error) {
	for _, c := range q.calls {
		q.fail(c, err)
	}
}

func (q *callQueue) fail(c *call, err *rpc.Error) { q.finish(c, &rpc.Reply{Error: err}) }

func (q *callQueue) finish(c *call, reply *rpc.Reply) {
	delete(q.calls, c.request.Id)
	if c == q.startSession {
		q.startSession = nil
	}
	c.reply = reply
	close(c.done)
}
