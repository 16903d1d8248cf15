package editlog

import (
	"crypto/rand"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
)

// lossGuard keeps Raft safe on a member that may have lost entries. The loop lock guards it.
//
// Raft is safe only if a voter remembers what it acknowledged and whom it voted for. A member
// may have forgotten that if it found its last batch incomplete (store.LostLastBatch), or started
// with no log (store.LostAnything). It keeps that mark, across restarts, until it has applied a
// commit index that a leader and a majority confirmed after the loss. Until then it does not vote.
//
// That rule alone would stop a cluster for ever after a power cut that tears the last batch of
// most voters. So a member that lost only its last batch does vote, once it has heard how far the
// log of every other voter goes. It votes only for a log that goes furthest: if any copy of the
// lost entries is left, that log has it. Pre-votes carry those positions, and bind nobody.
//
// A member with an emptied folder also forgets its term. A deposed leader could then refill
// it, but only a leader that has heard from no other voter since it was deposed.
type lossGuard struct {
	logger  *slog.Logger
	state   *store.State
	applied *applied
	cache   *entryCache

	// readRequest is the context of this process's ReadIndex, and readIndex is the leader's answer, or 0.
	readRequest string
	readIndex   uint64
	// preVotes has the latest pre-vote request of each voter.
	preVotes map[uint64]candidacy
}

// candidacy is the term that a voter would campaign in, and the end of its log.
type candidacy struct{ term, lastTerm, lastIndex uint64 }

func candidacyOf(m *raftpb.Message) candidacy {
	return candidacy{m.GetTerm(), m.GetLogTerm(), m.GetIndex()}
}

// covers says whether c has all of other's log, and is for a term in which other has not campaigned.
func (c candidacy) covers(other candidacy) bool {
	return c.term >= other.term && slices.Compare([]uint64{c.lastTerm, c.lastIndex}, []uint64{other.lastTerm, other.lastIndex}) >= 0
}

// mayCampaign is false for a member that cannot even trust its list of voters.
func (g *lossGuard) mayCampaign() bool { return g.state.Loss != store.LostAnything }

// allow says whether Raft may be given a message. It may change the message first.
func (g *lossGuard) allow(m *raftpb.Message) bool {
	if m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > g.cache.last() && g.state.Loss == store.NoLoss {
		g.logger.Error("entries that this namenode had synced are gone, and will be fetched from the leader: check this disk")
		g.state.Loss = store.LostAnything
	}
	if g.state.Loss == store.NoLoss {
		return true
	}
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		m.Commit = nil // the leader derived it from what this member acknowledged before the loss
	case raftpb.MsgPreVote:
		if g.preVotes == nil {
			g.preVotes = map[uint64]candidacy{}
		}
		g.preVotes[m.GetFrom()] = candidacyOf(m)
		// Raft refuses a request for an old term, and the refusal tells the sender the current one.
		return g.mayElect(m.GetFrom(), candidacyOf(m)) || m.GetTerm() <= g.state.Term
	case raftpb.MsgVote:
		return g.mayElect(m.GetFrom(), candidacyOf(m))
	case raftpb.MsgPreVoteResp:
		lastTerm, _ := g.cache.Term(g.cache.last())
		return m.GetReject() || g.mayElect(g.state.Member, candidacy{m.GetTerm(), lastTerm, g.cache.last()})
	case raftpb.MsgTimeoutNow:
		return false
	}
	return true
}

// mayElect says whether this member may help to elect a candidate, which may be itself.
func (g *lossGuard) mayElect(id uint64, candidate candidacy) bool {
	for _, member := range g.applied.members {
		if !member.Voter || member.Id == id || member.Id == g.state.Member {
			continue
		}
		if other, ok := g.preVotes[member.Id]; !ok || !candidate.covers(other) {
			return false
		}
	}
	return g.state.Loss == store.LostLastBatch
}

// tick is called while another member leads. It asks that leader how much must be applied.
// Once that much is applied, it clears the mark of the loss and returns true.
func (g *lossGuard) tick(readIndex func(request []byte)) (recovered bool) {
	switch {
	case g.state.Loss == store.NoLoss:
	case g.readIndex == 0:
		if g.readRequest == "" {
			g.readRequest = rand.Text()
		}
		readIndex([]byte(g.readRequest))
	case g.applied.index >= g.readIndex:
		g.clear()
		return true
	}
	return false
}

// confirm takes the answer to a ReadIndex, if it is the one that tick asked for.
func (g *lossGuard) confirm(read raft.ReadState) {
	if g.readRequest != "" && string(read.RequestCtx) == g.readRequest {
		g.readIndex = read.Index
	}
}

// clear records that this member has every committed entry.
func (g *lossGuard) clear() {
	g.state.Loss = store.NoLoss
	g.readRequest, g.readIndex, g.preVotes = "", 0, nil
}

// contradictsCommitted says whether a leader's entries differ from entries that are committed
// here. That can happen only if the leader lost the end of a log of which it was the only voter.
func (g *lossGuard) contradictsCommitted(m *raftpb.Message) bool {
	if m.GetType() != raftpb.MsgApp || m.GetTerm() < g.state.Term {
		return false
	}
	differs := func(index, term uint64) bool {
		own, err := g.cache.Term(index)
		return index <= g.state.Commit && err == nil && own != term
	}
	return differs(m.GetIndex(), m.GetLogTerm()) ||
		slices.ContainsFunc(m.Entries, func(entry *raftpb.Entry) bool { return differs(entry.GetIndex(), entry.GetTerm()) })
}

// setReportsLoss marks the answer to a heartbeat, in a field that Raft does not use there. The
// leader does not promote a member that reports a loss, hand over to it, or count it as healthy.
func setReportsLoss(m *raftpb.Message, lost bool) {
	if m.GetType() == raftpb.MsgHeartbeatResp {
		m.Reject = new(lost)
	}
}

func reportsLoss(heartbeatAnswer *raftpb.Message) bool { return heartbeatAnswer.GetReject() }
