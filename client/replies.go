package client

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// receive takes in a message from the leader.
func (s *session) receive(replies *rpc.Replies) {
	if replies.Cluster != nil {
		s.cluster.Store(replies.Cluster)
		s.informed.Raise()
		s.busy.Raise() // lease_timeout may be shorter now
	}
	if replies.Expired != 0 {
		s.expire(replies.Expired)
	}
	s.mu.Lock()
	for _, reply := range replies.Replies {
		if call := s.calls[reply.Id]; call != nil {
			if !replies.Unconfirmed && call.started.After(s.renewed) {
				s.renewed = call.started
			}
			s.deliver(call, reply)
		}
	}
	if s.sent < s.urgent && !s.sending {
		s.flushAside()
	}
	s.mu.Unlock()
}

// flushAside has another goroutine send. The one that receives never may: the
// namenode stops reading while its replies are not read, and both would wait for ever.
func (s *session) flushAside() { s.postTimer.Reset(0) }

func (s *session) deliver(call *call, reply *rpc.Reply) {
	switch {
	case call == s.opening && reply.Error == nil:
		s.id = reply.Session
		s.remember()
	case call == s.opening:
		for _, waiting := range s.changes {
			if waiting.reply == nil {
				s.fail(waiting, reply.Error)
			}
		}
	case reply.Error.GetCode() == rpc.Code_SESSION_EXPIRED && call.sends == 1 && call.session != s.id && !call.request.Is(rpc.EndsWithSession):
		// Its only copy was refused, so it can go again under the next session.
		// The gap that it leaves in the queue counts as answered.
		s.changes[slices.Index(s.changes, call)] = answered(call)
		delete(s.calls, call.request.Id)
		call.request, call.sends, call.session = proto.CloneOf(call.request), 0, 0
		s.queueChange(call)
		return
	}
	s.finish(call, reply)
}

func answered(like *call) *call { return &call{request: like.request, reply: &rpc.Reply{}} }

// expire forgets a session that the namenode has ended, or soon will.
func (s *session) expire(id uint64) {
	s.mu.Lock()
	current := s.id == id
	if current {
		s.id, s.previous = 0, id
	}
	s.mu.Unlock()
	if current {
		s.onExpired()
	}
}
