package editlog

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/internal/disk"
	"dfs/nn/editlog/transport"
	"dfs/rpc"
	rpctransport "dfs/rpc/transport"
)

// served is a member on the real disk, behind a real gRPC server.
type served struct {
	*node
	config Config
	close  func()
}

func realConfig(t testing.TB, name string) Config {
	config := configOn(nil, name)
	config.FS, config.Dir, config.limits = disk.OS, filepath.Join(t.TempDir(), "log"), nil
	config.Endpoint.Socket = "editlog-test-" + rand.Text()
	return config
}

// serve starts a member on its socket, or on loopback if it has keys.
func serve(t testing.TB, config Config) *served {
	address := ""
	if config.Keys != nil {
		address = "127.0.0.1:0"
	}
	listeners, endpoint, err := rpctransport.Listen(config.Endpoint.Socket, address)
	must(t, err)
	config.Endpoint = endpoint
	n, err := start(config)
	must(t, err)
	streams, endStreams := context.WithCancel(context.Background())
	take := rpctransport.Takers{Raft: func(stream *rpctransport.RaftReceiver) { go n.log.ServeRaft(streams, stream) }}
	server := rpctransport.NewServer(config.Keys, take)
	n.log.Register(server)
	for _, listener := range listeners {
		go func() { _ = server.Serve(listener) }()
	}
	s := &served{n, config, func() {
		must(t, n.stop())
		server.Stop()
		endStreams()
	}}
	t.Cleanup(s.close)
	return s
}

// withLeader repeats an action until it succeeds on a leader: a busy machine can cause an election at any time.
func withLeader(t testing.TB, members []*served, action func(*served) error) (leader *served) {
	t.Helper()
	eventually(t, "a leader does it", func() bool {
		for _, leader = range members {
			if leader.leads() != 0 && action(leader) == nil {
				return true
			}
		}
		return false
	})
	return leader
}

func addVoters(t testing.TB, members []*served, names ...string) []*served {
	for _, name := range names {
		config := realConfig(t, name)
		must(t, Join(config))
		joiner := serve(t, config)
		withLeader(t, members, func(leader *served) error {
			return leader.log.AddMember(t.Context(), &rpc.Member{Name: name, Endpoint: joiner.config.Endpoint})
		})
		eventually(t, name+" votes", func() bool { return joiner.status(name).GetVoter() })
		members = append(members, joiner)
	}
	return members
}

func TestThreeMembersOverRealSockets(t *testing.T) {
	config := realConfig(t, "nn1")
	must(t, Create(config))
	first, large := serve(t, config), strings.Repeat("x", MaxEdit)
	must(t, first.awaitLead(), first.commit(large))
	members := addVoters(t, []*served{first}, "nn2", "nn3")
	old := withLeader(t, members, func(leader *served) error { return leader.commit(large) })
	old.close()
	withLeader(t, members, func(leader *served) error { return leader.commit("last") })
	withLeader(t, members, func(leader *served) error { return leader.log.Barrier(t.Context()) })
	back := serve(t, old.config)
	eventually(t, "the old leader catches up", func() bool {
		all := back.all()
		return len(all) >= 3 && all[0] == large && all[1] == large && all[len(all)-1] == "last"
	})
}

// roleKeys takes every caller to have a role.
type roleKeys rpc.Role

func (roleKeys) Client(_ context.Context, conn net.Conn, _ rpc.Role) (net.Conn, error) {
	return conn, nil
}

func (k roleKeys) Server(_ context.Context, conn net.Conn) (net.Conn, rpc.Identity, error) {
	return conn, rpc.Identity{Role: rpc.Role(k), Credential: "test"}, nil
}

func TestBadCallsAreRefused(t *testing.T) {
	message := func(kind raftpb.MessageType, from uint64) func(*rpc.RaftFrame) {
		return func(f *rpc.RaftFrame) {
			data, err := proto.Marshal(&raftpb.Message{Type: &kind, From: &from, To: &f.Hello.To.Id, Term: new(uint64(99))})
			must(t, err)
			f.Messages = append(f.Messages, data)
		}
	}
	servers := map[rpc.Role]*served{}
	for _, role := range []rpc.Role{rpc.RoleNamenode, rpc.RoleDatanode} {
		config := realConfig(t, "nn1")
		config.Keys = roleKeys(role)
		must(t, Create(config))
		servers[role] = serve(t, config)
		must(t, servers[role].awaitLead())
	}
	for name, call := range map[string]struct {
		role   rpc.Role
		kind   transport.Kind
		change func(*rpc.RaftFrame)
		want   rpc.Code
	}{
		"nothing wrong":           {rpc.RoleNamenode, transport.Messages, func(*rpc.RaftFrame) {}, rpc.Code_OK},
		"role":                    {rpc.RoleDatanode, transport.Messages, func(*rpc.RaftFrame) {}, rpc.Code_ACCESS_DENIED},
		"role, with an image":     {rpc.RoleDatanode, transport.Image, func(*rpc.RaftFrame) {}, rpc.Code_ACCESS_DENIED},
		"protocol":                {rpc.RoleNamenode, transport.Messages, func(f *rpc.RaftFrame) { f.Hello.Protocol++ }, rpc.Code_UNSUPPORTED},
		"cluster":                 {rpc.RoleNamenode, transport.Messages, func(f *rpc.RaftFrame) { f.Hello.Log++ }, rpc.Code_ACCESS_DENIED},
		"name":                    {rpc.RoleNamenode, transport.Messages, func(f *rpc.RaftFrame) { f.Hello.To.Name = "nn7" }, rpc.Code_INVALID},
		"no sender":               {rpc.RoleNamenode, transport.Messages, func(f *rpc.RaftFrame) { f.Hello.From = nil }, rpc.Code_INVALID},
		"garbage":                 {rpc.RoleNamenode, transport.Messages, func(f *rpc.RaftFrame) { f.Messages = [][]byte{{0xff}} }, rpc.Code_INVALID},
		"another's message":       {rpc.RoleNamenode, transport.Messages, message(raftpb.MsgHeartbeat, 8), rpc.Code_INVALID},
		"a forwarded proposal":    {rpc.RoleNamenode, transport.Messages, message(raftpb.MsgProp, 7), rpc.Code_INVALID},
		"an image without a call": {rpc.RoleNamenode, transport.Messages, message(raftpb.MsgSnap, 7), rpc.Code_INVALID},
		"a call without an image": {rpc.RoleNamenode, transport.Image, message(raftpb.MsgSnap, 7), rpc.Code_CORRUPT},
	} {
		t.Run(name, func(t *testing.T) {
			server := servers[call.role]
			own := server.log.status.Load()
			frame := &rpc.RaftFrame{Hello: &rpc.RaftHello{
				Protocol: rpc.Protocol, Log: own.log, From: &rpc.Member{Id: 7, Name: "nn2"}, To: &rpc.Member{Id: own.member, Name: "nn1"},
			}}
			call.change(frame)
			stream, err := transport.Dialer(roleKeys(""))(t.Context(), &rpc.Endpoint{Address: server.config.Endpoint.Address}, call.kind)
			must(t, err)
			if err := stream.Send(frame); !errors.Is(err, io.EOF) {
				must(t, err)
			}
			_, err = stream.CloseAndRecv()
			wantCode(t, err, call.want)
			must(t, server.commit("still serving"))
		})
	}
}
