package frontend

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"syscall"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/internal/wake"
	"dfs/nn/activity"
	"dfs/nn/memlog"
	"dfs/nn/restore"
	"dfs/nn/trust"
	"dfs/rpc"
)

// fakeStream is a Stream on channels. The test is the client.
type fakeStream struct {
	t        *testing.T
	requests chan *rpc.Requests
	replies  chan *rpc.Replies
	arrived  wake.Signal
	closed   chan struct{}
	once     sync.Once
	session  uint64
	lastID   uint64
}

func (s *fakeStream) Next() (*rpc.Requests, error) {
	select {
	case batch := <-s.requests:
		return batch, nil
	default:
		return nil, nil
	}
}

func (s *fakeStream) Await(bool) error {
	select {
	case <-s.arrived:
		return nil
	case <-s.closed:
		return io.EOF
	}
}

func (s *fakeStream) HasMore() bool { return len(s.requests) > 0 }
func (s *fakeStream) Close()        { s.once.Do(func() { close(s.closed) }) }

func (s *fakeStream) Send(replies *rpc.Replies) error {
	s.replies <- replies
	return nil
}

// send sends the requests in one message.
func (s *fakeStream) send(requests ...*rpc.Request) {
	for _, request := range requests {
		s.lastID++
		request.Id = s.lastID
	}
	s.requests <- &rpc.Requests{Session: s.session, Floor: 1, Requests: requests}
	s.arrived.Raise()
}

func (s *fakeStream) receive() *rpc.Replies {
	s.t.Helper()
	select {
	case replies := <-s.replies:
		return replies
	case <-time.After(time.Minute):
		s.t.Fatal("no message came")
		return nil
	}
}

// expect receives a reply with each code, in order, and returns the last message.
func (s *fakeStream) expect(codes ...rpc.Code) (last *rpc.Replies) {
	s.t.Helper()
	for len(codes) > 0 {
		last = s.receive()
		require.OK(s.t, last.End.Err())
		for _, reply := range last.Replies {
			require.Code(s.t, reply.Error.Err(), codes[0])
			codes = codes[1:]
		}
	}
	return last
}

// cluster is a frontend with a real namespace and real checks of callers. It is the frontend's
// Log, SafeMode and Clock.
type cluster struct {
	*Frontend
	t       *testing.T
	started chan struct{}
	// Set the rest before the request that they are for.
	readOnly   bool
	correction time.Duration
	logWork    func()
}

func (c *cluster) WaitForRoom(context.Context) error { return nil }
func (c *cluster) Started() <-chan struct{}          { return c.started }
func (c *cluster) Now() time.Time                    { return time.Now().Add(c.correction) }
func (c *cluster) Correction() time.Duration         { return c.correction }

func (c *cluster) Assist(propose func()) func() {
	work := c.logWork
	propose()
	return work
}

func (c *cluster) Current() rpc.SafeMode {
	if !wake.Closed(c.started) {
		return rpc.SafeMode_SAFE_MODE_STARTING
	}
	return rpc.SafeMode_SAFE_MODE_OFF
}

func (c *cluster) Refusal(rpc.SafeMode, *rpc.Request) *rpc.Error {
	if c.readOnly {
		return rpc.Errorf(rpc.Code_READ_ONLY, "safe mode")
	}
	return nil
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, started: make(chan struct{}), logWork: func() {}}
	log, record, changed := memlog.New(t), new(restore.Record), new(wake.Broadcast)
	node := trust.NewNode(trust.Config{State: log.State, Restore: record, Now: time.Now, Namenodes: func() []*rpc.NamenodeStatus { return nil }})
	c.Frontend = New(Config{
		Term: log.Term, Delegations: log.Delegations, Log: c, State: log.State, SafeMode: c, Clock: c, ClusterChanged: changed,
		Trust:    node.Lead(log.Term, restore.NewCheck(log.Term, restore.Config{Record: record}), nil, ""),
		Activity: activity.New(nil, nil), Observe: func(*rpc.Request, *rpc.Reply, time.Duration) {}, Logger: slog.New(slog.DiscardHandler),
	})
	return c
}

// dial opens a stream, and sends its hello.
func (c *cluster) dial(role rpc.Role) *fakeStream { return c.dialWith(role, &rpc.Hello{}) }

