package repair

import (
	"log/slog"
	"testing"
	"time"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/nn/placement"
	"dfs/rpc"
)

// These helpers are for the tests of single parts, which use no Keeper.

var testLeader = &rpc.Position{Term: 1}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func leaderEnv() *env {
	e := newEnv(slog.New(slog.DiscardHandler), time.Unix(1e9, 0))
	e.position, e.safeMode = testLeader, false
	return e
}

// liveNode returns a node in service that obeys testLeader.
func liveNode() *node {
	n := &node{liveness: live, reported: true}
	n.stream = &Stream{node: n, complete: true, obeys: testLeader}
	return n
}

// surveyOf returns a sealed block of a replication, with a replica on a live node of one
// rack for each set of traits.
func surveyOf(replication int, copies ...traits) *survey {
	s := &survey{
		block:    namespace.Block{ID: 1, Length: mib, State: namespace.Sealed, Replication: replication},
		liveness: namespace.Live,
	}
	s.setForms(0)
	var nodes []*node
	for _, traits := range copies {
		n := liveNode()
		nodes = append(nodes, n)
		s.copies = append(s.copies, blockCopy{&blockmap.Replica{Length: mib}, n, traits})
	}
	s.topology = placement.NewTopology(nodes)
	return s
}
