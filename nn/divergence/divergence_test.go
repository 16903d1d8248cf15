package divergence

import (
	"log/slog"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/nn/memlog"
	"dfs/rpc"
)

// outvoted returns the leader "a" of some voters. Its log says that its state differs from the majority's.
func outvoted(t *testing.T, voters ...string) *Comparison {
	log := memlog.New(t)
	node := &Node{Name: "a", State: log.State, Hasher: NewHasher(), Now: time.Now, Logger: slog.New(slog.DiscardHandler)}
	node.Namenodes = func() (members []*rpc.NamenodeStatus) {
		for _, name := range voters {
			members = append(members, &rpc.NamenodeStatus{Name: name, Voter: true})
		}
		return members
	}
	index := log.State.Index()
	node.Hasher.Start(index, log.State.Image())
	node.Hasher.work(t.Context())
	c := node.Lead(log.Term, nil)
	require.OK(t, c.recordDivergence(ballot{name: "a"}, &rpc.StateHash{Index: index, Hash: []byte("another")}))
	return c
}

func TestAnOutvotedNamenodeHasDiverged(t *testing.T) {
	if !outvoted(t, "a", "b", "c").HasDiverged() {
		t.Error("it would go on serving")
	}
}

// Such a log is what an admin has after restoring from one that was set aside.
func TestAnOnlyNamenodeKeepsALogThatWasOnceOutvoted(t *testing.T) {
	c := outvoted(t, "a")
	if c.HasDiverged() {
		t.Fatal("it would discard the only log")
	}
	require.OK(t, c.Compare(false))
	if divergence := c.Of("a"); divergence != nil {
		t.Errorf("the status would still show %v", divergence)
	}
}
