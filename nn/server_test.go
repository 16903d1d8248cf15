package nn

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/internal/disk"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// namenode is a server without datanodes, spoken to without the client's help.
type namenode struct {
	t      *testing.T
	config Config
	stop   func()
	conn   *grpc.ClientConn
}

func startNamenode(t *testing.T, changes ...func(*Config)) *namenode {
	n := &namenode{t: t, config: Config{
		Dir: t.TempDir(), Name: "nn1", Socket: rand.Text(), Create: true, Logger: slog.New(slog.DiscardHandler),
	}}
	for _, change := range changes {
		change(&n.config)
	}
	n.start()
	n.administer(rpc.SafeModeChange_LEAVE)
	return n
}

func (n *namenode) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *namenode) endpoint() *rpc.Endpoint {
	return &rpc.Endpoint{Socket: n.config.Socket, Owner: uint32(syscall.Geteuid())}
}

func (n *namenode) start() {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- Run(ctx, n.config) }()
	conn, err := transport.ConnectNamenode(nil, n.endpoint())
	n.check(err)
	n.conn, n.stop = conn, sync.OnceFunc(func() {
		cancel()
		n.check(<-stopped)
		n.check(conn.Close())
	})
	n.t.Cleanup(n.stop)
	n.eventually("the namenode leads", func() bool {
		_, err := rpc.NewAdminClient(conn).Status(ctx, &rpc.Empty{})
		return err == nil
	})
}

func (n *namenode) eventually(what string, condition func() bool) {
	n.t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (n *namenode) administer(action rpc.SafeModeChange_Action) {
	_, err := rpc.NewAdminClient(n.conn).SetSafeMode(n.t.Context(), &rpc.SafeModeChange{Action: action})
	n.check(err)
}

// ask sends one request on a stream of its own.
func (n *namenode) ask(session, id uint64, request *rpc.Request) *rpc.Reply {
	n.t.Helper()
	ctx, cancel := context.WithCancel(n.t.Context())
	defer cancel()
	stream, err := transport.DialSession(ctx, nil, n.endpoint())
	n.check(err)
	request.Id = id
	n.check(stream.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
	n.check(stream.Send(&rpc.Requests{Session: session, Floor: 1, Requests: []*rpc.Request{request}}))
	for {
		replies, err := stream.Recv()
		n.check(err)
		if len(replies.Replies) > 0 {
			return replies.Replies[0]
		}
	}
}

func (n *namenode) session() uint64 {
	return n.ask(0, 1, &rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}}).Session
}

func create(name string) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{
		Ref: &rpc.Ref{Path: []byte(name)}, Mode: syscall.S_IFREG | 0o644, Exclusive: true, Lease: true,
	}}}
}

func (n *namenode) expect(reply *rpc.Reply, want rpc.Code) {
	n.t.Helper()
	if reply.Error.GetCode() != want {
		n.t.Fatalf("got %v, want %v", reply, want)
	}
}

func TestRetryAppliesOnceAcrossARestart(t *testing.T) {
	n := startNamenode(t)
	session := n.session()
	first := n.ask(session, 2, create("f"))
	n.expect(first, rpc.Code_OK)

	n.stop()
	n.start()
	n.administer(rpc.SafeModeChange_LEAVE)
	if again := n.ask(session, 2, create("f")); !proto.Equal(again.Attr, first.Attr) {
		t.Fatalf("the retry got %v, and the first try %v", again, first)
	}
	n.expect(n.ask(session, 3, create("f")), rpc.Code_EXISTS)
}

// slowDisk's syncs wait while its gate is locked.
type slowDisk struct {
	disk.FS
	gate    sync.RWMutex
	waiting atomic.Int32
}

type slowFile struct {
	disk.File
	on *slowDisk
}

func (d *slowDisk) OpenFile(path string, flag int) (disk.File, error) {
	file, err := d.FS.OpenFile(path, flag)
	return slowFile{file, d}, err
}

func (f slowFile) Sync() error {
	f.on.waiting.Add(1)
	defer f.on.waiting.Add(-1)
	f.on.gate.RLock()
	defer f.on.gate.RUnlock()
	return f.File.Sync()
}

