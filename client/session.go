package client

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/datanodes"
	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport/eager"
)

// postDelay is how long a posted change waits for company.
const postDelay = 3 * time.Millisecond

// session keeps every request until it has a reply, and sends it again on each
// new stream. stream.go finds the leader and keeps a stream to it.
type session struct {
	config    Config
	meter     *datanodes.Meter
	onExpired func()
	file      *os.File // the session file, or nil
	cluster   atomic.Pointer[rpc.ClusterInfo]
	stop      context.CancelFunc
	stopped   chan struct{}
	busy      wake.Signal // wakes the watchdog when the first call starts, or the settings change
	informed  wake.Signal // wakes keepUp when cluster changes

	waiters                 atomic.Int32
	queryWaits, changeWaits eager.Poller

	mu       sync.Mutex
	id       uint64    // 0 until a change needs one, and again after it expires
	previous uint64    // a session that nobody will renew, for the next to end
	opening  *call     // the StartSession that changes are waiting for
	renewed  time.Time // when the latest call that the leader has answered began
	lastID   uint64
	calls    map[uint64]*call // every call that has no reply
	queries  []*call          // not yet sent on this stream
	// changes runs, in order, from the oldest one that has no reply. The first
	// `sent` have gone out on this stream, and the first `urgent` should.
	changes      []*call
	sent, urgent int
	postTimer    *time.Timer
	stream       *stream       // nil while there is no leader
	linked       chan struct{} // closed while there is one
	trouble      *rpc.Error    // why there is none
	sending      bool          // some goroutine is in flush
	ping         bool          // flush must send, even if it has nothing to say
	dozing       bool          // the watchdog is waiting for a call
	closed       bool
	// What the meter read when the last batch went.
	toldRead, toldWritten uint64
}

func newSession(config Config, meter *datanodes.Meter, onExpired func()) *session {
	ctx, stop := context.WithCancel(context.Background())
	s := &session{
		config:      config,
		meter:       meter,
		onExpired:   onExpired,
		stop:        stop,
		stopped:     make(chan struct{}),
		busy:        wake.New(),
		informed:    wake.New(),
		queryWaits:  eager.Poller{Moment: eager.ForReply},
		changeWaits: eager.Poller{Moment: eager.ForReply},
		calls:       map[uint64]*call{},
		linked:      make(chan struct{}),
	}
	s.postTimer = time.AfterFunc(postDelay, func() {
		s.mu.Lock()
		s.urgent = len(s.changes)
		s.flushAndUnlock()
	})
	s.recall()
	go s.run(ctx)
	return s
}

func (s *session) newCall(request *rpc.Request) *call {
	poller := &s.queryWaits
	if request.IsChange() {
		poller = &s.changeWaits
	}
	return &call{from: s, poller: poller, request: request, size: proto.Size(request), started: time.Now(), done: make(chan struct{})}
}

// current returns the session's id, or 0 if there is none.
func (s *session) current() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// isRenewed says that the leader heard from the client so lately that the session
// cannot have expired unheard. A reply's arrival proves nothing: it may have waited
// in the socket while the process was stopped.
func (s *session) isRenewed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.renewed) < settings.LeaseTimeout.Get(s.cluster.Load().GetSettings())/2
}

type sessionKey struct{}

// withinSession has the changes that are started with the context fail, where they
// would have been made under a later session. An id of 0 allows any.
func withinSession(ctx context.Context, id uint64) context.Context {
	return context.WithValue(ctx, sessionKey{}, id)
}

func requiredSession(ctx context.Context) uint64 {
	id, _ := ctx.Value(sessionKey{}).(uint64)
	return id
}

// start queues a request. See call for only.
func (s *session) start(request *rpc.Request, lazy bool, only uint64) *call {
	if s.config.BearersOnly {
		request.Caller = asBearer(request.Caller)
	}
	request.Caller = sendable(request.Caller)
	call := s.newCall(request)
	call.only = only
	s.mu.Lock()
	switch {
	case s.closed:
		s.fail(call, errClosed)
	case call.size > rpc.MaxRequest:
		s.fail(call, rpc.Errorf(rpc.Code_TOO_BIG, "a request of %d bytes is over the limit of %d", call.size, rpc.MaxRequest))
	case !request.IsChange():
		s.number(call)
		s.queries = append(s.queries, call)
	case lazy:
		if s.urgent == len(s.changes) {
			s.postTimer.Reset(postDelay)
		}
		s.number(call)
		s.changes = append(s.changes, call)
	default:
		s.queueChange(call)
	}
	s.flushAndUnlock()
	return call
}

