package editlog

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

const (
	// liveFor is how long after its last message a member counts as live.
	liveFor = 2 * electionTimeout
	// redialAfter is how long a silent peer's link is kept. TCP could take much
	// longer to notice that a network has come back, or that a machine has not.
	redialAfter = 5 * time.Second
)

// peer is what Run's goroutine knows of another member. A nil one has not been heard from.
type peer struct {
	link *link // nil until there is something to send
	// caller is the hello of the peer's current Deliver call.
	caller *rpc.RaftHello
	heard  time.Time
	// whole says that its last answer to a heartbeat showed no doubt.
	whole      bool
	installing bool // an image is on its way to it

	// See economy.go.
	notice    *raftpb.Message // of a commit, held back
	confirmed bool            // it has answered this round of reads
	spare     bool            // the last round did without it
	lastBeat  time.Time
}

func (p *peer) live() bool  { return p != nil && time.Since(p.heard) < liveFor }
func (p *peer) sound() bool { return p.live() && p.whole }

func (p *peer) hangUp() {
	if p.link != nil {
		p.link.stop()
		p.link = nil
	}
}

func (l *Log[T]) peer(id uint64) *peer {
	if l.peers[id] == nil {
		l.peers[id] = &peer{}
	}
	return l.peers[id]
}

// dropPeer forgets a peer, and where it said that it was.
func (l *Log[T]) dropPeer(id uint64) {
	if p := l.peers[id]; p != nil {
		p.hangUp()
		delete(l.peers, id)
	}
}

// route returns a member with the endpoint to reach it at, or nil for an unknown
// one. A member's own word is newer than the log's, and is all that one who joins has.
func (l *Log[T]) route(id uint64) *rpc.Member {
	member, endpoint := l.members.byID(id), (*rpc.Endpoint)(nil)
	if p := l.peers[id]; p != nil && p.caller != nil {
		if endpoint = p.caller.From.Endpoint; member == nil {
			member = p.caller.From
		}
	}
	if member == nil {
		return nil
	}
	if id == l.state.Member {
		endpoint = l.config.Endpoint
	} else if configured := l.config.Peers[member.Name]; configured != nil {
		endpoint = configured
	}
	if endpoint != nil {
		member = proto.CloneOf(member)
		member.Endpoint = endpoint
	}
	return member
}

func (l *Log[T]) hello(to *rpc.Member) *rpc.RaftHello {
	from := &rpc.Member{Id: l.state.Member, Name: l.config.Name, Endpoint: l.config.Endpoint}
	return &rpc.RaftHello{Protocol: rpc.Protocol, Log: l.state.Log, From: from, To: to, Http: l.config.HTTP}
}

// linkTo returns the link to a member, or nil for an unknown one.
func (l *Log[T]) linkTo(id uint64) *link {
	if p := l.peers[id]; p != nil && p.link != nil {
		return p.link
	}
	to := l.route(id)
	if to == nil {
		return nil
	}
	ctx, stop := context.WithCancel(l.background)
	link := &link{
		hello: l.hello(to), dial: l.config.dial, logger: l.config.Logger,
		outbox: make(chan *raftpb.Message, outboxLength), started: time.Now(), ctx: ctx, stop: stop,
	}
	l.peer(id).link = link
	l.workers.Go(link.run)
	return link
}

// dispatch sends messages without waiting. Raft makes up for any that are lost.
func (l *Log[T]) dispatch(messages []*raftpb.Message) {
	for _, m := range messages {
		switch link := l.linkTo(m.GetTo()); {
		case link == nil:
		case m.GetType() == raftpb.MsgSnap:
			l.sendImage(link, m)
		case !l.withhold(m):
			l.confess(m)
			link.send(m)
		}
	}
}

func (l *Log[T]) sendImage(link *link, m *raftpb.Message) {
	p := l.peers[m.GetTo()]
	if p.installing {
		return // the end of that transfer is reported for both
	}
	p.installing = true
	index := m.Snapshot.GetMetadata().GetIndex()
	image := l.captures[slices.IndexFunc(l.captures, func(c capture) bool { return c.Index == index })]
	l.spawn(func() error { return link.sendImage(m, image) }, func(err error) {
		p.installing = false
		outcome := raft.SnapshotFinish
		if err != nil {
			outcome = raft.SnapshotFailure
		}
		l.node.ReportSnapshot(m.GetTo(), outcome)
	})
}

func (l *Log[T]) tendPeers() {
	for id, p := range l.peers {
		p.sendNotice()
		if p.link != nil && p.link.lost.Swap(false) {
			l.node.ReportUnreachable(id)
		}
		switch {
		case time.Since(p.heard) < redialAfter || p.link != nil && time.Since(p.link.started) < p.patience():
			l.setPulse(id, p)
		case l.members.byID(id) == nil:
			l.dropPeer(id)
		default:
			p.hangUp()
		}
	}
}

// patience is longer for a peer that may be silent because it is loading an image.
func (p *peer) patience() time.Duration {
	if p.installing {
		return 12 * redialAfter
	}
	return redialAfter
}

// setPulse tells a link what to repeat if this goroutine is held up by the disk.
func (l *Log[T]) setPulse(id uint64, p *peer) {
	if p.link == nil {
		return
	}
	m := &raftpb.Message{From: new(l.state.Member), To: &id, Term: new(l.saved.Term)}
	switch {
	case l.leading != 0 && l.members.byID(id) != nil:
		m.Type = new(raftpb.MsgHeartbeat)
	case l.leader == id:
		m.Type = new(raftpb.MsgHeartbeatResp)
		l.confess(m)
	default:
		m = nil
	}
	p.link.pulse.Store(&pulse{m, time.Now()})
}
