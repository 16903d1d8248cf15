package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"dfs/internal/settings"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// watchInterval is how often the leader is checked on while calls wait.
	watchInterval = 200 * time.Millisecond
	// silentPings unanswered in a row make the client look for another leader.
	// Counting pings, not time, spares a leader when it is the client that was paused.
	silentPings = 5
	// deadPings unanswered make it dial again even where there is no other.
	deadPings  = 100
	retryPause = 25 * time.Millisecond
)

// namenode is one that may lead.
type namenode struct {
	endpoint *rpc.Endpoint
	conn     *grpc.ClientConn // for its gRPC services; dialled when first used
}

// stream is a session stream that the leader has accepted.
type stream struct {
	*transport.ClientSession
	namenode *namenode
	cancel   context.CancelFunc
	first    *rpc.Replies
	others   map[string]*namenode // the namenodes that were known when it began, but for its own
	silent   atomic.Int32         // checks since the leader last spoke
	// unconfirmed counts the checks since it last showed that a majority follows it.
	unconfirmed atomic.Int32
	searching   atomic.Bool // for a leader among the others
}

// run keeps a stream to the leader until ctx ends.
func (s *session) run(ctx context.Context) {
	namenodes := map[string]*namenode{}
	var background sync.WaitGroup
	background.Go(func() { s.watch(ctx, &background) })
	background.Go(func() { s.keepUp(ctx) })
	for ctx.Err() == nil {
		s.dialNamenodes(namenodes)
		if stream := s.findLeader(ctx, namenodes); stream != nil {
			stream.others = maps.Clone(namenodes)
			delete(stream.others, stream.namenode.endpoint.Describe())
			s.serve(stream)
		}
	}
	background.Wait()
	for _, namenode := range namenodes {
		_ = namenode.conn.Close()
	}
	close(s.stopped)
}

// dialNamenodes adds the namenodes that the cluster has named to those configured.
func (s *session) dialNamenodes(namenodes map[string]*namenode) {
	for _, endpoint := range slices.Concat(s.config.Namenodes, s.cluster.Load().GetNamenodes(), s.filedNamenodes()) {
		if namenodes[endpoint.Describe()] != nil {
			continue
		}
		conn, err := transport.ConnectNamenode(s.config.Keys, endpoint)
		if err != nil {
			s.note(endpoint.Describe(), err)
			continue
		}
		namenodes[endpoint.Describe()] = &namenode{endpoint: endpoint, conn: conn}
	}
}

// findLeader asks every namenode at once, so that a silent one delays nothing.
func (s *session) findLeader(ctx context.Context, namenodes map[string]*namenode) *stream {
	found := make(chan *stream, len(namenodes))
	cancels := map[*namenode]context.CancelFunc{}
	var seekers sync.WaitGroup
	for _, namenode := range namenodes {
		ctx, cancel := context.WithCancel(ctx)
		cancels[namenode] = cancel
		seekers.Go(func() {
			if stream := s.seek(ctx, namenode); stream != nil {
				stream.cancel = cancel
				found <- stream
			}
		})
	}
	leader := s.awaitLeader(ctx, found, namenodes)
	if leader != nil {
		delete(cancels, leader.namenode)
	}
	for _, cancel := range cancels {
		cancel()
	}
	seekers.Wait()
	return leader
}

// awaitLeader returns nil if the client file names a namenode that is not being asked.
func (s *session) awaitLeader(ctx context.Context, found <-chan *stream, namenodes map[string]*namenode) *stream {
	for {
		select {
		case leader := <-found:
			return leader
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
			if slices.ContainsFunc(s.filedNamenodes(), func(filed *rpc.Endpoint) bool { return namenodes[filed.Describe()] == nil }) {
				return nil
			}
		}
	}
}

