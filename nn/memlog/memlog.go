// Package memlog is an edit log for tests. It has one member and no disk, and applies each
// edit as it is proposed.
package memlog

import (
	"context"
	"time"

	"dfs/internal/require"
	"dfs/nn/delegation"
	"dfs/nn/leader"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// Log is a state, and a term in which edits to that state can be logged.
type Log struct {
	State *replicated.State
	Term  *leader.Term
	// Delegations is told of every edit.
	Delegations *delegation.Table
	// Applied, if set, is called after each edit, before its proposer gets the reply.
	Applied func(*rpc.Edit)
}

// New returns the log of a new cluster.
func New(t require.T) *Log {
	l := &Log{State: replicated.New(), Delegations: delegation.NewTable(delegation.NewMetrics())}
	l.Term = leader.NewTerm(1, l, l.State, func(edit *rpc.Edit) { edit.Time = time.Now().UnixNano() })
	require.OK(t, l.Term.LogEpoch("test"))
	return l
}

// Propose applies an edit.
func (l *Log) Propose(_ uint64, _ []byte, proposal leader.Proposal) error {
	var reply *rpc.Reply
	var wait delegation.Wait
	l.State.Update(func(w replicated.Writer) {
		reply = w.Apply(w.Namespace().Index()+1, proposal.Edit)
		wait = l.Delegations.Applied(proposal.Author, w.Namespace().LastEdit())
	})
	if l.Applied != nil {
		l.Applied(proposal.Edit)
	}
	proposal.Done(proposal.Edit, reply, wait)
	return nil
}

// Barrier has nothing to wait for.
func (l *Log) Barrier(context.Context) error { return nil }
