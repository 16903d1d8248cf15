package nn

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/rpc"
)

// clientStream serves one client. Its receiving goroutine answers queries and
// proposes changes; the stream's first goroutine answers changes once they apply.
type clientStream struct {
	*term
	stream    *rpc.ServerSession
	identity  rpc.Identity
	principal string
	place     *rpc.Place
	visitor   *visitor

	sendMu sync.Mutex

	// proposeMu keeps changes in order. held waits for the cluster to start.
	proposeMu sync.Mutex
	held      []*rpc.Edit

	mu       sync.Mutex
	unsent   int       // changes that have come, and not been answered
	outcomes []outcome // those of them that have applied
	wake     wake.Signal
}

type outcome struct {
	edit     *rpc.ClientEdit
	reply    *rpc.Reply
	proposed int64 // 0 if it was refused instead
}

// serveSession serves a stream until it breaks, the term ends, or ctx does.
func (s *server) serveSession(ctx context.Context, stream *rpc.ServerSession) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, stream.Close)
	greeting, err := stream.Recv()
	if err != nil {
		return
	}
	c, err := s.greet(ctx, stream, greeting.GetHello())
	if err != nil {
		_ = stream.Send(&rpc.Replies{End: rpc.AsError(err)})
		return
	}
	var receiver sync.WaitGroup
	_ = c.send(&rpc.Replies{End: rpc.AsError(c.run(ctx, greeting, &receiver))})
	cancel()
	receiver.Wait()
}

// run returns why the stream must end.
func (c *clientStream) run(ctx context.Context, greeting *rpc.Requests, receiver *sync.WaitGroup) (err error) {
	c.visitor = c.activity.arrive(c.identity, greeting.GetHello())
	defer c.activity.depart(c.visitor)
	news := c.news.next()
	if err := c.send(&rpc.Replies{Cluster: c.clusterInfo(), Expired: c.renew(greeting.Session)}); err != nil {
		return err
	}
	broken := make(chan error, 1)
	receiver.Go(func() { broken <- c.receive(ctx) })

	for started := c.started; err == nil; {
		select {
		case <-c.wake:
			err = c.answerChanges()
		case <-news:
			news = c.news.next()
			err = c.send(&rpc.Replies{Cluster: c.clusterInfo()})
		case <-started:
			started = nil
			err = c.proposeChanges(nil)
		case <-c.ctx.Done():
			err = errNotLeader
		case err = <-broken:
		}
	}
	return err
}

func (s *server) greet(ctx context.Context, stream *rpc.ServerSession, hello *rpc.Hello) (*clientStream, error) {
	identity := stream.Peer
	if err := requireMember(identity); err != nil {
		return nil, err
	}
	if err := rpc.CheckProtocol("the client", hello.GetProtocol()); err != nil {
		return nil, err
	}
	t, err := s.awaitLead(ctx, time.Second)
	if err != nil {
		return nil, err
	}
	if cluster := s.state.cluster(); hello.Cluster != "" && hello.Cluster != cluster {
		return nil, rpc.Errorf(rpc.Code_INVALID, "it belongs to cluster %s, not to %s: check the client file", cluster, hello.Cluster)
	}
	if err := t.adopt(identity); err != nil {
		return nil, err
	}
	c := &clientStream{term: t, stream: stream, identity: identity, principal: identity.Principal(), place: hello.Place, wake: wake.New()}
	return c, t.log.Barrier(ctx)
}

func (s *server) clusterInfo() *rpc.ClusterInfo {
	info := &rpc.ClusterInfo{Id: s.state.cluster(), Settings: s.state.Settings(), Revoked: s.trust.Load().revoked}
	for _, member := range s.log.Members() {
		info.Namenodes = append(info.Namenodes, member.Endpoint)
	}
	return info
}

// renew renews a session, and returns it if it has expired instead.
func (c *clientStream) renew(session uint64) (expired uint64) {
	if session == 0 || !c.state.owns(c.principal, session) {
		return session
	}
	c.leases.renew(session)
	return 0
}

func (c *clientStream) receive(ctx context.Context) error {
	for {
		batch, err := c.stream.Recv()
		if err != nil {
			return err
		}
		if err := c.serve(ctx, batch); err != nil {
			return err
		}
	}
}