// The goroutine that reads a client's requests may be the one that syncs its change.
func TestQueriesAndRefusalsPassAChangeThatWaitsForTheDisk(t *testing.T) {
	slow := &slowDisk{FS: disk.OS}
	n := startNamenode(t, func(config *Config) { config.FS = slow })
	session := n.session()
	n.administer(rpc.SafeModeChange_ENTER)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for id := uint64(2); id < 18; id += 4 {
		stream, err := transport.DialSession(ctx, nil, n.endpoint())
		n.check(err)
		n.check(stream.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
		send := func(id uint64, requests ...*rpc.Request) {
			for i, request := range requests {
				request.Id = id + uint64(i)
			}
			n.check(stream.Send(&rpc.Requests{Session: session, Floor: 1, Requests: requests}))
		}
		awaitReply := func(id uint64) {
			for replies := new(rpc.Replies); !slices.ContainsFunc(replies.Replies, func(r *rpc.Reply) bool { return r.Id == id }); n.check(err) {
				replies, err = stream.Recv()
			}
		}
		func() {
			slow.gate.Lock()
			defer slow.gate.Unlock()
			send(id, &rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}})
			n.eventually("a sync waits", func() bool { return slow.waiting.Load() > 0 })
			send(id+1, &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: &rpc.Ref{}}}})
			awaitReply(id + 1)
			send(id+2, create("refused"), create("too"))
			awaitReply(id + 3)
		}()
		awaitReply(id)
	}
}

func TestAdminsSafeModeOutlastsARestart(t *testing.T) {
	n := startNamenode(t)
	n.administer(rpc.SafeModeChange_ENTER)
	n.stop()
	n.start()
	session := n.session()
	n.expect(n.ask(session, 2, create("f")), rpc.Code_READ_ONLY)
	n.administer(rpc.SafeModeChange_LEAVE)
	n.administer(rpc.SafeModeChange_LEAVE) // the wait for datanodes
	n.expect(n.ask(session, 3, create("f")), rpc.Code_OK)
}

func TestOtherVersionsAndClustersAreRefused(t *testing.T) {
	n := startNamenode(t)
	for want, hello := range map[rpc.Code]*rpc.Hello{
		rpc.Code_UNSUPPORTED: {Protocol: rpc.Protocol + 1},
		rpc.Code_INVALID:     {Protocol: rpc.Protocol, Cluster: "another"},
	} {
		stream, err := transport.DialSession(t.Context(), nil, n.endpoint())
		n.check(err)
		n.check(stream.Send(&rpc.Requests{Hello: hello}))
		if _, err := stream.Recv(); rpc.CodeOf(err) != want {
			t.Errorf("%v got %v, want %v", hello, err, want)
		}
	}
}

func TestTokenStandsForItsUserUntilRevoked(t *testing.T) {
	n := startNamenode(t)
	trust := rpc.NewTrustClient(n.conn)
	terms := &rpc.Credential{Role: string(rpc.RoleUser), Name: "u", Uid: 4321}
	token, err := trust.IssueToken(t.Context(), &rpc.InviteRequest{Terms: terms, Lifetime: int64(time.Hour)})
	n.check(err)
	session, id := n.session(), uint64(1)
	createAs := func(text string) *rpc.Reply {
		id++
		request := create("f")
		request.Caller = &rpc.Caller{Token: &text, Admin: true, Checked: true}
		return n.ask(session, id, request)
	}
	n.expect(createAs(token.Text), rpc.Code_ACCESS_DENIED) // the root directory is not theirs
	n.expect(createAs(""), rpc.Code_UNAUTHENTICATED)
	_, err = trust.RevokeToken(t.Context(), token)
	n.check(err)
	n.expect(createAs(token.Text), rpc.Code_UNAUTHENTICATED)
}

func TestRetryGetsItsReplyInSafeMode(t *testing.T) {
	n := startNamenode(t)
	session := n.session()
	n.expect(n.ask(session, 2, create("f")), rpc.Code_OK)
	n.administer(rpc.SafeModeChange_ENTER)
	n.expect(n.ask(session, 2, create("f")), rpc.Code_OK)
	n.expect(n.ask(session, 3, create("g")), rpc.Code_READ_ONLY)
}
