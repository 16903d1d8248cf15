package session

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// fakeNamenode listens on a socket of its own. While it leads, it accepts sessions and answers every request.
type fakeNamenode struct {
	endpoint *rpc.Endpoint
	leads    atomic.Bool
	silent   atomic.Bool // it reads requests and does not answer
}

// startFake starts a namenode that serves every gRPC call with the handler, which may be nil.
func startFake(t *testing.T, leads bool, handler grpc.StreamHandler) *fakeNamenode {
	f := new(fakeNamenode)
	f.leads.Store(leads)
	f.endpoint = listen(t, f.serve, handler)
	return f
}

// listen returns the endpoint of a server that lasts until the end of the test.
func listen(t *testing.T, serve func(*transport.ServerSession), handler grpc.StreamHandler) *rpc.Endpoint {
	listeners, endpoint, err := transport.Listen("test/"+rand.Text(), "")
	require.OK(t, err)
	var running sync.WaitGroup
	take := func(s *transport.ServerSession) {
		running.Go(func() {
			defer s.Close()
			serve(s)
		})
	}
	var options []grpc.ServerOption
	if handler != nil {
		options = append(options, grpc.UnknownServiceHandler(handler))
	}
	server := transport.NewServer(nil, transport.Takers{Session: take}, options...)
	running.Go(func() { _ = server.Serve(listeners[0]) })
	t.Cleanup(func() {
		server.Stop()
		running.Wait()
	})
	return endpoint
}

func (f *fakeNamenode) serve(s *transport.ServerSession) {
	for {
		requests, err := s.Recv()
		switch {
		case err != nil:
			return
		case f.silent.Load():
			continue
		case !f.leads.Load():
			_ = s.Send(&rpc.Replies{End: &rpc.Error{Code: rpc.Code_NOT_LEADER}})
			return
		}
		// A client leaves a silent leader early only if the cluster lists several namenodes.
		replies := &rpc.Replies{Cluster: &rpc.ClusterInfo{Namenodes: []*rpc.Endpoint{f.endpoint, f.endpoint}}}
		for _, request := range requests.Requests {
			replies.Replies = append(replies.Replies, &rpc.Reply{Id: request.Id, Value: []byte(f.endpoint.Socket)})
		}
		_ = s.Send(replies)
	}
}

func noTraffic() (read, written uint64) { return 0, 0 }

func connect(t *testing.T, namenodes ...*fakeNamenode) *Session {
	config := Config{Logger: discard, Transferred: noTraffic, OnExpired: func() {}}
	for _, namenode := range namenodes {
		config.Namenodes = append(config.Namenodes, namenode.endpoint)
	}
	s := New(config)
	s.Connect()
	t.Cleanup(s.Close)
	return s
}
