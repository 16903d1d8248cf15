package transport

import (
	"context"
	"errors"
	"io"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	rpctransport "dfs/rpc/transport"
)

// Handler takes what a Receiver has received. Its methods are called concurrently,
// and an error ends the stream. All calls for one stream have the same hello pointer.
type Handler interface {
	// Identity returns the ids of this member's log and of the member. Both are 0 while it waits to join.
	Identity() (log, member uint64)
	// HandleMessages takes the messages of a frame, none of which is a MsgSnap.
	HandleMessages(ctx context.Context, hello *rpc.RaftHello, messages []*raftpb.Message) error
	// HandleImage takes a MsgSnap, and reads its image.
	HandleImage(ctx context.Context, hello *rpc.RaftHello, message *raftpb.Message, image io.Reader) error
}

// Receiver serves the streams that other members open. It has no state.
type Receiver struct {
	// Name is this member's.
	Name    string
	Handler Handler
}

// RecvFunc returns a stream's next frame, or io.EOF at its end.
type RecvFunc = func() (*rpc.RaftFrame, error)

// Register adds the gRPC service that receives images.
func (r Receiver) Register(server grpc.ServiceRegistrar) {
	rpc.RegisterRaftServer(server, installService{receiver: r})
}

type installService struct {
	rpc.UnimplementedRaftServer
	receiver Receiver
}

func (s installService) Install(stream rpc.Raft_InstallServer) error {
	ctx := stream.Context()
	if err := rpctransport.Peer(ctx).Require(rpc.RoleNamenode); err != nil {
		return err
	}
	if err := s.receiver.Receive(ctx, Image, stream.Recv); err != nil && !errors.Is(err, io.EOF) {
		return rpc.AsError(err)
	}
	return stream.SendAndClose(&rpc.Empty{})
}

// Serve receives messages from a Raft stream, until the stream fails or ctx ends.
func (r Receiver) Serve(ctx context.Context, stream *rpctransport.RaftReceiver) {
	stream.Serve(ctx, func(recv RecvFunc) error {
		if err := stream.Peer.Require(rpc.RoleNamenode); err != nil {
			return err
		}
		return r.Receive(ctx, Messages, recv)
	})
}

// Receive reads a stream whose sender is known to be a namenode.
func (r Receiver) Receive(ctx context.Context, kind Kind, recv RecvFunc) error {
	frame, err := recv()
	hello := frame.GetHello()
	for ; err == nil; frame, err = recv() {
		messages, err := r.decode(hello, frame, kind)
		if err != nil {
			return err
		}
		if kind == Image {
			return r.Handler.HandleImage(ctx, hello, messages[0], &imageReader{recv: recv})
		}
		if err := r.Handler.HandleMessages(ctx, hello, messages); err != nil {
			return err
		}
	}
	return err
}

// decode checks who a frame is from and for, and returns its messages.
func (r Receiver) decode(hello *rpc.RaftHello, frame *rpc.RaftFrame, kind Kind) ([]*raftpb.Message, error) {
	if err := r.checkHello(hello); err != nil {
		return nil, err
	}
	if kind == Image && len(frame.Messages) != 1 {
		return nil, Malformed(hello)
	}
	messages := make([]*raftpb.Message, len(frame.Messages))
	for i, data := range frame.Messages {
		m := new(raftpb.Message)
		if proto.Unmarshal(data, m) != nil || m.GetFrom() != hello.From.Id || m.GetTo() != hello.To.Id ||
			(m.GetType() == raftpb.MsgSnap) != (kind == Image) {
			return nil, Malformed(hello)
		}
		messages[i] = m
	}
	return messages, nil
}

// Malformed returns the error for a message that no member would send.
func Malformed(hello *rpc.RaftHello) error {
	return rpc.Errorf(rpc.Code_INVALID, "namenode %q sent a malformed message", hello.From.Name)
}

func (r Receiver) checkHello(hello *rpc.RaftHello) error {
	from, to := hello.GetFrom(), hello.GetTo()
	if err := rpc.CheckProtocol("namenode "+from.GetName(), hello.GetProtocol()); err != nil {
		return err
	}
	switch log, member := r.Handler.Identity(); {
	case hello.Log == 0 || !validID(from.GetId()) || !validID(to.GetId()) || from.Id == to.Id:
		return rpc.Errorf(rpc.Code_INVALID, "a call does not say who it is from and for")
	case to.Name != r.Name:
		return rpc.Errorf(rpc.Code_INVALID, "this is namenode %q, not %q: correct the address", r.Name, to.Name)
	case log != 0 && log != hello.Log:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "namenodes %q and %q have the edit logs of different clusters, "+
			"or of before and after a restore: empty the folder of the one that is wrong, and join it again", from.Name, r.Name)
	case log != 0 && member != to.Id:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "namenode %q has the folder of a member that was removed: empty it, and join it again", r.Name)
	}
	return nil
}

func validID(id uint64) bool { return id != 0 && id <= MaxID }

// imageReader reads the image that follows a stream's first frame.
type imageReader struct {
	recv   RecvFunc
	unread []byte
}

func (r *imageReader) Read(data []byte) (int, error) {
	for len(r.unread) == 0 {
		frame, err := r.recv()
		if err != nil {
			return 0, err
		}
		r.unread = frame.Image
	}
	n := copy(data, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