// sendable returns a caller whose strings are UTF-8. Any other would fail to be
// encoded, and end the stream for every call, each time that it was sent.
func sendable(caller *rpc.Caller) *rpc.Caller {
	if utf8.ValidString(caller.GetName()) && utf8.ValidString(caller.GetToken()) {
		return caller
	}
	caller = proto.CloneOf(caller)
	if caller.Name = strings.ToValidUTF8(caller.Name, "?"); caller.Token != nil {
		caller.Token = new(strings.ToValidUTF8(*caller.Token, "?"))
	}
	return caller
}

var errClosed = rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the client is closed")

func (s *session) number(call *call) {
	if s.dozing {
		s.dozing = false
		s.busy.Raise()
	}
	s.lastID++
	call.request.Id = s.lastID
	s.calls[s.lastID] = call
}

func (s *session) queueChange(call *call) {
	if s.urgent < len(s.changes) {
		s.postTimer.Stop()
	}
	s.number(call)
	s.changes = append(s.changes, call)
	s.urgent = len(s.changes)
}

func (s *session) finish(call *call, reply *rpc.Reply) {
	delete(s.calls, call.request.Id)
	if call == s.opening {
		s.opening = nil
	}
	call.reply = reply
	close(call.done)
}

func (s *session) fail(call *call, err *rpc.Error) { s.finish(call, &rpc.Reply{Error: err}) }

// abandon drops a call that nobody waits for, unless it is a change that may have applied.
func (s *session) abandon(call *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.reply == nil && call.session == 0 {
		s.fail(call, rpc.Errorf(rpc.Code_INTERRUPTED, "interrupted"))
	}
}

// flushAndUnlock sends what is due. Callers send for themselves, which saves a
// hand-off; those who come meanwhile leave their requests to the one who is sending.
func (s *session) flushAndUnlock() {
	defer s.mu.Unlock()
	if s.sending {
		return
	}
	s.sending = true
	for s.stream != nil {
		stream, batch := s.stream, s.nextBatch()
		if len(batch.Requests) == 0 && !s.ping {
			break
		}
		s.ping = false
		s.tellTraffic(batch)
		s.mu.Unlock()
		_ = stream.Send(batch) // a failure shows when receiving
		s.mu.Lock()
	}
	s.sending = false
}

func (s *session) nextBatch() *rpc.Requests {
	for len(s.changes) > 0 && s.changes[0].reply != nil {
		s.changes[0] = nil
		s.changes, s.sent, s.urgent = s.changes[1:], max(s.sent-1, 0), max(s.urgent-1, 0)
	}
	batch := &rpc.Requests{Session: s.id, Floor: s.lastID + 1}
	if len(s.changes) > 0 {
		batch.Floor = s.changes[0].request.Id
		if s.id == 0 && s.opening == nil {
			s.opening = s.newCall(&rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{Replaces: s.previous}}})
			s.number(s.opening)
			s.queries = append(s.queries, s.opening)
		}
	}

	size := 0
	add := func(call *call) {
		if call.reply == nil {
			call.sends++
			size += call.size
			batch.Requests = append(batch.Requests, call.request)
		}
	}
	taken := 0
	for ; taken < len(s.queries) && size < rpc.MaxRequest; taken++ {
		add(s.queries[taken])
	}
	s.queries = slices.Delete(s.queries, 0, taken)
	for ; s.id != 0 && s.sent < min(s.urgent, rpc.MaxChanges) && size < rpc.MaxRequest; s.sent++ {
		call := s.changes[s.sent]
		switch {
		case call.reply != nil:
		case call.session != 0 && call.session != s.id:
			s.fail(call, errUnknownOutcome)
		case call.only != 0 && call.only != s.id:
			s.fail(call, errExpired)
		default:
			call.session = s.id
			add(call)
		}
	}
	return batch
}

var errUnknownOutcome = rpc.Errorf(rpc.Code_SESSION_EXPIRED,
	"the client was out of touch for longer than lease_timeout, and cannot tell whether this change was made")

// close ends the session, if the leader can be reached in time.
func (s *session) close() {
	s.mu.Lock()
	open := s.id != 0 && s.stream != nil && !s.closed
	s.mu.Unlock()
	if open {
		ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
		_, _ = s.start(&rpc.Request{Op: &rpc.Request_EndSession{EndSession: &rpc.EndSession{}}}, false, 0).wait(ctx)
		cancel()
	}
	s.stop()
	<-s.stopped

	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	_ = s.file.Close() // it is only a hint
	s.postTimer.Stop()
	for _, call := range s.calls {
		s.fail(call, errClosed)
	}
}
