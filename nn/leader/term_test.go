package leader

import (
	"context"
	"testing"

	"dfs/internal/require"
	"dfs/nn/delegation"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// stuckLog takes proposals, and never applies them.
type stuckLog chan Proposal

func (l stuckLog) Propose(_ uint64, _ []byte, proposal Proposal) error {
	l <- proposal
	return nil
}

func (stuckLog) Barrier(context.Context) error { return nil }

func TestACommitEndsWithItsTerm(t *testing.T) {
	for name, end := range map[string]func(*Term, Proposal){
		"the log hangs":               func(term *Term, _ Proposal) { term.End() },
		"the log abandons a proposal": func(_ *Term, p Proposal) { p.Done(p.Edit, nil, delegation.Wait{}) },
	} {
		t.Run(name, func(t *testing.T) {
			log, result := make(stuckLog), make(chan error)
			term := NewTerm(1, log, replicated.New(), func(*rpc.Edit) {})
			go func() { result <- term.Commit(ExpireSession(1)) }()
			end(term, <-log)
			require.Code(t, <-result, rpc.Code_NOT_LEADER)
		})
	}
}