func (c *cluster) dialWith(role rpc.Role, hello *rpc.Hello) *fakeStream {
	hello.Protocol = rpc.Protocol
	s := &fakeStream{t: c.t, requests: make(chan *rpc.Requests, 64), replies: make(chan *rpc.Replies, 64), arrived: wake.New(), closed: make(chan struct{})}
	s.requests <- &rpc.Requests{Hello: hello}
	var serving sync.WaitGroup
	serving.Go(func() {
		Serve(c.t.Context(), s, rpc.Identity{Role: role}, func(context.Context) (*Frontend, error) { return c.Frontend, nil })
	})
	c.t.Cleanup(serving.Wait)
	return s
}

// connect returns an admin's stream with a session, on a cluster that has started.
func connect(t *testing.T) (*cluster, *fakeStream) {
	c := newCluster(t)
	close(c.started)
	s := c.dial(rpc.RoleAdmin)
	s.send(startSession())
	s.session = s.expect(rpc.Code_OK).Replies[0].Session
	return c, s
}

func startSession() *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}}
}

func mkdir(path string) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{Ref: &rpc.Ref{Path: []byte(path)}, Mode: syscall.S_IFDIR | 0o755, Exclusive: true}}}
}

func stat(path string) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: &rpc.Ref{Path: []byte(path)}}}}
}

func TestChangesApplyInTheOrderInWhichTheyCame(t *testing.T) {
	_, s := connect(t)
	s.send(mkdir("/a"))
	s.send(mkdir("/a/b"), mkdir("/a/b/c"), mkdir("/a/b/c/d"), mkdir("/a"))
	s.send(mkdir("/a/b/c/d/e"))
	if s.expect(rpc.Code_OK, rpc.Code_OK, rpc.Code_OK, rpc.Code_OK, rpc.Code_EXISTS, rpc.Code_OK).Unconfirmed {
		t.Error("a logged change does not renew the lease")
	}
	s.send(stat("/a/b/c/d/e"))
	s.expect(rpc.Code_OK)
}

// Only a change that went through the log shows that a majority follows this namenode.
func TestARefusalRenewsNoLeaseUnderAWrongClock(t *testing.T) {
	c, s := connect(t)
	c.readOnly, c.correction = true, time.Hour
	s.send(mkdir("/a"))
	if !s.expect(rpc.Code_READ_ONLY).Unconfirmed {
		t.Error("the refusal renews the lease")
	}
}

func TestABadTokenFailsOnlyItsOwnRequest(t *testing.T) {
	_, s := connect(t)
	bad := mkdir("/a")
	bad.Caller = &rpc.Caller{Token: new("unknown")}
	s.send(bad, stat("/a"), stat("/"))
	s.expect(rpc.Code_UNAUTHENTICATED, rpc.Code_NOT_FOUND, rpc.Code_OK)
}

func TestAnInviteeGetsNoStream(t *testing.T) {
	require.Code(t, newCluster(t).dial(rpc.RoleInvitee).receive().End.Err(), rpc.Code_ACCESS_DENIED)
}

func TestChangesWaitForTheStartAndQueriesDoNot(t *testing.T) {
	c := newCluster(t)
	s := c.dial(rpc.RoleAdmin)
	s.send(startSession())
	s.send(stat("/missing"))
	s.expect(rpc.Code_NOT_FOUND)
	close(c.started)
	s.expect(rpc.Code_OK)
}

func TestAnotherGoroutineReceivesWhileTheLogHoldsTheReceiver(t *testing.T) {
	c, s := connect(t)
	held, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	c.logWork = func() {
		close(held)
		<-release
	}
	s.send(mkdir("/a"))
	<-held
	s.expect(rpc.Code_OK)
	s.send(stat("/missing"))
	s.expect(rpc.Code_NOT_FOUND)
}

func TestADelayKeepsAStreamAndTheTermsEndClosesIt(t *testing.T) {
	c, s := connect(t)
	c.SetDelayed(true)
	if got := s.receive(); !got.Unconfirmed || got.End != nil {
		t.Errorf("during a delay the client got %v", got)
	}
	c.Term.End()
	require.Code(t, s.receive().End.Err(), rpc.Code_NOT_LEADER)
	<-s.closed
}
