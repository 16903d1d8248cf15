package frontend

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/nn/activity"
	"dfs/nn/delegation"
	"dfs/nn/leader"
	"dfs/nn/trust"
	"dfs/rpc"
)

// helloTimeout is how long a client may keep a new stream without sending anything.
const helloTimeout = 10 * time.Second

// connection serves one client, with two goroutines. The receiver answers queries and proposes
// changes. The goroutine that called Serve answers the changes, and sends all other messages.
type connection struct {
	*Frontend
	stream    Stream
	identity  rpc.Identity
	principal string
	hello     *rpc.Hello
	client    *activity.Client
	session   atomic.Uint64 // the last live one that the client named

	holder   *delegation.Holder
	pending  pendingChanges
	released releasedReplies
	inline   inlineProposer

	sendMu sync.Mutex // held during stream.Send

	proposeMu sync.Mutex  // keeps changes in order, and guards held
	held      []*rpc.Edit // the changes that wait for the cluster to start
}

// Serve serves a stream until it breaks, the term ends, or ctx does. It then closes the stream.
// Peer is who is at its other end. Leading returns the current term's frontend, and may wait for one.
func Serve(ctx context.Context, stream Stream, peer rpc.Identity, leading func(context.Context) (*Frontend, error)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, stream.Close)
	first, err := receiveFirst(stream)
	if err != nil {
		return
	}
	f, err := admitClient(ctx, peer, first.GetHello(), leading)
	if err != nil {
		_ = stream.Send(lastMessage(ctx, err))
		return
	}
	c := f.newConnection(stream, peer, first.Hello)
	defer c.holder.Close()
	defer c.useSession(0)
	var receivers sync.WaitGroup
	_ = c.send(lastMessage(ctx, c.run(ctx, first.Session, &receivers)))
	cancel()
	receivers.Wait()
}

func receiveFirst(stream Stream) (*rpc.Requests, error) {
	defer time.AfterFunc(helloTimeout, stream.Close).Stop()
	for {
		if first, err := stream.Next(); first != nil || err != nil {
			return first, err
		}
		if err := stream.Await(false); err != nil {
			return nil, err
		}
	}
}

// admitClient returns the frontend that serves a new stream, or why none does.
func admitClient(ctx context.Context, peer rpc.Identity, hello *rpc.Hello, leading func(context.Context) (*Frontend, error)) (*Frontend, error) {
	if err := trust.RequireMember(peer); err != nil {
		return nil, err
	}
	if err := rpc.CheckProtocol("the client", hello.GetProtocol()); err != nil {
		return nil, err
	}
	f, err := leading(ctx)
	if err != nil {
		return nil, err
	}
	if cluster := f.State.Cluster(); hello.Cluster != "" && hello.Cluster != cluster {
		return nil, rpc.Errorf(rpc.Code_INVALID, "it belongs to cluster %s, not to %s: check the client file", cluster, hello.Cluster)
	}
	if err := f.Trust.Admit(peer); err != nil {
		return nil, err
	}
	if err := f.awaitEarlierHolders(ctx); err != nil {
		return nil, err
	}
	return f, f.Term.Barrier(ctx)
}

func (f *Frontend) newConnection(stream Stream, peer rpc.Identity, hello *rpc.Hello) *connection {
	c := &connection{Frontend: f, stream: stream, identity: peer, principal: peer.Principal(), hello: hello}
	c.holder, c.pending.ready, c.released.querySlots = f.Delegations.NewHolder(), wake.New(), make(chan struct{}, maxParkedQueries)
	c.inline.init(f.Log, stream, &c.pending, c.proposeChanges)
	return c
}

// lastMessage says why a stream ends. If the namenode is stopping, the client must
// look for the next leader, and not take an interrupted wait for a refusal.
func lastMessage(ctx context.Context, cause error) *rpc.Replies {
	if ctx.Err() != nil {
		cause = leader.ErrNotLeader
	}
	return &rpc.Replies{End: rpc.AsError(cause)}
}

// run answers the hello, starts the receiver, and returns why the stream must end.
func (c *connection) run(ctx context.Context, session uint64, receivers *sync.WaitGroup) (err error) {
	c.client = c.Activity.Connect(c.identity, c.hello)
	defer c.Activity.Disconnect(c.client)
	changed, delayed := c.ClusterChanged.Next(), c.delayed.Next()
	if err := c.send(&rpc.Replies{Cluster: c.Trust.DescribeCluster(c.identity, c.hello), Expired: c.renew(session)}); err != nil {
		return err
	}
	broken := make(chan error, 1)
	receive := func() {
		if err := c.receive(ctx); !errors.Is(err, errReplaced) {
			select {
			case broken <- err:
			default:
			}
		}
	}
	receivers.Go(receive)

	started, termEnded := c.SafeMode.Started(), c.Term.Context().Done()
	for err == nil {
		select {
		case <-c.pending.ready:
			err = cmp.Or(c.answerChanges(), c.sendReleased())
		case <-c.holder.Ready():
			err = c.flushNotices()
		case <-c.inline.overdue():
			c.pending.watched.Store(false)
			receivers.Go(receive)
			err = c.answerChanges()
		case <-changed:
			changed = c.ClusterChanged.Next()
			err = c.send(&rpc.Replies{Cluster: c.Trust.DescribeCluster(c.identity, c.hello)})
		case <-delayed:
			delayed = c.delayed.Next()
			err = c.send(&rpc.Replies{Unconfirmed: true})
		case <-started:
			started = nil
			err = c.proposeChanges(nil)
		case <-termEnded:
			err = leader.ErrNotLeader
		case err = <-broken:
		}
	}
	return err
}

// renew renews a session. If the session has expired instead, renew returns it.
func (c *connection) renew(session uint64) (expired uint64) {
	if session == 0 || !c.State.OwnsSession(c.principal, session) {
		return session
	}
	c.sessions.renew(session)
	c.useSession(session)
	return 0
}

func (c *connection) send(replies *rpc.Replies) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if err := c.sendNotices(replies); err != nil {
		return err
	}
	return c.stream.Send(replies)
}
