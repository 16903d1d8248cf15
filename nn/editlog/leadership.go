package editlog

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"dfs/nn/editlog/store"
)

// lead starts a leadership, whose first entry has just been applied.
func (l *Log[T]) lead() {
	if l.state.Term == l.resigned {
		return
	}
	l.leading = l.state.Term
	l.state.Doubt = store.Whole
	l.proposals.take(l.leading)
	l.barriers.open(l.leading)
	l.publish()
	if len(l.members) > 1 {
		l.config.Logger.Info("this namenode is now the leader", "term", l.leading)
	}
	l.machine.Lead(l.leading)
}

// resign ends any leadership, and fails all that waits on it. If Raft still
// leads, the next tick makes it step down.
func (l *Log[T]) resign() {
	if l.leading == 0 {
		return
	}
	l.resigned, l.leading = l.leading, 0
	l.publish()
	var abandoned []T
	for _, run := range append(l.inFlight, l.proposals.take(0)...) {
		abandoned = append(abandoned, run.payloads...)
		l.proposals.release(run)
	}
	l.inFlight = nil
	for id, peer := range l.peers {
		l.setPulse(id, peer)
	}
	l.barriers.close()
	l.changes.fail()
	l.machine.Follow(abandoned)
}

// tendLeadership does what Raft's own clock does not.
func (l *Log[T]) tendLeadership() {
	l.tendStalls()
	switch {
	case l.leader == l.state.Member && l.state.Term == l.resigned:
		// News of a later term is the one way to make Raft step down.
		self := l.state.Member
		_ = l.node.Step(&raftpb.Message{Type: new(raftpb.MsgHeartbeatResp), From: &self, To: &self, Term: new(l.resigned + 1)})
	case l.leader != l.state.Member && l.isOnlyVoter() && l.state.Doubt != store.Lost:
		_ = l.node.Campaign() // it cannot fail
	}
}

func (l *Log[T]) isOnlyVoter() bool { return l.self().GetVoter() && l.members.voters() == 1 }

// successor returns the sound voter that has the most of this leader's log, or 0.
// The stall is for how long this member has not looked at its messages.
func (l *Log[T]) successor(stall time.Duration) (best uint64) {
	var most uint64
	l.node.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		p := l.peers[id]
		sound := p != nil && p.whole && time.Since(p.heard) < liveFor+stall
		if kind == raft.ProgressTypePeer && sound && progress.Match > most {
			best, most = id, progress.Match
		}
	})
	return best
}

// handOver asks another voter to take over, and reports whether there is one.
// Proposals wait in the queue meanwhile.
func (l *Log[T]) handOver() bool { return l.handOverAfter(0) }

func (l *Log[T]) handOverAfter(stall time.Duration) bool {
	if l.leading == 0 {
		return false
	}
	successor := l.successor(stall)
	if successor != 0 {
		l.node.TransferLeader(successor)
	}
	return successor != 0
}
