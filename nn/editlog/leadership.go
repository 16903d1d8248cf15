package editlog

import (
	"go.etcd.io/raft/v3"

	"dfs/nn/editlog/store"
)

// leadership tracks who leads, and decides when the machine is told to lead. That is for less time
// than Raft leads. It begins only when the term's first entry is applied, as the machine then has
// all of the earlier terms. It can end first, when this member resigns. The loop lock guards it.
//
// Invariants:
//   - Calls of began and ended alternate.
//   - A term that this member has resigned is never begun again.
type leadership struct {
	state *store.State
	raft  *raftNode
	began func(term uint64)
	ended func()

	leader   uint64 // the member that Raft takes for the leader, or raft.None
	term     uint64 // the term that the machine leads, or 0
	resigned uint64 // the last term that it led
}

// active says whether the machine leads.
func (l *leadership) active() bool { return l.term != 0 }

func (l *leadership) leads(term uint64) bool { return l.active() && l.term == term }

func (l *leadership) raftLeads() bool { return l.leader == l.state.Member }

func (l *leadership) followsAnother() bool { return l.leader != raft.None && !l.raftLeads() }

// isSteppingDown says that Raft still leads a term that this member has resigned.
func (l *leadership) isSteppingDown() bool { return l.raftLeads() && l.state.Term == l.resigned }

// canPropose says whether Raft will put a proposal in the term that the machine leads.
func (l *leadership) canPropose() bool { return l.active() && l.raft.acceptsProposals(l.term) }

// firstEntryApplied is told of the empty entry that starts each term, whoever led it.
func (l *leadership) firstEntryApplied(term uint64) {
	if !l.active() && l.raftLeads() && term == l.state.Term && term != l.resigned {
		l.term = term
		l.began(term)
	}
}

// resign ends any leadership of the machine. If Raft still leads, the next tick makes it step down.
func (l *leadership) resign() {
	if l.active() {
		l.resigned, l.term = l.term, 0
		l.ended()
	}
}

func (l *leadership) resignIfDeposed() {
	if !l.raftLeads() || l.state.Term != l.term {
		l.resign()
	}
}

// tick makes Raft leave a term that was resigned. A member that
// can win by its own vote campaigns without waiting for a timeout.
func (l *leadership) tick(winsAlone bool) {
	switch {
	case l.isSteppingDown():
		l.raft.stepDown(l.resigned)
	case !l.raftLeads() && winsAlone:
		_ = l.raft.Campaign() // it cannot fail
	}
}
