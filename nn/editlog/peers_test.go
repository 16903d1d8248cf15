package editlog

import (
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// peersOfNN1 returns the peers of the first of three voters, which follows.
func peersOfNN1(t *testing.T) *peers {
	config := configOn(nil, "nn1")
	disk, applied := &durableState{state: store.State{Member: 1}}, &applied{members: membersOf(3, 0)}
	node := &raftNode{storage: raftStorage{MemoryStorage: newEntryCache().MemoryStorage, state: &disk.state, applied: applied}}
	must(t, node.start(config.Logger))
	return &peers{config: &config, disk: disk, applied: applied, raft: node, byID: map[uint64]*peer{}}
}

func helloFrom(id uint64, socket string) *rpc.RaftHello {
	return &rpc.RaftHello{From: &rpc.Member{Id: id, Endpoint: &rpc.Endpoint{Socket: socket}}}
}

func TestWhereAPeerIs(t *testing.T) {
	ps := peersOfNN1(t)
	want := func(id uint64, socket string) {
		t.Helper()
		if got := ps.locate(id).GetEndpoint().GetSocket(); got != socket {
			t.Errorf("member %d is at %q, want %q", id, got, socket)
		}
	}
	want(2, "nn2")
	want(9, "")
	ps.heardFrom(helloFrom(2, "reported"), true)
	ps.heardFrom(helloFrom(9, "not yet in the log"), true)
	want(2, "reported")
	want(9, "not yet in the log")
	ps.config.Peers = map[string]*rpc.Endpoint{"nn1": {Socket: "configured"}, "nn2": {Socket: "configured"}}
	want(1, "nn1")
	want(2, "configured")
}

func TestAPeerIsHealthyOnlyWhileItsCurrentStreamReportsNoLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps, hello := peersOfNN1(t), helloFrom(2, "nn2")
		answer := func(lost bool) {
			m := &raftpb.Message{Type: new(raftpb.MsgHeartbeatResp)}
			setReportsLoss(m, lost)
			ps.heardFrom(hello, true).noteMessage(m)
		}
		for what, fault := range map[string]func(){
			"a loss":       func() { answer(true) },
			"silence":      func() { time.Sleep(liveFor) },
			"a new stream": func() { ps.heardFrom(helloFrom(2, "nn2"), true) },
		} {
			answer(false)
			before := ps.healthy(2)
			fault()
			if !before || ps.healthy(2) {
				t.Errorf("healthy before %s: %v, and after it: %v", what, before, ps.healthy(2))
			}
		}
	})
}
