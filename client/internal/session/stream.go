package session

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// namenode is a namenode that may lead.
type namenode struct {
	endpoint *rpc.Endpoint
	conn     *grpc.ClientConn // for its gRPC services; dialled when first used
}

// stream is a session stream that the leader has accepted.
type stream struct {
	*transport.ClientSession
	namenode *namenode
	others   map[string]*namenode // the other namenodes that were known when it began
	first    *rpc.Replies         // the answer to the greeting
	cancel   context.CancelFunc   // closes it

	// The watchdog counts its checks since the leader last sent any message, and
	// since the leader last showed that a majority follows it.
	silentChecks, unconfirmedChecks atomic.Int32
	searching                       atomic.Bool // the watchdog is looking for a leader among the others
}

func (s *stream) noteMessage(replies *rpc.Replies) {
	s.silentChecks.Store(0)
	if !replies.Unconfirmed {
		s.unconfirmedChecks.Store(0)
	}
}
