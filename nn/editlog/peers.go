package editlog

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/nn/editlog/transport"
	"dfs/rpc"
)

const (
	// liveFor is how long after its last message a member counts as live.
	liveFor = 2 * electionTimeout
	// redialAfter is how long the stream to a silent peer is kept. TCP could take much
	// longer to notice that a network has come back, or that a machine has not.
	redialAfter = 5 * time.Second
	// imageRedialAfter replaces redialAfter for a peer that may be silent because it is loading an image.
	imageRedialAfter = time.Minute
)

// peers knows where the other members are and whether they are healthy, and
// sends them Raft's messages. It never waits. The loop lock guards it.
type peers struct {
	config  *Config
	disk    *durableState
	applied *applied
	cache   *entryCache
	raft    *raftNode
	tasks   *tasks

	byID    map[uint64]*peer
	contact leaderContact
}

// peer is another member that has been heard from, or sent to.
type peer struct {
	sender      *transport.Sender // nil until there is something to send
	senderSince time.Time
	filter      sendFilter
	// sendingImage says that an image is on its way to the peer.
	sendingImage bool

	// hello is from the stream on which the peer now sends its messages, or nil.
	hello     *rpc.RaftHello
	lastHeard time.Time
	// noLoss says that the peer's last answer to a heartbeat reported no loss of entries.
	noLoss bool
}

func (p *peer) heardWithin(limit time.Duration) bool {
	return p != nil && time.Since(p.lastHeard) < limit
}

// noteMessage is told of each message from the peer.
func (p *peer) noteMessage(m *raftpb.Message) {
	if m.GetType() == raftpb.MsgHeartbeatResp {
		p.noLoss = !reportsLoss(m)
		p.filter.noteHeartbeatAnswer(m)
	}
}

// isSilent says that the peer has not been heard for long, although its sender has had time to reach it.
func (p *peer) isSilent() bool {
	limit := redialAfter
	if p.sendingImage {
		limit = imageRedialAfter
	}
	return !p.heardWithin(redialAfter) && (p.sender == nil || time.Since(p.senderSince) >= limit)
}

func (p *peer) disconnect() {
	if p.sender != nil {
		p.sender.Stop()
		p.sender = nil
	}
}

func (ps *peers) self() uint64 { return ps.disk.state.Member }

func (ps *peers) getOrAdd(id uint64) *peer {
	if ps.byID[id] == nil {
		ps.byID[id] = &peer{}
	}
	return ps.byID[id]
}

// forget drops a peer, and with it the endpoint that the peer reported.
func (ps *peers) forget(id uint64) {
	if p := ps.byID[id]; p != nil {
		p.disconnect()
		delete(ps.byID, id)
	}
}

// forgetMoved drops the peers, except the leader, for which the log now has a new endpoint.
func (ps *peers) forgetMoved(old membership, leader uint64) {
	for _, member := range ps.applied.members {
		before := old.byID(member.Id)
		if before != nil && !proto.Equal(before.Endpoint, member.Endpoint) && member.Id != leader {
			ps.forget(member.Id)
		}
	}
}

// heardFrom notes that a peer has sent messages, or else an image, and returns the peer.
func (ps *peers) heardFrom(hello *rpc.RaftHello, messages bool) *peer {
	id := hello.From.Id
	p := ps.getOrAdd(id)
	p.lastHeard = time.Now()
	if messages && p.hello != hello {
		// A new stream may be from a new process, in a new place, that has lost entries.
		p.hello, p.noLoss = hello, false
		if p.sender != nil && !proto.Equal(p.sender.Endpoint(), ps.locate(id).Endpoint) {
			p.disconnect()
		}
		ps.raft.resetProgress(id)
	}
	return p
}

// healthy says whether a member is live and has lost no entries. This member always is.
func (ps *peers) healthy(id uint64) bool { return id == ps.self() || ps.healthyWithin(id, liveFor) }

func (ps *peers) healthyWithin(id uint64, limit time.Duration) bool {
	p := ps.byID[id]
	return p.heardWithin(limit) && p.noLoss
}

// successor returns the other healthy voter that has the most of this leader's log, or 0.
// The stall is for how long this member has not read its messages.
func (ps *peers) successor(stall time.Duration) uint64 {
	return ps.raft.mostAdvancedVoter(func(id uint64) bool { return ps.healthyWithin(id, liveFor+stall) })
}

// reportedEndpoint returns where a member itself says that it is, or nil.
func (ps *peers) reportedEndpoint(id uint64) *rpc.Endpoint {
	if id == ps.self() {
		return ps.config.Endpoint
	}
	return ps.helloOf(id).GetFrom().GetEndpoint()
}

func (ps *peers) helloOf(id uint64) *rpc.RaftHello {
	if p := ps.byID[id]; p != nil {
		return p.hello
	}
	return nil
}

