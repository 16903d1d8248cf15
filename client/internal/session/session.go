// Package session keeps a client's stream to the leading namenode, and makes calls on it.
//
//   - leaderFinder finds the namenode that leads.
//   - dispatcher sends calls and delivers replies. Its callQueue decides what is sent
//     next, and its identity holds the session's id.
//   - watchdog renews the session, and ends silent streams and overdue calls.
//   - leaderConn makes the gRPC calls of the Admin and Trust services.
//   - membership keeps the client's certificate and client file up to date.
//
// Invariants:
//
//   - A call is kept until it has a reply, and is sent again on each new stream.
//   - Changes are sent in the order in which they were started.
//   - A change that may have applied is never sent under another session id. So it
//     applies at most once, because the namenode keeps the replies of each session.
//   - A goroutine that delivers replies never sends. The namenode stops reading while
//     its replies are unread, so the two ends would deadlock.
//   - No lock is held during a write to the socket, and Post never writes to it.
package session

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/rpc"
)

// ConnectTimeout outlasts an election, and is short enough for someone at a terminal.
const ConnectTimeout = 4 * time.Second

// Config says how to reach a cluster. client.Config describes the fields that it shares.
type Config struct {
	Namenodes   []*rpc.Endpoint
	Cluster     string
	Keys        rpc.Keys
	ClientFile  string
	OnNamenodes func([]*rpc.Endpoint)
	Place       *rpc.Place
	Name        string
	Metrics     string
	HDFS        string
	SessionFile string
	BearersOnly bool
	Logger      *slog.Logger

	// Transferred returns the totals of the bytes read from datanodes and written to them.
	Transferred func() (read, written uint64)
	// OnExpired is called when the session has lost its leases, locks and held files.
	// It runs before any later reply is delivered, so it must not wait for one.
	OnExpired func()
	// OnWanted is told of the files whose leases and cached locks other clients wait for. It must not wait.
	OnWanted func(leases, locks []uint64)
	// Holder, if set, keeps the client's delegations.
	Holder Holder
}

// Holder is the client's end of rpc/delegation.proto. Its methods must not wait, or call the session.
type Holder interface {
	// Obey is called before the replies that came with the notices are delivered.
	Obey(*rpc.Notices)
	// Report is called for each message that is about to be sent. It may return nil.
	Report() *rpc.HolderReport
	// Forget is called when a stream has ended, before the next is used.
	Forget()
}

// Session is a client's connection to the namenodes. It is safe for concurrent use.
type Session struct {
	config     Config
	dispatcher *dispatcher
	finder     *leaderFinder

	cluster        atomic.Pointer[rpc.ClusterInfo]
	started        atomic.Uint64 // counts the calls of Start
	clusterChanged wake.Signal   // wakes membership

	ctx        context.Context // ends at Close
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

// New returns a session that does nothing until Connect is called.
func New(config Config) *Session {
	s := &Session{config: config, clusterChanged: wake.New()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.dispatcher = newDispatcher(loadIdentity(config.SessionFile, config.Logger), config.Transferred, config.OnExpired)
	s.dispatcher.holder = config.Holder
	s.finder = &leaderFinder{config: &s.config, cluster: s.Cluster, sessionID: s.ID}
	return s
}

// Connect returns at once. From then until Close, the session keeps a stream to the leader.
func (s *Session) Connect() {
	watchdog := &watchdog{dispatcher: s.dispatcher, finder: s.finder, cluster: s.Cluster}
	membership := &membership{config: &s.config, session: s, changed: s.clusterChanged}
	s.goroutines.Go(func() { watchdog.run(s.ctx) })
	s.goroutines.Go(func() { membership.run(s.ctx) })
	s.goroutines.Go(func() {
		for s.ctx.Err() == nil {
			if stream := s.finder.find(s.ctx); stream != nil {
				s.serve(stream)
			}
		}
	})
}

// serve uses a new stream until it breaks.
func (s *Session) serve(stream *stream) {
	defer stream.cancel()
	s.receive(stream.first)
	s.dispatcher.attach(stream)
	s.finder.forgetFailure() // after attach: see awaitLeader
	err := stream.Serve(func(replies *rpc.Replies) {
		stream.noteMessage(replies)
		s.receive(replies)
	})
	s.config.Logger.Debug("lost the namenode", "error", err)
	s.dispatcher.detach()
}

// receive handles a message from the leader.
func (s *Session) receive(replies *rpc.Replies) {
	if replies.Cluster != nil {
		s.cluster.Store(replies.Cluster)
		s.clusterChanged.Raise()
		s.dispatcher.activity.Raise() // lease_timeout may be shorter now
	}
	s.dispatcher.deliver(replies)
	if len(replies.WantedLeases)+len(replies.WantedLocks) > 0 {
		s.config.OnWanted(replies.WantedLeases, replies.WantedLocks)
	}
}

// Close ends the session, if the leader can be reached in time. Calls that have no reply fail.
func (s *Session) Close() {
	if s.ID() != 0 && s.dispatcher.currentStream() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), ConnectTimeout)
		_, _ = s.Do(ctx, &rpc.Request{Op: &rpc.Request_EndSession{EndSession: &rpc.EndSession{}}}) // else it expires
		cancel()
	}
	s.stop()
	s.goroutines.Wait()
	s.dispatcher.close()
	s.finder.close()
}

