package editlog

import (
	"context"
	"errors"
	"io"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/nn/editlog/store"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	inboxLength = 64
	// maxReceiving lets a new leader send an image while an old one's still hangs.
	maxReceiving = 3
)

// delivery is messages on their way to Run's goroutine.
type delivery struct {
	hello    *rpc.RaftHello
	messages []*raftpb.Message
	// For a MsgSnap: its image, and where to say that it has been dealt with.
	image *store.Received
	done  chan<- error
}

// Register adds the service that other members call.
func (l *Log[T]) Register(server grpc.ServiceRegistrar) {
	rpc.RegisterRaftServer(server, service{install: l.serveInstall})
}

// ServeRaft serves a Deliver call that came as a link, until it fails or ctx ends.
func (l *Log[T]) ServeRaft(ctx context.Context, link *transport.RaftReceiver) {
	link.Serve(ctx, func(recv func() (*rpc.RaftFrame, error)) error {
		if err := link.Peer.Require(rpc.RoleNamenode); err != nil {
			return err
		}
		return l.serveDeliver(ctx, recv)
	})
}

// handler serves a call, given a way to read its frames.
type handler func(ctx context.Context, recv func() (*rpc.RaftFrame, error)) error

type service struct {
	rpc.UnimplementedRaftServer
	install handler
}

func (s service) Install(stream rpc.Raft_InstallServer) error { return s.install.serve(stream) }

func (h handler) serve(stream grpc.ClientStreamingServer[rpc.RaftFrame, rpc.Empty]) error {
	if err := transport.Peer(stream.Context()).Require(rpc.RoleNamenode); err != nil {
		return err
	}
	if err := h(stream.Context(), stream.Recv); err != nil && !errors.Is(err, io.EOF) {
		return rpc.AsError(err)
	}
	return stream.SendAndClose(&rpc.Empty{})
}

func (l *Log[T]) serveDeliver(ctx context.Context, recv func() (*rpc.RaftFrame, error)) error {
	frame, err := recv()
	for hello := frame.GetHello(); err == nil; frame, err = recv() {
		messages, err := l.admit(hello, frame, false)
		if err == nil {
			err = l.post(ctx, delivery{hello: hello, messages: messages})
		}
		if err != nil {
			return err
		}
	}
	return err
}

func (l *Log[T]) serveInstall(ctx context.Context, recv func() (*rpc.RaftFrame, error)) error {
	frame, err := recv()
	if err != nil {
		return err
	}
	messages, err := l.admit(frame.Hello, frame, true)
	if err != nil {
		return err
	}
	slot, err := l.receivingSlot()
	if err != nil {
		return err
	}
	defer func() { l.receiving <- slot }()
	image, err := l.config.folder().Receive(slot, &imageStream{recv: recv})
	defer image.Discard()
	if err != nil {
		return err
	}
	if len(messages) != 1 || !proto.Equal(messages[0].Snapshot.GetMetadata(), snapshotOf(image.Header).Metadata) {
		return rpc.Errorf(rpc.Code_INVALID, "an image came with a message that does not describe it")
	}
	done := make(chan error, 1)
	if err := l.post(ctx, delivery{hello: frame.Hello, messages: messages, image: image, done: done}); err != nil {
		return err
	}
	return await(context.WithoutCancel(ctx), done, l.stopped) // the file must stay until then
}

func (l *Log[T]) receivingSlot() (uint64, error) {
	select {
	case <-l.stopped:
		return 0, errStopped
	case slot := <-l.receiving:
		return slot, nil
	default:
		return 0, rpc.Errorf(rpc.Code_UNAVAILABLE, "namenode %q cannot take an image now", l.config.Name)
	}
}

// imageStream reads the image that follows an Install call's first frame.
type imageStream struct {
	recv   func() (*rpc.RaftFrame, error)
	unread []byte
}

