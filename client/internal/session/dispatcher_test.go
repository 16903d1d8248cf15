package session

import (
	"context"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// Open files post changes while they hold their locks.
func TestPostDoesNotWaitForAFullSocket(t *testing.T) {
	endpoint := listen(t, func(*transport.ServerSession) { <-t.Context().Done() }, nil)
	unread, err := transport.DialSession(t.Context(), nil, endpoint)
	require.OK(t, err)
	d := newDispatcher(loadIdentity("", discard), noTraffic, func() {})
	defer d.close()

	// This is the moment after a new stream is attached, and before its backlog is sent.
	d.mu.Lock()
	d.stream = &stream{ClientSession: unread}
	path := make([]byte, rpc.MaxRequest/2)
	for range 64 << 20 / len(path) {
		d.queue.addQuery(newCall(&rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: &rpc.Ref{Path: path}}}}))
	}
	d.mu.Unlock()

	posted, done := context.WithCancel(t.Context())
	go func() {
		d.post(newChange())
		done()
	}()
	select {
	case <-posted.Done():
	case <-time.After(20 * time.Second):
		t.Fatal("post is blocked on the socket")
	}
}

func TestAnExpiryIsReportedOnceAndOnlyForTheCurrentID(t *testing.T) {
	expiries := 0
	d := newDispatcher(loadIdentity("", discard), noTraffic, func() { expiries++ })
	defer d.close()
	d.identity.assign(7)
	for _, test := range []struct {
		expired uint64
		want    int
	}{{6, 0}, {7, 1}, {7, 1}} {
		d.deliver(&rpc.Replies{Expired: test.expired})
		if expiries != test.want {
			t.Fatalf("after the expiry of %d there are %d reports, want %d", test.expired, expiries, test.want)
		}
	}
}

func TestCloseFailsWaitingAndLaterCalls(t *testing.T) {
	d := newDispatcher(loadIdentity("", discard), noTraffic, func() {})
	waiting, later := newChange(), newQuery()
	d.start(waiting)
	d.close()
	d.start(later)
	expectFailure(t, waiting, ErrClosed)
	expectFailure(t, later, ErrClosed)
}