// seek greets one namenode until it leads.
func (s *session) seek(ctx context.Context, namenode *namenode) *stream {
	for pause := retryPause; ; pause = min(pause+retryPause, watchInterval) {
		stream, err := s.greet(ctx, namenode)
		if err == nil {
			return stream
		}
		if ctx.Err() == nil {
			s.note(namenode.endpoint.Describe(), err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *session) greet(ctx context.Context, namenode *namenode) (*stream, error) {
	opened, err := transport.DialSession(ctx, s.config.Keys, namenode.endpoint)
	if err != nil {
		return nil, err
	}
	hello := &rpc.Hello{Protocol: rpc.Protocol, Cluster: s.config.Cluster, Place: s.config.Place, Name: s.config.Name, Metrics: s.config.Metrics}
	hello.KnowsProvisional = true
	if known := s.cluster.Load(); known != nil {
		hello.Cluster = known.Id
	}
	s.mu.Lock()
	greeting := &rpc.Requests{Hello: hello, Session: s.id}
	s.mu.Unlock()
	_ = opened.Send(greeting) // a failure shows when receiving
	first, err := opened.Recv()
	return &stream{ClientSession: opened, namenode: namenode, first: first}, err
}

// note remembers the most telling reason for having no leader.
func (s *session) note(namenode string, err error) {
	cause := rpc.AsError(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	// That one namenode runs and does not lead tells more than that another is down.
	if s.trouble == nil || transient(s.trouble) && (cause.Code != rpc.Code_UNAVAILABLE || s.trouble.Code != rpc.Code_NOT_LEADER) {
		s.trouble = rpc.Errorf(cause.Code, "namenode %s: %v", namenode, cause)
		if !transient(cause) {
			s.config.Logger.Warn("refused by a namenode, or refusing it", "namenode", namenode, "error", cause)
		}
	}
}

func transient(err error) bool {
	code := rpc.CodeOf(err)
	return code == rpc.Code_UNAVAILABLE || code == rpc.Code_NOT_LEADER
}

// unreachable says why calls get no reply. The session's lock is held.
func (s *session) unreachable() *rpc.Error {
	switch {
	case s.stream != nil:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the cluster is still starting: see dfs status")
	case s.trouble == nil:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "no namenode answers: is the cluster running?")
	case transient(s.trouble):
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "no namenode leads: is the cluster running? (%v)", s.trouble)
	}
	return s.trouble
}

// serve sends every unanswered call on a new stream, and receives until it breaks.
func (s *session) serve(stream *stream) {
	defer stream.cancel()
	s.receive(stream.first)

	s.mu.Lock()
	s.queries, s.sent = s.queries[:0], 0
	for _, id := range slices.Sorted(maps.Keys(s.calls)) {
		if call := s.calls[id]; call == s.opening || !call.request.IsChange() {
			s.queries = append(s.queries, call)
		}
	}
	s.stream, s.trouble = stream, nil
	close(s.linked)
	s.flushAside()
	s.mu.Unlock()

	err := stream.Serve(func(replies *rpc.Replies) {
		stream.silent.Store(0)
		if !replies.Unconfirmed {
			stream.unconfirmed.Store(0)
		}
		s.receive(replies)
	})
	s.config.Logger.Debug("lost the namenode", "error", err)

	s.mu.Lock()
	s.stream, s.linked = nil, make(chan struct{})
	s.mu.Unlock()
}

// watch renews the session, gives up on a silent leader, and ends the calls that
// have waited for io_timeout. An idle client wakes only to renew.
func (s *session) watch(ctx context.Context, senders *sync.WaitGroup) {
	for {
		s.mu.Lock()
		idle := len(s.calls) == 0 && (s.stream == nil || s.stream.unconfirmed.Load() < 2)
		s.dozing = idle
		s.mu.Unlock()
		if idle {
			select {
			case <-s.busy:
			case <-time.After(min(settings.LeaseTimeout.Get(s.cluster.Load().GetSettings())/10, 3*time.Second)):
			case <-ctx.Done():
			}
		}
		select {
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return
		}
		s.timeOut()
		s.check(ctx, senders)
	}
}

func (s *session) check(ctx context.Context, senders *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == nil {
		return
	}
	if silent := s.stream.silent.Add(1); silent > deadPings || silent > silentPings && len(s.cluster.Load().GetNamenodes()) > 1 {
		s.stream.cancel()
		return
	}
	if stream := s.stream; stream.unconfirmed.Add(1) > silentPings && len(stream.others) > 0 && !stream.searching.Swap(true) {
		senders.Go(func() { s.searchBeside(ctx, stream) })
	}
	s.ping = true
	senders.Go(func() { // sending to a silent leader can block
		s.mu.Lock()
		s.flushAndUnlock()
	})
}

// searchBeside looks for another leader while a stream's own is alive but unconfirmed,
// and ends the stream if there is one. To hang up sooner would not do: on a slow
// disk, each new stream would log its changes again, and none would see the replies.
func (s *session) searchBeside(ctx context.Context, current *stream) {
	defer current.searching.Store(false)
	ctx, cancel := context.WithTimeout(ctx, silentPings*watchInterval)
	defer cancel()
	if s.findLeader(ctx, current.others) != nil {
		current.cancel()
	}
}

func (s *session) timeOut() {
	limit := settings.IOTimeout.Get(s.cluster.Load().GetSettings())
	var lost uint64
	s.mu.Lock()
	for _, call := range s.calls {
		if limit > 0 && time.Since(call.started) > limit {
			s.fail(call, s.unreachable())
			if call.session == s.id {
				lost = s.id
			}
		}
	}
	s.mu.Unlock()
	if lost != 0 {
		// Nobody knows what that change did to the session's leases, so let it lapse.
		s.expire(lost)
	}
}
