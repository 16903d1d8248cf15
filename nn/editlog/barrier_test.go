package editlog

import (
	"testing"

	"go.etcd.io/raft/v3"

	"dfs/rpc"
)

func TestARoundEndsOnlyWhenItsOwnIndexIsConfirmedAndApplied(t *testing.T) {
	b := newBarriers(nil)
	b.open(1)
	early, _ := b.join()
	first := b.advance(5)
	late, _ := b.join()
	if b.advance(5) != nil || early.ended() {
		t.Fatal("a round ended without a confirmation")
	}
	if !b.confirm(raft.ReadState{Index: 6, RequestCtx: first}) || b.advance(5) != nil || early.ended() {
		t.Fatal("the answer was refused, or the round ended before its index was applied")
	}
	if b.advance(6) == nil || !early.ended() || early.err != nil {
		t.Fatal("the first round did not succeed, or the second did not start")
	}
	if b.confirm(raft.ReadState{Index: 6, RequestCtx: first}) || b.advance(6) != nil || late.ended() {
		t.Fatal("the answer to an earlier round released a later caller")
	}
	b.close()
	wantCode(t, late.err, rpc.Code_NOT_LEADER)
	wantCode(t, b.wait(t.Context()), rpc.Code_NOT_LEADER)
}

func TestOnlyTheOpenTermIsAbandoned(t *testing.T) {
	b := newBarriers(nil)
	b.open(2)
	if b.abandon(1) || b.isAbandoned() || !b.abandon(2) || !b.isAbandoned() || b.abandon(2) || b.abandon(0) {
		t.Error("another term was abandoned, or the open one was not abandoned exactly once")
	}
	b.open(3)
	if b.isAbandoned() {
		t.Error("a new term is abandoned already")
	}
}
