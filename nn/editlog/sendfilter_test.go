package editlog

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

type endsAt uint64

func (e endsAt) last() uint64 { return uint64(e) }

// wantSent passes messages through a filter, for a log that ends at entry 5.
func wantSent(t *testing.T, f *sendFilter, messages []*raftpb.Message, want ...*raftpb.Message) {
	t.Helper()
	var sent []*raftpb.Message
	for _, m := range messages {
		f.send(m, endsAt(5), func(m *raftpb.Message) { sent = append(sent, m) })
	}
	if !slices.Equal(sent, want) {
		t.Errorf("it sent %v, want %v", sent, want)
	}
}

func TestNewsOfACommitWaitsUnlessAMessageDependsOnIt(t *testing.T) {
	commit := &raftpb.Message{Type: new(raftpb.MsgApp), Index: new(uint64(5)), Commit: new(uint64(5))}
	probe := &raftpb.Message{Type: new(raftpb.MsgApp), Index: new(uint64(4)), Commit: new(uint64(4))}
	handOver := &raftpb.Message{Type: new(raftpb.MsgTimeoutNow)}
	var f sendFilter
	wantSent(t, &f, []*raftpb.Message{commit, probe, handOver}, probe, handOver)
	wantSent(t, &f, []*raftpb.Message{commit, handOver, handOver}, commit, handOver, handOver)
	wantSent(t, &f, []*raftpb.Message{commit})
	if f.takeDelayed() != commit {
		t.Error("the news is not there for the next tick")
	}
}

func TestAPeerThatIsSlowAtReadsIsAskedOnceATick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		read := &raftpb.Message{Type: new(raftpb.MsgHeartbeat), Context: []byte{1}}
		plain := &raftpb.Message{Type: new(raftpb.MsgHeartbeat)}
		var f sendFilter
		f.readStarted()
		f.noteHeartbeatAnswer(plain)
		f.readConfirmed()
		wantSent(t, &f, []*raftpb.Message{read, read, plain}, read, plain)
		time.Sleep(tickInterval)
		f.readStarted()
		wantSent(t, &f, []*raftpb.Message{read, read}, read)
		f.noteHeartbeatAnswer(read)
		f.readConfirmed()
		wantSent(t, &f, []*raftpb.Message{read, read}, read, read)
	})
}