func (c *clientStream) serve(ctx context.Context, batch *rpc.Requests) error {
	if expired := c.renew(batch.Session); expired != 0 || len(batch.Requests) == 0 {
		if err := c.send(&rpc.Replies{Expired: expired}); err != nil {
			return err
		}
	}
	var changes []*rpc.Edit
	var refusals []*rpc.Reply
	queries := batch.Requests[:0]
	for _, request := range batch.Requests {
		if err := c.authenticate(c.identity, request); err != nil {
			refusals = append(refusals, &rpc.Reply{Id: request.Id, Error: rpc.AsError(err)})
			continue
		}
		if test := request.GetTestLock(); test != nil {
			test.Session = batch.Session
		}
		if !request.IsChange() {
			queries = append(queries, request)
			continue
		}
		edit := &rpc.ClientEdit{Session: batch.Session, Floor: batch.Floor, Request: request, Principal: c.principal}
		if request.GetStartSession() != nil {
			edit.Session = randomID()
		}
		changes = append(changes, &rpc.Edit{Op: &rpc.Edit_Client{Client: edit}})
	}
	c.activity.count(c.visitor, len(queries), len(changes), batch)
	for replies := range slices.Chunk(refusals, rpc.MaxChanges) {
		if err := c.send(&rpc.Replies{Replies: replies}); err != nil {
			return err
		}
	}
	if len(changes) > 0 {
		if err := c.admit(ctx, len(changes)); err != nil {
			return err
		}
		if err := c.proposeChanges(changes); err != nil {
			return err
		}
	}
	return c.answerQueries(ctx, queries)
}

// admit bounds the changes that this stream, and all together, have under way.
func (c *clientStream) admit(ctx context.Context, changes int) error {
	c.mu.Lock()
	c.unsent += changes
	tooMany := c.unsent > 2*rpc.MaxChanges
	c.mu.Unlock()
	if tooMany {
		return rpc.Errorf(rpc.Code_INVALID, "a client may have %d changes under way", rpc.MaxChanges)
	}
	return c.log.WaitForRoom(ctx)
}

func (c *clientStream) proposeChanges(changes []*rpc.Edit) error {
	c.proposeMu.Lock()
	defer c.proposeMu.Unlock()
	mode := c.safeMode()
	if c.held = append(c.held, changes...); mode == rpc.SafeMode_SAFE_MODE_STARTING {
		return nil
	}
	changes, c.held = c.held, nil
	for _, edit := range changes {
		if refusal := c.checkChange(mode, edit.GetClient().Request); refusal != nil && !c.state.answered(edit.GetClient()) {
			c.applied(edit, &rpc.Reply{Error: refusal})
		} else if err := c.propose(edit, c.applied); err != nil {
			return err
		}
	}
	return nil
}

// applied takes a change's reply to the goroutine that sends it.
func (c *clientStream) applied(edit *rpc.Edit, reply *rpc.Reply) {
	if reply == nil {
		return // the stream ends with the term, and the client sends the change again
	}
	c.mu.Lock()
	c.outcomes = append(c.outcomes, outcome{edit.GetClient(), reply, edit.Time})
	c.mu.Unlock()
	c.wake.Raise()
}

func (c *clientStream) answerChanges() error {
	c.mu.Lock()
	outcomes := c.outcomes
	c.outcomes, c.unsent = nil, c.unsent-len(outcomes)
	c.mu.Unlock()
	now := time.Now().UnixNano()
	return c.answer(len(outcomes), func(i int, batch *rpc.Replies) (*rpc.Request, *rpc.Reply) {
		edit, reply := outcomes[i].edit, outcomes[i].reply
		c.requests.observe(edit.Request, reply, time.Duration(max(0, now-cmp.Or(outcomes[i].proposed, now))))
		if reply.Error.GetCode() == rpc.Code_SESSION_EXPIRED {
			batch.Expired = c.renew(edit.Session)
		}
		return edit.Request, reply
	})
}

func (c *clientStream) answerQueries(ctx context.Context, queries []*rpc.Request) error {
	if len(queries) == 0 {
		return nil
	}
	began := time.Now()
	if err := c.log.Barrier(ctx); err != nil {
		return err
	}
	return c.answer(len(queries), func(i int, _ *rpc.Replies) (*rpc.Request, *rpc.Reply) {
		reply := c.query(queries[i])
		c.requests.observe(queries[i], reply, time.Since(began))
		return queries[i], reply
	})
}

// replyBatch is the size at which a batch of replies goes out without waiting for the rest.
const replyBatch = 256 << 10

// answer completes n replies, and sends them in batches.
func (c *clientStream) answer(n int, next func(int, *rpc.Replies) (*rpc.Request, *rpc.Reply)) error {
	batch, size := new(rpc.Replies), 0
	for i := range n {
		request, reply := next(i, batch)
		reply.Id = request.Id
		c.locate(reply, c.place, request.GetLease().GetAvoid())
		batch.Replies = append(batch.Replies, reply)
		if i < n-1 {
			if size += proto.Size(reply); size < replyBatch {
				continue
			}
		}
		if err := c.send(batch); err != nil {
			return err
		}
		batch, size = new(rpc.Replies), 0
	}
	return nil
}

func (c *clientStream) send(replies *rpc.Replies) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	return c.stream.Send(replies)
}
