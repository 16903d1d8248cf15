package editlog

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// leaderContact lets a new leader prove since when no earlier leader has passed a Barrier.
//
// Every barrier has a majority, and so has every election, so some voter took part in both. Each vote
// therefore says for how long its voter has not heard from a leader. It says so in a field that Raft
// does not use there. An older version leaves that at zero, which proves nothing. The loop lock guards it.
type leaderContact struct {
	// last is no earlier than when this member, or one that voted for it, last led or heard
	// from a leader. It starts at the time of opening, as nothing is known of before.
	last time.Time
}

func (c *leaderContact) noteNow() { c.last = time.Now() }

// noteReceived is told of each message that comes.
func (c *leaderContact) noteReceived(m *raftpb.Message) {
	switch m.GetType() {
	case raftpb.MsgHeartbeat, raftpb.MsgApp, raftpb.MsgSnap:
		c.noteNow()
	case raftpb.MsgVoteResp:
		if theirs := time.Now().Add(-time.Duration(m.GetRejectHint())); !m.GetReject() && theirs.After(c.last) {
			c.last = theirs
		}
	}
}

// markVote is told of each message that goes.
func (c *leaderContact) markVote(m *raftpb.Message) {
	if m.GetType() == raftpb.MsgVoteResp {
		m.RejectHint = new(uint64(time.Since(c.last)))
	}
}
