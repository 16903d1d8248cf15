package editlog

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// Raft is safe whatever messages are lost or late. A leader uses that to leave out
// half of those that it would send for one client's requests.

// withhold says whether a message to a peer that has a link need not go now. It
// keeps one that must go later, and sends that ahead of any that may depend on it.
func (l *Log[T]) withhold(m *raftpb.Message) bool {
	p := l.peers[m.GetTo()]
	switch m.GetType() {
	case raftpb.MsgApp:
		// News that the last entry is committed waits for the next entry, or the next tick.
		p.notice = nil
		if len(m.Entries) == 0 && m.GetIndex() == l.memory.last() && m.GetCommit() == m.GetIndex() {
			p.notice = m
		}
		return p.notice != nil
	case raftpb.MsgHeartbeat:
		// A read needs only a majority: those that were quickest last time. The
		// others are asked once a tick, and so can take their place.
		if p.spare && len(m.Context) > 0 && time.Since(p.lastBeat) < tickInterval {
			return true
		}
		p.lastBeat = time.Now()
	default:
		p.sendNotice()
	}
	return false
}

func (p *peer) sendNotice() {
	if p.notice != nil && p.link != nil {
		p.link.send(p.notice)
	}
	p.notice = nil
}
