// Package transport sends Raft's messages and images between namenodes, and receives
// them. It does not know what a message means, and it keeps no state of Raft's.
//
// Every stream goes one way: the answers come on a stream that the other member opens.
// Messages travel on a Raft stream of rpc/transport. Each image has a gRPC Install call
// and a connection of its own, so that heartbeats never queue behind an image.
//
// Invariants:
//   - Sender.Send never waits. Messages may be lost, but one stream never reorders them.
//   - A Handler gets only messages that are from a namenode and for this member of this log.
package transport

import (
	"context"
	"errors"
	"io"
	"math"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	rpctransport "dfs/rpc/transport"
)

// MaxID is the highest id of a member. The lowest is 1.
const MaxID = math.MaxInt64

// Stream is the sending end of a stream of frames.
type Stream interface {
	// Send fails with io.EOF if the receiver has ended the stream.
	Send(*rpc.RaftFrame) error
	// CloseAndRecv ends the stream, and returns the receiver's error.
	CloseAndRecv() (*rpc.Empty, error)
}

// Kind says what a stream carries.
type Kind int

// The kinds of stream.
const (
	Messages Kind = iota // any messages but MsgSnap
	Image                // one MsgSnap, and then its image
)

// DialFunc opens a stream, which lasts until ctx ends.
type DialFunc func(ctx context.Context, to *rpc.Endpoint, kind Kind) (Stream, error)

// Dialer returns the DialFunc for the real network.
func Dialer(keys rpc.Keys) DialFunc {
	return func(ctx context.Context, to *rpc.Endpoint, kind Kind) (Stream, error) {
		if kind == Messages {
			return rpctransport.DialRaft(ctx, keys, to)
		}
		conn, err := rpctransport.ConnectNamenode(keys, to)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return rpc.NewRaftClient(conn).Install(ctx)
	}
}

// closeStream ends a stream whose last Send returned sendErr, and returns why the stream failed, or nil.
func closeStream(stream Stream, sendErr error) error {
	if sendErr != nil && !errors.Is(sendErr, io.EOF) {
		return sendErr
	}
	_, err := stream.CloseAndRecv()
	return err
}

func addMessage(frame *rpc.RaftFrame, m *raftpb.Message) (size int) {
	data, _ := proto.Marshal(m) // a Message has no field that can be invalid
	frame.Messages = append(frame.Messages, data)
	return len(data)
}