// Do sends a request and waits for the reply. If ctx ends first, a change may still apply.
func (s *Session) Do(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	return WaitOrAbandon(ctx, s.Start(ctx, request))
}

// Start sends a request without waiting for the reply. The call owns the request, and
// continues after ctx has ended. Start may block on the socket, so do not hold a mutex.
func (s *Session) Start(ctx context.Context, request *rpc.Request) Call {
	call := s.newCall(ctx, request)
	s.started.Add(1)
	s.dispatcher.start(call)
	return call
}

// Post queues a change whose reply nobody waits for yet. It is sent with the next change, and shares
// that one's sync, or alone after a few milliseconds. Post is safe to call under a mutex.
func (s *Session) Post(ctx context.Context, request *rpc.Request) Call {
	call := s.newCall(ctx, request)
	s.dispatcher.post(call)
	return call
}

func (s *Session) newCall(ctx context.Context, request *rpc.Request) *call {
	if request.Caller == nil {
		request.Caller = CallerOf(ctx)
	}
	if s.config.BearersOnly {
		request.Caller = asBearer(request.Caller)
	}
	request.Caller = withValidUTF8(request.Caller)
	call := newCall(request)
	call.dispatcher, call.requiredID = s.dispatcher, requiredID(ctx)
	return call
}

// Ping sends a message, if there is a stream, even if no request is due. It may block on the socket.
func (s *Session) Ping() { s.dispatcher.ping() }

// AwaitChanges waits until every change that was started or posted so far has a reply.
func (s *Session) AwaitChanges(ctx context.Context) error {
	for _, call := range s.dispatcher.sendAllChanges() {
		_, _ = call.Wait(ctx) // a failure is for whoever started the call
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// ID returns the session's id. It is 0 until the first change, and again after an expiry.
func (s *Session) ID() uint64 { return s.dispatcher.identity.id.Load() }

// IsRenewed says whether the leader heard from the client so recently that the
// session cannot have expired without the client knowing.
func (s *Session) IsRenewed() bool {
	return time.Since(s.dispatcher.lastRenewal()) < settings.LeaseTimeout.Get(s.Cluster().GetSettings())/2
}

// Cluster returns the leader's latest description of the cluster, or nil before the first.
func (s *Session) Cluster() *rpc.ClusterInfo { return s.cluster.Load() }

// Requests returns how many requests the session has made.
func (s *Session) Requests() uint64 { return s.dispatcher.requests() }

// RoundTrips is Requests without those that were posted, as nobody waits for those.
func (s *Session) RoundTrips() uint64 { return s.started.Load() }

// Connected returns nil while there is a stream to the leader, and otherwise the reason.
func (s *Session) Connected() error {
	failure := s.finder.lastFailure()
	if s.dispatcher.currentStream() != nil {
		return nil
	}
	return explainNoLeader(failure)
}

// AwaitLeader waits a few seconds for a stream to the leader.
func (s *Session) AwaitLeader(ctx context.Context) error {
	_, err := s.awaitLeader(ctx)
	return err
}

func (s *Session) awaitLeader(ctx context.Context) (*namenode, error) {
	start := time.Now()
	for {
		// The failure is read first, because it is forgotten as soon as there is a stream.
		failure := s.finder.lastFailure()
		stream, attached := s.dispatcher.streamOrSignal()
		if stream != nil {
			return stream.namenode, nil
		}
		if ctx.Err() != nil || time.Since(start) >= leaderWaitLimit(failure, len(s.config.Namenodes)) {
			return nil, explainNoLeader(failure)
		}
		select {
		case <-attached:
		case <-time.After(checkInterval):
		case <-ctx.Done():
		case <-s.ctx.Done():
			return nil, ErrClosed
		}
	}
}

// currentLeader returns the namenode that the stream goes to, or nil.
func (s *Session) currentLeader() *namenode {
	if stream := s.dispatcher.currentStream(); stream != nil {
		return stream.namenode
	}
	return nil
}

// checkLeaderSoon wakes the watchdog, which is slow to notice a silent leader while no call waits.
func (s *Session) checkLeaderSoon() { s.dispatcher.activity.Raise() }
