package editlog

import (
	"context"
	"crypto/rand"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/internal/disk"
	"dfs/rpc"
	"dfs/rpc/transport"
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
	listeners, endpoint, err := transport.Listen(config.Endpoint.Socket, address)
	must(t, err)
	config.Endpoint = endpoint
	n, err := start(config)
	must(t, err)
	links, endLinks := context.WithCancel(context.Background())
	take := transport.Takers{Raft: func(link *transport.RaftReceiver) { go n.log.ServeRaft(links, link) }}
	server := transport.NewServer(config.Keys, take)
	n.log.Register(server)
	for _, listener := range listeners {
		go func() { _ = server.Serve(listener) }()
	}
	s := &served{n, config, func() {
		must(t, n.stop())
		server.Stop()
		endLinks()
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
			addMessage(f, &raftpb.Message{Type: &kind, From: &from, To: &f.Hello.To.Id, Term: new(uint64(99))})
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
		role    rpc.Role
		install bool
		change  func(*rpc.RaftFrame)
		want    rpc.Code
	}{
		"nothing wrong":           {rpc.RoleNamenode, false, func(*rpc.RaftFrame) {}, rpc.Code_OK},
		"role":                    {rpc.RoleDatanode, false, func(*rpc.RaftFrame) {}, rpc.Code_ACCESS_DENIED},
		"role, with an image":     {rpc.RoleDatanode, true, func(*rpc.RaftFrame) {}, rpc.Code_ACCESS_DENIED},
		"protocol":                {rpc.RoleNamenode, false, func(f *rpc.RaftFrame) { f.Hello.Protocol++ }, rpc.Code_UNSUPPORTED},
		"cluster":                 {rpc.RoleNamenode, false, func(f *rpc.RaftFrame) { f.Hello.Log++ }, rpc.Code_ACCESS_DENIED},
		"name":                    {rpc.RoleNamenode, false, func(f *rpc.RaftFrame) { f.Hello.To.Name = "nn7" }, rpc.Code_INVALID},
		"no sender":               {rpc.RoleNamenode, false, func(f *rpc.RaftFrame) { f.Hello.From = nil }, rpc.Code_INVALID},
		"garbage":                 {rpc.RoleNamenode, false, func(f *rpc.RaftFrame) { f.Messages = [][]byte{{0xff}} }, rpc.Code_INVALID},
		"another's message":       {rpc.RoleNamenode, false, message(raftpb.MsgHeartbeat, 8), rpc.Code_INVALID},
		"a forwarded proposal":    {rpc.RoleNamenode, false, message(raftpb.MsgProp, 7), rpc.Code_INVALID},
		"an image without a call": {rpc.RoleNamenode, false, message(raftpb.MsgSnap, 7), rpc.Code_INVALID},
		"a call without an image": {rpc.RoleNamenode, true, message(raftpb.MsgSnap, 7), rpc.Code_CORRUPT},
	} {
		t.Run(name, func(t *testing.T) {
			server := servers[call.role]
			own := server.log.view.Load()
			frame := &rpc.RaftFrame{Hello: &rpc.RaftHello{
				Protocol: rpc.Protocol, Log: own.log, From: &rpc.Member{Id: 7, Name: "nn2"}, To: &rpc.Member{Id: own.member, Name: "nn1"},
			}}
			call.change(frame)
			stream, err := dialNamenode(roleKeys(""))(t.Context(), &rpc.Endpoint{Address: server.config.Endpoint.Address}, call.install)
			must(t, err)
			wantCode(t, verdict(stream, stream.Send(frame)), call.want)
			must(t, server.commit("still serving"))
		})
	}
}

func TestAStalledMemberLetsGoOfItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &Log[fate]{config: Config{Name: "nn2"}, inbox: make(chan delivery, inboxLength)}
		log.view.Store(&view{log: 1, member: 2})
		hello := &rpc.RaftHello{Protocol: rpc.Protocol, Log: 1, From: &rpc.Member{Id: 1}, To: &rpc.Member{Id: 2, Name: "nn2"}}
		recv := func() (*rpc.RaftFrame, error) { return &rpc.RaftFrame{Hello: hello}, nil }
		wantCode(t, log.serveDeliver(t.Context(), recv), rpc.Code_UNAVAILABLE)
	})
}

func FuzzFrame(f *testing.F) {
	hello := &rpc.RaftHello{Protocol: rpc.Protocol, Log: 1, From: &rpc.Member{Id: 1}, To: &rpc.Member{Id: 2, Name: "nn2"}}
	seed := &rpc.RaftFrame{Hello: hello}
	addMessage(seed, &raftpb.Message{
		Type: new(raftpb.MsgApp), From: &hello.From.Id, To: &hello.To.Id, Term: new(uint64(1)), Entries: []*raftpb.Entry{{Index: new(uint64(1))}},
	})
	data, err := proto.Marshal(seed)
	must(f, err)
	f.Add(data)
	log := &Log[fate]{config: Config{Name: "nn2"}}
	log.view.Store(&view{log: 1, member: 2})
	f.Fuzz(func(t *testing.T, data []byte) {
		var frame rpc.RaftFrame
		if proto.Unmarshal(data, &frame) != nil {
			return
		}
		messages, _ := log.admit(frame.Hello, &frame, false)
		for _, m := range messages {
			if frame.Hello.Log != 1 || m.GetTo() != 2 || m.GetFrom() == 2 || m.GetType() == raftpb.MsgSnap {
				t.Fatalf("%v was admitted", m)
			}
		}
	})
}
