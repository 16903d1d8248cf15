package transport

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/internal/require"
	"dfs/rpc"
)

func testHello() *rpc.RaftHello {
	return &rpc.RaftHello{Protocol: rpc.Protocol, Log: 1, From: &rpc.Member{Id: 1}, To: &rpc.Member{Id: 2, Name: "nn2"}}
}

// message returns a message from member 1 to member 2, which its index tells from others.
func message(kind raftpb.MessageType, index uint64) *raftpb.Message {
	return &raftpb.Message{Type: &kind, From: new(uint64(1)), To: new(uint64(2)), Term: new(uint64(1)), Index: &index}
}

// recorder is the Handler of member 2 of log 1.
type recorder struct {
	mu       sync.Mutex
	messages []*raftpb.Message
	image    string
}

func (*recorder) Identity() (log, member uint64) { return 1, 2 }

func (r *recorder) HandleMessages(_ context.Context, _ *rpc.RaftHello, messages []*raftpb.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = append(r.messages, messages...)
	return nil
}

func (r *recorder) HandleImage(ctx context.Context, hello *rpc.RaftHello, m *raftpb.Message, image io.Reader) error {
	data, err := io.ReadAll(image)
	if err != nil {
		return err
	}
	r.image = string(data)
	return r.HandleMessages(ctx, hello, []*raftpb.Message{m})
}

// take waits until nothing more happens, and returns the indexes of the messages since the last call.
func (r *recorder) take() (indexes []uint64) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.messages {
		indexes = append(indexes, m.GetIndex())
	}
	r.messages = nil
	return indexes
}

// pipe is a Stream to a Receiver in the same process.
type pipe struct {
	frames chan *rpc.RaftFrame
	ended  chan struct{}
	err    error // set before ended is closed
}

func (p *pipe) Send(frame *rpc.RaftFrame) error {
	select {
	case p.frames <- proto.CloneOf(frame):
		return nil
	case <-p.ended:
		return io.EOF
	}
}

func (p *pipe) CloseAndRecv() (*rpc.Empty, error) {
	close(p.frames)
	<-p.ended
	return nil, p.err
}

// network joins a running Sender to a recorder.
type network struct {
	*Sender
	recorder
	// restart ends the open stream, as a restart of the receiving member does.
	restart chan struct{}
}

func (n *network) dial(ctx context.Context, _ *rpc.Endpoint, kind Kind) (Stream, error) {
	p := &pipe{frames: make(chan *rpc.RaftFrame), ended: make(chan struct{})}
	recv := func() (*rpc.RaftFrame, error) {
		select {
		case frame, open := <-p.frames:
			if open {
				return frame, nil
			}
		case <-n.restart:
			return nil, rpc.Errorf(rpc.Code_UNAVAILABLE, "restarted")
		case <-ctx.Done():
		}
		return nil, io.EOF
	}
	go func() {
		defer close(p.ended)
		p.err = Receiver{Name: "nn2", Handler: &n.recorder}.Receive(ctx, kind, recv)
	}()
	return p, nil
}

func withNetwork(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{restart: make(chan struct{})}
		n.Sender = NewSender(t.Context(), SenderConfig{
			Hello: testHello(), Dial: n.dial, Logger: slog.New(slog.DiscardHandler),
			KeepaliveInterval: time.Second, KeepaliveLimit: 5 * time.Second,
		})
		test(t, n)
	})
}

func TestAFullQueueDropsMessagesAndKeepsTheOrder(t *testing.T) {
	withNetwork(t, func(t *testing.T, n *network) {
		var want []uint64
		for index := range uint64(QueueLength) {
			n.Send(message(raftpb.MsgApp, index))
			want = append(want, index)
		}
		if n.TakeDropped() {
			t.Error("a message was dropped while there was room")
		}
		n.Send(message(raftpb.MsgApp, QueueLength))
		if !n.TakeDropped() || n.TakeDropped() {
			t.Error("the drop was not reported exactly once")
		}
		go n.Run()
		if got := n.take(); !slices.Equal(got, want) {
			t.Errorf("these arrived: %v", got)
		}
	})
}

func TestTheFirstMessageAfterARestartArrivesAtOnce(t *testing.T) {
	withNetwork(t, func(t *testing.T, n *network) {
		go n.Run()
		n.Send(message(raftpb.MsgApp, 1))
		time.Sleep(time.Second)
		n.restart <- struct{}{}
		synctest.Wait()
		n.Send(message(raftpb.MsgVote, 2))
		if got := n.take(); !slices.Equal(got, []uint64{1, 2}) {
			t.Errorf("these arrived: %v", got)
		}
	})
}

func TestAKeepaliveIsSentOnlyWhileItIsNotRenewedAndNotForEver(t *testing.T) {
	withNetwork(t, func(t *testing.T, n *network) {
		go n.Run()
		for range 10 {
			time.Sleep(time.Second / 2)
			n.SetKeepalive(message(raftpb.MsgHeartbeat, 7))
		}
		if got := n.take(); len(got) > 0 {
			t.Errorf("these arrived while it was renewed: %v", got)
		}
		time.Sleep(time.Minute)
		if got := n.take(); !slices.Equal(got, []uint64{7, 7, 7}) {
			t.Errorf("these arrived afterwards: %v", got)
		}
	})
}

func TestAnImageFollowsItsMessage(t *testing.T) {
	withNetwork(t, func(t *testing.T, n *network) {
		write := func(_ context.Context, w io.Writer) error {
			for _, part := range []string{"an ", "", "image"} {
				if _, err := io.WriteString(w, part); err != nil {
					return err
				}
			}
			return nil
		}
		require.OK(t, n.SendImage(message(raftpb.MsgSnap, 9), write))
		if got := n.take(); !slices.Equal(got, []uint64{9}) || n.image != "an image" {
			t.Errorf("%v arrived with %q", got, n.image)
		}
		require.Code(t, n.SendImage(message(raftpb.MsgApp, 9), write), rpc.Code_INVALID)
	})
}

func FuzzFrame(f *testing.F) {
	for _, kind := range []raftpb.MessageType{raftpb.MsgApp, raftpb.MsgSnap} {
		seed := &rpc.RaftFrame{Hello: testHello()}
		addMessage(seed, message(kind, 1))
		data, err := proto.Marshal(seed)
		require.OK(f, err)
		f.Add(data)
	}
	receiver := Receiver{Name: "nn2", Handler: new(recorder)}
	f.Fuzz(func(t *testing.T, data []byte) {
		var frame rpc.RaftFrame
		if proto.Unmarshal(data, &frame) != nil {
			return
		}
		messages, _ := receiver.decode(frame.Hello, &frame, Messages)
		for _, m := range messages {
			if frame.Hello.Log != 1 || m.GetTo() != 2 || m.GetFrom() == 2 || m.GetType() == raftpb.MsgSnap {
				t.Fatalf("%v was accepted", m)
			}
			if _, err := receiver.decode(frame.Hello, &frame, Image); err == nil {
				t.Fatalf("%v was accepted as the message of an image", m)
			}
		}
	})
}
