package nn

import (
	"context"
	"testing"
	"time"

	"dfs/rpc"
)

// Such a log is what an admin has after restoring from one that was set aside.
func TestAnOnlyNamenodeKeepsALogThatWasOnceOutvoted(t *testing.T) {
	n := startNamenode(t)
	n.stop()
	s, err := newServer(n.config)
	n.check(err)
	n.check(s.openLog(n.config.endpoint()))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- s.serve(ctx, nil) }()
	term, err := s.awaitLead(ctx, time.Minute)
	n.check(err)

	n.check(term.putRecord(&rpc.PutRecord{Table: clusterTable, Key: hashRequestKey}))
	var own hashed
	n.eventually("the state is hashed", func() bool {
		own, _ = s.hasher.latest()
		return own.StateHash != nil
	})
	n.check(term.condemnState(ballot{name: n.config.Name}, &rpc.StateHash{Index: own.Index, Hash: []byte("another")}))
	if s.hasDiverged() {
		t.Error("it would discard the only log")
	} else {
		n.eventually("the status has no verdict", func() bool { return term.namenodes()[0].Divergence == nil })
	}
	cancel()
	n.check(<-stopped)
}
