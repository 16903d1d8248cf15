package nn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/rpc/transport/eager"
)

// clientStream serves one client. Its receiving goroutine answers queries and
// proposes changes. It answers those too if it sees them apply; else the
// stream's first goroutine does.
type clientStream struct {
	*term
	stream    *transport.ServerSession
	identity  rpc.Identity
	principal string
	place     *rpc.Place
	visitor   *visitor

	sendMu sync.Mutex
	// While crowd is above 0, the receiving goroutine keeps to receiving, so that the
	// client's changes share syncs. It is that goroutine's own.
	crowd    int
	takeover *eager.Takeover // of the receiving goroutine
	// attentive says that it will soon look at the outcomes, so they need wake nobody.
	attentive    atomic.Bool
	outcomeWaits eager.Poller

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

// greetingTime is how long a caller may keep a stream without a word.
const greetingTime = 10 * time.Second

// serveSession serves a stream until it breaks, the term ends, or ctx does.
func (s *server) serveSession(ctx context.Context, stream *transport.ServerSession) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, stream.Close)
	silence := time.AfterFunc(greetingTime, stream.Close)
	greeting, err := stream.Recv()
	if silence.Stop(); err != nil {
		return
	}
	c, err := s.greet(ctx, stream, greeting.GetHello())
	if err != nil {
		_ = stream.Send(farewell(ctx, err))
		return
	}
	var receiver sync.WaitGroup
	_ = c.send(farewell(ctx, c.run(ctx, greeting, &receiver)))
	cancel()
	receiver.Wait()
}

// farewell is a stream's last message. If the namenode is stopping, the client must
// look for the next leader, and not take an interrupted wait for a refusal.
func farewell(ctx context.Context, cause error) *rpc.Replies {
	if ctx.Err() != nil {
		cause = errNotLeader
	}
	return &rpc.Replies{End: rpc.AsError(cause)}
}

// run returns why the stream must end.
func (c *clientStream) run(ctx context.Context, greeting *rpc.Requests, receiver *sync.WaitGroup) (err error) {
	c.visitor = c.activity.arrive(c.identity, greeting.GetHello())
	defer c.activity.depart(c.visitor)
	news, delayed := c.news.next(), c.delayed.next()
	if err := c.send(&rpc.Replies{Cluster: c.describeCluster(c.identity, greeting.GetHello()), Expired: c.renew(greeting.Session)}); err != nil {
		return err
	}
	broken := make(chan error, 1)
	receive := func() {
		if err := c.receive(ctx); !errors.Is(err, errRelieved) {
			select {
			case broken <- err:
			default:
			}
		}
	}
	receiver.Go(receive)

	for started := c.started; err == nil; {
		select {
		case <-c.wake:
			err = c.answerChanges()
		case <-c.takeover.Due:
			c.attentive.Store(false)
			receiver.Go(receive)
			err = c.answerChanges()
		case <-news:
			news = c.news.next()
			err = c.send(&rpc.Replies{Cluster: c.describeCluster(c.identity, greeting.GetHello())})
		case <-delayed:
			delayed = c.delayed.next()
			err = c.send(&rpc.Replies{Unconfirmed: true})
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

func (s *server) greet(ctx context.Context, stream *transport.ServerSession, hello *rpc.Hello) (*clientStream, error) {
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
	if err := t.admit(identity); err != nil {
		return nil, err
	}
	c := &clientStream{term: t, stream: stream, identity: identity, principal: identity.Principal(), place: hello.Place, wake: wake.New(), takeover: eager.NewTakeover()}
	c.outcomeWaits.Moment = eager.ForReply
	return c, t.log.Barrier(ctx)
}

func (s *server) clusterInfo() *rpc.ClusterInfo {
	info := &rpc.ClusterInfo{Id: s.state.cluster(), Settings: s.state.Settings(), Level: uint32(s.state.level())}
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
