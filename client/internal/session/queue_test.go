package session

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/rpc"
)

var discard = slog.New(slog.DiscardHandler)

func newChange() *call {
	return newCall(&rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{}}})
}

func newQuery() *call { return newCall(&rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{}}}) }

// queueWithID returns a queue whose session has started.
func queueWithID(id uint64) *callQueue {
	q := newCallQueue(loadIdentity("", discard))
	q.identity.assign(id)
	return &q
}

func addDueChange(q *callQueue) *call {
	c := newChange()
	q.addChange(c)
	q.makeAllDue()
	return c
}

func expectBatch(t *testing.T, q *callQueue, want ...*call) *rpc.Requests {
	t.Helper()
	batch := q.nextBatch()
	if !slices.EqualFunc(batch.Requests, want, func(r *rpc.Request, c *call) bool { return r == c.request }) {
		t.Fatalf("want %d requests, and got %v", len(want), batch.Requests)
	}
	return batch
}

// grantID expects the queue to ask for a session id, and answers.
func grantID(t *testing.T, q *callQueue, replaces, id uint64) {
	t.Helper()
	requests := q.nextBatch().Requests
	if len(requests) != 1 || requests[0].GetStartSession() == nil || requests[0].GetStartSession().Replaces != replaces {
		t.Fatalf("got %v, want only a StartSession that replaces %d", requests, replaces)
	}
	q.deliver(&rpc.Reply{Id: requests[0].Id, Session: id}, true)
}

func expectFailure(t *testing.T, c *call, want *rpc.Error) {
	t.Helper()
	if !c.isAnswered() || c.reply.Error != want {
		t.Fatalf("got %v, want %v", c.reply, want)
	}
}

func TestOnlyChangesWaitForASessionID(t *testing.T) {
	q, query := queueWithID(0), newQuery()
	q.addQuery(query)
	expectBatch(t, q, query)

	change := addDueChange(q)
	grantID(t, q, 0, 7)
	if batch := expectBatch(t, q, change); batch.Session != 7 {
		t.Errorf("the change went under session %d", batch.Session)
	}
}

func TestARefusedStartFailsTheChangesThatWaitForIt(t *testing.T) {
	q, refusal := queueWithID(0), rpc.Errorf(rpc.Code_READ_ONLY, "safe mode")
	change := addDueChange(q)
	q.deliver(&rpc.Reply{Id: q.nextBatch().Requests[0].Id, Error: refusal}, true)
	expectFailure(t, change, refusal)
	expectBatch(t, q)
}

func TestADeferredChangeGoesBeforeTheNextChange(t *testing.T) {
	q, deferred, query := queueWithID(7), newChange(), newQuery()
	q.addChange(deferred)
	q.addQuery(query)
	expectBatch(t, q, query)
	next := addDueChange(q)
	expectBatch(t, q, deferred, next)
}

func TestANewStreamGetsEveryUnansweredCall(t *testing.T) {
	q, query := queueWithID(7), newQuery()
	first, second, third := addDueChange(q), addDueChange(q), addDueChange(q)
	q.addQuery(query)
	expectBatch(t, q, query, first, second, third)
	q.deliver(&rpc.Reply{Id: second.request.Id}, true)

	q.rewind()
	if floor := expectBatch(t, q, query, first, third).Floor; floor != first.request.Id {
		t.Errorf("floor %d lets the namenode forget a reply that has not arrived", floor)
	}
	q.deliver(&rpc.Reply{Id: first.request.Id}, true)
	if floor := expectBatch(t, q).Floor; floor != third.request.Id {
		t.Errorf("the floor is %d, want %d", floor, third.request.Id)
	}
}

func TestAChangeThatMayHaveAppliedIsNotSentUnderAnotherID(t *testing.T) {
	q := queueWithID(7)
	sent := addDueChange(q)
	expectBatch(t, q, sent)
	bound, free := addDueChange(q), addDueChange(q)
	bound.requiredID = 7

	q.identity.expire(7)
	q.rewind()
	grantID(t, q, 7, 8)
	expectBatch(t, q, free)
	expectFailure(t, sent, errUnknownOutcome)
	expectFailure(t, bound, ErrExpired)
}

func TestAChangeRefusedByAnExpiredSessionIsRepeatedOnlyIfItWasSentOnce(t *testing.T) {
	q, expired := queueWithID(7), &rpc.Error{Code: rpc.Code_SESSION_EXPIRED}
	twice := addDueChange(q)
	expectBatch(t, q, twice)
	q.rewind()
	once := addDueChange(q)
	expectBatch(t, q, twice, once)

	q.identity.expire(7)
	q.deliver(&rpc.Reply{Id: twice.request.Id, Error: expired}, true)
	q.deliver(&rpc.Reply{Id: once.request.Id, Error: expired}, true)
	expectFailure(t, twice, expired)
	grantID(t, q, 7, 8)
	expectBatch(t, q, once)
}

func TestOnlyAChangeThatWasNotSentCanBeAbandoned(t *testing.T) {
	q := queueWithID(7)
	sent := addDueChange(q)
	expectBatch(t, q, sent)
	unsent := addDueChange(q)
	q.abandon(sent)
	q.abandon(unsent)
	require.Code(t, unsent.reply.Error, rpc.Code_INTERRUPTED)
	q.rewind()
	expectBatch(t, q, sent)
}

func TestOnlyAnOverdueChangeMakesTheSessionUncertain(t *testing.T) {
	q, query, later := queueWithID(7), newQuery(), time.Now().Add(time.Hour)
	q.addQuery(query)
	expectBatch(t, q, query)
	if id := q.failStartedBefore(later, errStarting); id != 0 {
		t.Errorf("a query made session %d uncertain", id)
	}
	expectFailure(t, query, errStarting)

	change := addDueChange(q)
	expectBatch(t, q, change)
	if q.failStartedBefore(change.started, errStarting) != 0 || q.failStartedBefore(later, errStarting) != 7 {
		t.Error("the session must become uncertain when the change is overdue, and not before")
	}
}

func TestOnlyAConfirmedReplyRenewsAndFromTheStartOfItsCall(t *testing.T) {
	q := queueWithID(7)
	confirmed, unconfirmed := addDueChange(q), addDueChange(q)
	unconfirmed.started = confirmed.started.Add(time.Second)
	q.deliver(&rpc.Reply{Id: confirmed.request.Id}, true)
	q.deliver(&rpc.Reply{Id: unconfirmed.request.Id}, false)
	if !q.identity.renewed.Equal(confirmed.started) {
		t.Errorf("renewed at %v, want %v", q.identity.renewed, confirmed.started)
	}
}

func TestAParkedChangeHoldsUpNoOthersAndIsAwaitedOnANewStream(t *testing.T) {
	q := queueWithID(7)
	parked := addDueChange(q)
	expectBatch(t, q, parked)
	early := &rpc.Reply{Id: parked.request.Id, Parked: true, Created: true}
	q.deliver(early, true)
	for range 2 * rpc.MaxChanges {
		next := addDueChange(q)
		expectBatch(t, q, next)
		q.deliver(&rpc.Reply{Id: next.request.Id}, true)
	}
	if parked.isAnswered() || len(q.unansweredChanges()) != 1 {
		t.Fatal("the parked reply counts as an answer")
	}

	q.rewind()
	if again := expectBatch(t, q, parked).Requests[0]; again.GetAwaitRecalls() == nil {
		t.Errorf("the new stream gets %v", again)
	}
	if q.deliver(&rpc.Reply{Id: early.Id}, true); !parked.isAnswered() || parked.reply != early {
		t.Errorf("the caller gets %v", parked.reply)
	}
}