// locate returns a member with the endpoint to reach it at, or nil for an unknown member. It prefers
// Config.Peers, then what the member reports, then the log. A member that joins has only the reports.
func (ps *peers) locate(id uint64) *rpc.Member {
	member := ps.applied.members.byID(id)
	if member == nil {
		member = ps.helloOf(id).GetFrom()
	}
	if member == nil {
		return nil
	}
	endpoint := ps.reportedEndpoint(id)
	if configured := ps.config.Peers[member.Name]; configured != nil && id != ps.self() {
		endpoint = configured
	}
	if endpoint != nil {
		member = proto.CloneOf(member)
		member.Endpoint = endpoint
	}
	return member
}

// describe returns the status of each member. Matches has their last indexes, if this member leads.
func (ps *peers) describe(matches map[uint64]uint64) (all []*rpc.NamenodeStatus) {
	for _, member := range ps.applied.members {
		status := &rpc.NamenodeStatus{
			Name: member.Name, Endpoint: ps.locate(member.Id).Endpoint, Voter: member.Voter, CheckpointNode: member.CheckpointNode,
			Live: true, Http: ps.config.HTTP,
		}
		if member.Id != ps.self() {
			status.Live, status.Http = ps.byID[member.Id].heardWithin(liveFor), ps.helloOf(member.Id).GetHttp()
			if match, known := matches[member.Id]; known {
				status.Lag = ps.applied.index - min(match, ps.applied.index)
			}
		}
		all = append(all, status)
	}
	return all
}

// connect returns a peer that has a sender, or nil for an unknown member.
func (ps *peers) connect(id uint64) *peer {
	if p := ps.byID[id]; p != nil && p.sender != nil {
		return p
	}
	to := ps.locate(id)
	if to == nil {
		return nil
	}
	from := &rpc.Member{Id: ps.self(), Name: ps.config.Name, Endpoint: ps.config.Endpoint}
	p := ps.getOrAdd(id)
	p.senderSince = time.Now()
	p.sender = transport.NewSender(ps.tasks.ctx, transport.SenderConfig{
		Hello: &rpc.RaftHello{Protocol: rpc.Protocol, Log: ps.disk.state.Log, From: from, To: to, Http: ps.config.HTTP},
		Dial:  ps.config.dial, Logger: ps.config.Logger,
		KeepaliveInterval: heartbeatTicks * tickInterval, KeepaliveLimit: maxStall,
	})
	ps.tasks.workers.Go(p.sender.Run)
	return p
}

// send sends messages without waiting. Raft makes up for any that are lost.
func (ps *peers) send(messages []*raftpb.Message) {
	for _, m := range messages {
		switch p := ps.connect(m.GetTo()); {
		case p == nil:
		case m.GetType() == raftpb.MsgSnap:
			ps.sendImage(p, m)
		default:
			setReportsLoss(m, ps.disk.mayHaveLost())
			ps.contact.markVote(m)
			p.filter.send(m, ps.cache, p.sender.Send)
		}
	}
}

func (ps *peers) sendImage(p *peer, m *raftpb.Message) {
	if p.sendingImage {
		return // Raft takes the outcome of that transfer for this one too
	}
	p.sendingImage = true
	sender, image := p.sender, ps.raft.storage.imageFor(m)
	ps.tasks.spawn(func() error { return sender.SendImage(m, image.write) }, func(err error) {
		p.sendingImage = false
		outcome := raft.SnapshotFinish
		if err != nil {
			outcome = raft.SnapshotFailure
		}
		ps.raft.ReportSnapshot(m.GetTo(), outcome)
	})
}

func (ps *peers) sendingImage() bool {
	for _, p := range ps.byID {
		if p.sendingImage {
			return true
		}
	}
	return false
}

func (ps *peers) readStarted() {
	for _, p := range ps.byID {
		p.filter.readStarted()
	}
}

func (ps *peers) readConfirmed() {
	for _, p := range ps.byID {
		p.filter.readConfirmed()
	}
}

// tick sends delayed messages, tells Raft of lost ones, and disconnects silent peers.
func (ps *peers) tick(leader uint64, leading bool) {
	for id, p := range ps.byID {
		delayed := p.filter.takeDelayed()
		if p.sender != nil && delayed != nil {
			p.sender.Send(delayed)
		}
		if p.sender != nil && p.sender.TakeDropped() {
			ps.raft.ReportUnreachable(id)
		}
		switch {
		case !p.isSilent():
		case ps.applied.members.byID(id) == nil:
			ps.forget(id)
		default:
			p.disconnect()
		}
	}
	ps.setKeepalives(leader, leading)
}

// setKeepalives tells the senders what to repeat if the disk holds up the loop, so that one slow sync
// does not cause an election. That is a heartbeat, or the answer to one, that promises nothing about the log.
func (ps *peers) setKeepalives(leader uint64, leading bool) {
	for id, p := range ps.byID {
		if p.sender == nil {
			continue
		}
		m := &raftpb.Message{From: new(ps.self()), To: new(id), Term: new(ps.disk.saved.Term)}
		switch {
		case leading && ps.applied.members.byID(id) != nil:
			m.Type = new(raftpb.MsgHeartbeat)
		case leader == id:
			m.Type = new(raftpb.MsgHeartbeatResp)
			setReportsLoss(m, ps.disk.mayHaveLost())
		default:
			m = nil
		}
		p.sender.SetKeepalive(m)
	}
}
