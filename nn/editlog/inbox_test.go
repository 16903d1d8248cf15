package editlog

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/transport"
	"dfs/rpc"
)

// unreadInbox returns an inbox whose loop never runs.
func unreadInbox() (*inbox, *rpc.RaftHello) {
	var own atomic.Pointer[status]
	own.Store(&status{log: 1, member: 2})
	hello := &rpc.RaftHello{Protocol: rpc.Protocol, Log: 1, From: &rpc.Member{Id: 1}, To: &rpc.Member{Id: 2, Name: "nn2"}}
	return newInbox(configOn(newDisk(0), "nn2"), &own, nil, func() {}), hello
}

func TestAStalledMemberLetsGoOfItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, hello := unreadInbox()
		recv := func() (*rpc.RaftFrame, error) { return &rpc.RaftFrame{Hello: hello}, nil }
		wantCode(t, transport.Receiver{Name: "nn2", Handler: in}.Receive(t.Context(), transport.Messages, recv), rpc.Code_UNAVAILABLE)
	})
}

func TestAnImageIsRefusedUntilTheWriterHasStarted(t *testing.T) {
	in, hello := unreadInbox()
	m := &raftpb.Message{Type: new(raftpb.MsgSnap), Term: new(uint64(1))}
	wantCode(t, in.HandleImage(context.Background(), hello, m, io.MultiReader()), rpc.Code_UNAVAILABLE)
}

func TestMalformedMessagesNeverReachRaft(t *testing.T) {
	one := new(uint64(1))
	for name, m := range map[string]*raftpb.Message{
		"no term":              {Type: new(raftpb.MsgHeartbeat)},
		"local":                {Type: new(raftpb.MsgHup), Term: one},
		"a gap before entries": {Type: new(raftpb.MsgApp), Term: one, Index: one, Entries: []*raftpb.Entry{{Index: new(uint64(3))}}},
		"an empty read":        {Type: new(raftpb.MsgReadIndex)},
		"a short context":      {Type: new(raftpb.MsgHeartbeatResp), Term: one, Context: []byte{1}},
	} {
		in, hello := unreadInbox()
		if err := in.HandleMessages(t.Context(), hello, []*raftpb.Message{m}); rpc.CodeOf(err) != rpc.Code_INVALID || len(in.deliveries) > 0 {
			t.Errorf("%s: the error is %v, and %d deliveries are queued", name, err, len(in.deliveries))
		}
	}
}