func (s *imageStream) Read(data []byte) (int, error) {
	for len(s.unread) == 0 {
		frame, err := s.recv()
		if err != nil {
			return 0, err
		}
		s.unread = frame.Image
	}
	n := copy(data, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// admit checks who a frame is from and for, and returns its messages.
func (l *Log[T]) admit(hello *rpc.RaftHello, frame *rpc.RaftFrame, install bool) ([]*raftpb.Message, error) {
	if err := l.checkHello(hello); err != nil {
		return nil, err
	}
	messages := make([]*raftpb.Message, len(frame.Messages))
	for i, data := range frame.Messages {
		m := new(raftpb.Message)
		if proto.Unmarshal(data, m) != nil || m.GetFrom() != hello.From.Id || m.GetTo() != hello.To.Id ||
			!wellFormed(m) || (m.GetType() == raftpb.MsgSnap) != install {
			return nil, rpc.Errorf(rpc.Code_INVALID, "namenode %q sent a malformed message", hello.From.Name)
		}
		messages[i] = m
	}
	return messages, nil
}

// wellFormed refuses what no member sends, and Raft would trust.
func wellFormed(m *raftpb.Message) bool {
	switch m.GetType() {
	case raftpb.MsgReadIndex:
		return len(m.Entries) == 1
	case raftpb.MsgApp:
		for i, entry := range m.Entries {
			if entry.GetIndex() != m.GetIndex()+1+uint64(i) {
				return false
			}
		}
	case raftpb.MsgHeartbeatResp:
		return m.GetTerm() != 0 && (len(m.Context) == 0 || len(m.Context) == 8)
	case raftpb.MsgProp, raftpb.MsgTransferLeader, raftpb.MsgForgetLeader:
		return false
	}
	return m.GetTerm() != 0 && !raft.IsLocalMsg(m.GetType())
}

func (l *Log[T]) checkHello(hello *rpc.RaftHello) error {
	from, to, own := hello.GetFrom(), hello.GetTo(), l.view.Load()
	if err := rpc.CheckProtocol("namenode "+from.GetName(), hello.GetProtocol()); err != nil {
		return err
	}
	switch name := l.config.Name; {
	case hello.Log == 0 || !validID(from.GetId()) || !validID(to.GetId()) || from.Id == to.Id:
		return rpc.Errorf(rpc.Code_INVALID, "a call does not say who it is from and for")
	case to.Name != name:
		return rpc.Errorf(rpc.Code_INVALID, "this is namenode %q, not %q: correct the address", name, to.Name)
	case own.log != 0 && own.log != hello.Log:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "namenodes %q and %q have the edit logs of different clusters, "+
			"or of before and after a restore: empty the folder of the one that is wrong, and join it again", from.Name, name)
	case own.log != 0 && own.member != to.Id:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "namenode %q has the folder of a member that was removed: empty it, and join it again", name)
	}
	return nil
}

// post puts a delivery in the inbox, and may stay to deal with it.
func (l *Log[T]) post(ctx context.Context, delivered delivery) error {
	select {
	case <-l.stopped:
		return errStopped
	default:
	}
	select {
	case l.inbox <- delivered:
	default:
		if err := l.postWhenThereIsRoom(ctx, delivered); err != nil {
			return err
		}
	}
	l.nudge()
	return nil
}

// postWhenThereIsRoom gives up on messages once their sender would have hung up. A link
// that is not read cannot tell, so a stalled member would keep one for each redial.
func (l *Log[T]) postWhenThereIsRoom(ctx context.Context, delivered delivery) error {
	var tooLate <-chan time.Time
	if delivered.image == nil {
		tooLate = time.After(redialAfter)
	}
	select {
	case l.inbox <- delivered:
		return nil
	case <-tooLate:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "namenode %q is waiting for its disk", l.config.Name)
	case <-ctx.Done():
		return ctx.Err()
	case <-l.stopped:
		return errStopped
	}
}

// drainInbox takes what has arrived, so that it shares a batch.
func (l *Log[T]) drainInbox(ctx context.Context) {
	for range len(l.inbox) {
		l.receive(ctx, <-l.inbox)
	}
}

func (l *Log[T]) receive(ctx context.Context, delivered delivery) {
	hello := delivered.hello
	if l.node == nil && l.failure == nil {
		// A member that joins takes its identity from the first who calls it by name.
		l.state.Log, l.state.Member = hello.Log, hello.To.Id
		l.publish()
		l.fail(l.startNode())
	}
	if l.failure == nil && hello.Log == l.state.Log && hello.To.Id == l.state.Member {
		l.step(ctx, delivered)
	}
	if delivered.image != nil {
		l.received = delivered.image
		if l.failure == nil {
			l.fail(l.handleAllReady(ctx))
		}
		delivered.done <- l.failure
	}
}

func (l *Log[T]) step(ctx context.Context, delivered delivery) {
	from := delivered.hello.From
	p := l.peer(from.Id)
	p.heard = time.Now()
	if delivered.image == nil && p.caller != delivered.hello {
		// A new call may be from a new process, in a new place, that has lost entries.
		p.caller, p.whole = delivered.hello, false
		if p.link != nil && !proto.Equal(p.link.hello.To.Endpoint, l.route(from.Id).Endpoint) {
			p.hangUp()
		}
		l.forgetProgress(from.Id)
	}
	for _, m := range delivered.messages {
		if m.GetType() == raftpb.MsgHeartbeatResp {
			p.whole, p.confirmed = !m.GetReject(), p.confirmed || len(m.Context) > 0
		}
		if l.diverges(m) {
			l.fail(rpc.Errorf(rpc.Code_CORRUPT, "its leader %q lacks changes that were committed: "+
				"salvage this folder to keep them, or empty it and join again", from.Name))
		} else if m.GetType() == raftpb.MsgTimeoutNow {
			l.fail(l.handleAllReady(ctx)) // Raft does not campaign with a change of members unapplied
		}
		if l.failure != nil {
			return
		}
		if l.screen(m) {
			_ = l.node.Step(m) // it fails only for an answer from a former member
		}
	}
}
