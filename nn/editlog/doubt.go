package editlog

// Raft is safe only if a voter remembers what it acknowledged and whom it voted
// for. A member that found its last batch incomplete (store.Torn), or started with
// no log (store.Lost), may not. Such a member is in doubt, across restarts, until
// it has applied a commit index that a leader and a majority confirmed after the
// loss. Until then it neither votes nor campaigns.
//
// That alone would stop a cluster for ever after a power cut that tears the last
// batch of most voters. So a Torn member does vote once it has heard how far every
// other voter's log goes, and then only for a log that goes furthest: if any copy
// of what it lost is left, that log has it. Pre-votes carry those positions, and
// bind nobody.
//
// An emptied folder also forgets its term. It could then be refilled by a deposed
// leader, but only by one that has heard from no other voter since it was deposed.

import (
	"crypto/rand"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
)

type doubt struct {
	// question is the context of this process's ReadIndex, and answer the index, or 0.
	question string
	answer   uint64
	// heard is each voter's latest pre-vote.
	heard map[uint64]candidacy
}

// candidacy is the term that a voter would campaign in, and the end of its log.
type candidacy struct{ term, lastTerm, lastIndex uint64 }

func candidacyOf(m *raftpb.Message) candidacy {
	return candidacy{m.GetTerm(), m.GetLogTerm(), m.GetIndex()}
}

// beats says whether c has all of other's log, and is in a term in which other has not campaigned.
func (c candidacy) beats(other candidacy) bool {
	return c.term >= other.term && slices.Compare([]uint64{c.lastTerm, c.lastIndex}, []uint64{other.lastTerm, other.lastIndex}) >= 0
}

// mayCampaign is false for a member that cannot even trust its list of voters.
func (l *Log[T]) mayCampaign() bool { return l.state.Doubt != store.Lost }

// screen reports whether Raft may be given a message, which it may first amend.
func (l *Log[T]) screen(m *raftpb.Message) bool {
	if m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > l.memory.last() && l.state.Doubt == store.Whole {
		l.config.Logger.Error("entries that this namenode had synced are gone, and will be fetched from the leader: check this disk")
		l.state.Doubt = store.Lost
	}
	if l.state.Doubt == store.Whole {
		return true
	}
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		m.Commit = nil // it rests on acknowledgements from before the loss
	case raftpb.MsgPreVote:
		if l.doubt.heard == nil {
			l.doubt.heard = map[uint64]candidacy{}
		}
		l.doubt.heard[m.GetFrom()] = candidacyOf(m)
		return l.mayElect(m.GetFrom(), candidacyOf(m)) || m.GetTerm() <= l.state.Term
	case raftpb.MsgVote:
		return l.mayElect(m.GetFrom(), candidacyOf(m))
	case raftpb.MsgPreVoteResp:
		lastTerm, _ := l.memory.Term(l.memory.last())
		return m.GetReject() || l.mayElect(l.state.Member, candidacy{m.GetTerm(), lastTerm, l.memory.last()})
	case raftpb.MsgTimeoutNow:
		return false
	}
	return true
}

func (l *Log[T]) mayElect(id uint64, candidate candidacy) bool {
	for _, member := range l.members {
		if !member.Voter || member.Id == id || member.Id == l.state.Member {
			continue
		}
		if other, ok := l.doubt.heard[member.Id]; !ok || !candidate.beats(other) {
			return false
		}
	}
	return l.state.Doubt == store.Torn
}

// tendDoubt asks the leader how much must be applied, and ends the doubt once it is.
func (l *Log[T]) tendDoubt() {
	switch {
	case l.state.Doubt == store.Whole || l.leader == raft.None || l.leader == l.state.Member:
	case l.doubt.answer == 0:
		if l.doubt.question == "" {
			l.doubt.question = rand.Text()
		}
		l.node.ReadIndex([]byte(l.doubt.question))
	case l.applied.index >= l.doubt.answer:
		l.state.Doubt, l.doubt = store.Whole, doubt{}
		// Nobody is told before it is on disk, or a restart could leave a new voter unable to vote.
		l.fail(l.seal())
	}
}

// confess marks a member's answers to heartbeats while it is in doubt, in a field
// that Raft does not use there. The leader then neither promotes nor counts on it.
func (l *Log[T]) confess(m *raftpb.Message) {
	if m.GetType() == raftpb.MsgHeartbeatResp {
		m.Reject = new(max(l.state.Doubt, l.saved.Doubt) != store.Whole)
	}
}

// forgetProgress makes a leader find out afresh how much of the log a member has.
// Raft takes that never to shrink, and only removing a member clears it. A voter
// that never answers stands in meanwhile, so that no smaller majority can commit.
func (l *Log[T]) forgetProgress(id uint64) {
	member := l.members.byID(id)
	if member == nil || l.node.BasicStatus().RaftState != raft.StateLeader {
		return
	}
	const standIn = 1 << 63 // above any newID
	l.changeRaft(raftpb.ConfChangeAddNode, standIn)
	l.changeRaft(raftpb.ConfChangeRemoveNode, id)
	l.changeRaft(additionOf(member), id)
	l.changeRaft(raftpb.ConfChangeRemoveNode, standIn)
}

// diverges says whether a leader's entries contradict ones that are committed
// here, which can only be if a log that had no other copy lost its end.
func (l *Log[T]) diverges(m *raftpb.Message) bool {
	if m.GetType() != raftpb.MsgApp || m.GetTerm() < l.state.Term {
		return false
	}
	differs := func(index, term uint64) bool {
		own, err := l.memory.Term(index)
		return index <= l.state.Commit && err == nil && own != term
	}
	return differs(m.GetIndex(), m.GetLogTerm()) ||
		slices.ContainsFunc(m.Entries, func(entry *raftpb.Entry) bool { return differs(entry.GetIndex(), entry.GetTerm()) })
}
