package deploy

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/config"
	"dfs/rpc"
	"dfs/rpc/transport"
)

func (p party) do(t *testing.T, request *rpc.Request) (*rpc.Reply, error) {
	return p.Do(t.Context(), request)
}

func openRequest(ref *rpc.Ref, access uint32) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: ref, Access: access}}}
}

func byPath(path string) *rpc.Ref { return &rpc.Ref{Path: []byte(path), Follow: true} }

// readBlock asks the datanode for an extent's bytes, with any token.
func (s *site) readBlock(p party, extent *rpc.Extent, token []byte) (string, error) {
	pool := transport.NewPool(p.keys)
	defer pool.Close()
	data := make([]byte, extent.Length)
	request := &rpc.BlockRequest{Block: extent.Block, Offset: extent.BlockOffset, Token: token}
	n, err := pool.Read(s.t.Context(), &rpc.Datanode{Endpoint: s.endpoint(rpc.RoleDatanode)}, request, data, time.Minute)
	return string(data[:n]), err
}

func TestAUserCannotReachAnothersPrivateFile(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	ctx, admin := t.Context(), s.Client()
	ann, bob := s.admitUser("ann", 1001), s.admitUser("bob", 1002)
	check(t, admin.Chmod(ctx, "/", 0o777|os.ModeSticky))
	check(t, ann.Mkdir(ctx, "/closed", 0o700))
	check(t, ann.WriteFile(ctx, "/closed/readable", []byte("secret"), 0o666))
	check(t, ann.WriteFile(ctx, "/unreadable", []byte("secret"), 0o600))
	check(t, bob.WriteFile(ctx, "/bobs", []byte("public"), 0o644))
	bobs := must(bob.do(t, openRequest(byPath("/bobs"), 4)))

	for _, path := range []string{"/closed/readable", "/unreadable"} {
		file := must(ann.do(t, openRequest(byPath(path), 4)))
		extent, inode := file.Layout.Extents[0], &rpc.Ref{Inode: file.Attr.Inode}
		if data, err := s.readBlock(ann, extent, file.Layout.Locations[0].Token); data != "secret" {
			t.Fatalf("the owner read %q: %v", data, err)
		}
		expect(t, "by path", second(bob.ReadFile(ctx, path)), rpc.Code_ACCESS_DENIED)
		asRoot := client.WithCaller(ctx, &rpc.Caller{Checked: true, Admin: true})
		expect(t, "by claiming to be root", second(bob.ReadFile(asRoot, path)), rpc.Code_ACCESS_DENIED)
		expect(t, "by inode", second(bob.do(t, openRequest(inode, 4))), rpc.Code_ACCESS_DENIED)
		if reply, _ := bob.do(t, openRequest(inode, 0)); len(reply.GetLayout().GetLocations()) > 0 {
			t.Errorf("an open for no access gave %v", reply.Layout)
		}
		for what, request := range map[string]*rpc.Request{
			"by a lease": {Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: inode.Inode, Block: rpc.Lease_TAIL}}},
			"by a clone": {Op: &rpc.Request_Clone{Clone: &rpc.Clone{From: inode, To: byPath("/copy")}}},
			"by concat":  {Op: &rpc.Request_Concat{Concat: &rpc.Concat{Target: byPath("/bobs"), Sources: []*rpc.Ref{byPath(path)}}}},
		} {
			if code := rpc.CodeOf(second(bob.do(t, request))); code != rpc.Code_ACCESS_DENIED && code != rpc.Code_NOT_PERMITTED {
				t.Errorf("%s: %v", what, code)
			}
		}
		expect(t, "by block, with no token", second(s.readBlock(bob, extent, nil)), rpc.Code_BAD_TOKEN)
		expect(t, "by block, with another's token", second(s.readBlock(bob, extent, bobs.Layout.Locations[0].Token)), rpc.Code_BAD_TOKEN)
		altered := binary.LittleEndian.AppendUint64(nil, extent.Block)
		altered = append(altered, bobs.Layout.Locations[0].Token[8:]...)
		expect(t, "by block, with an altered token", second(s.readBlock(bob, extent, altered)), rpc.Code_BAD_TOKEN)

		// A commit may put back the file's own extent, and no other.
		must(bob.do(t, &rpc.Request{Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: bobs.Attr.Inode}}}))
		commit := func(extent *rpc.Extent) error {
			splice := &rpc.Splice{End: extent.Length, Extents: []*rpc.Extent{extent}}
			return second(bob.do(t, &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{Inode: bobs.Attr.Inode, Splices: []*rpc.Splice{splice}}}}))
		}
		check(t, commit(bobs.Layout.Extents[0]))
		if code := rpc.CodeOf(commit(extent)); code != rpc.Code_NOT_PERMITTED {
			t.Errorf("by a commit: %v", code)
		}
		must(bob.do(t, &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{Inode: bobs.Attr.Inode, Release: true}}}))
	}
	if data, err := admin.ReadFile(ctx, "/bobs"); string(data) != "public" {
		t.Errorf("the other user's file now holds %q: %v", data, err)
	}
}

// The certificate says who the user is, and the uid of the process does not.
func TestEmptyingTheTrashTakesTheUsersOwn(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	ctx, admin := t.Context(), s.Client()
	check(t, admin.Chmod(ctx, "/", 0o777))
	for _, user := range []*client.Client{admin, s.admitUser("ann", 1001).Client} {
		check(t, user.WriteFile(ctx, "/f", nil, 0o644))
		check(t, user.Remove(ctx, "/f"))
		if files, _, err := user.EmptyTrash(ctx, client.EmptyOptions{}); files != 1 || err != nil {
			t.Errorf("emptied the trash of %d files: %v", files, err)
		}
	}
}

func TestABlockTokenExpiresAndDiesWithADatanodesCertificate(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	admin := s.admit(&rpc.Credential{Role: "admin", Name: "a"})
	check(t, admin.WriteFile(t.Context(), "/f", []byte("data"), 0o600))
	extent := must(admin.do(t, openRequest(byPath("/f"), 4))).Layout.Extents[0]
	secret := rpc.Secret(must(s.attach(s.namenode(s.admit(&rpc.Credential{Role: "datanode", Name: "d"}).keys), "d")).Secret)
	read := func(age time.Duration) error {
		return second(s.readBlock(admin, extent, secret.Sign(rpc.Permit{Block: extent.Block, End: extent.Length}, time.Now().Add(-age))))
	}
	expect(t, "a new token", read(0), rpc.Code_OK)
	expect(t, "an old token", read(rpc.TokenLifetime+time.Minute), rpc.Code_BAD_TOKEN)
	s.Host("nn1").Shell("dfs admin revoke d")
	s.WaitFor("the revoked datanode's secret to be useless", func() bool { return rpc.CodeOf(read(0)) == rpc.Code_BAD_TOKEN })
	check(t, second(admin.ReadFile(t.Context(), "/f")))
}

// peakMemory returns the most that a node has ever had resident.
func (s *site) peakMemory(host, role string) int {
	s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", config.Pid(s.Host(host).Path("/var/lib/dfs/"+role))))
	check(s.t, err)
	return must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))) << 10
}

func TestOversizedMessagesAreRefusedInBoundedMemory(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	user := s.admitUser("u", 1001)
	const huge, slack = 128 << 20, 64 << 20
	namenode, datanode := s.peakMemory("nn1", "namenode"), s.peakMemory("dn1", "datanode")

	_, err := rpc.NewTrustClient(s.namenode(user.keys)).Renew(t.Context(), &rpc.JoinRequest{PublicKey: make([]byte, huge)})
	contains(t, fmt.Sprint(err), "larger than max")

	dial := func() *transport.ClientSession {
		return must(transport.DialSession(t.Context(), user.keys, s.endpoint(rpc.RoleNamenode)))
	}
	flood := dial()
	_ = flood.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol, Name: string(make([]byte, huge))}})
	if replies, err := flood.Recv(); err == nil {
		t.Errorf("the namenode took in a huge message, and answered %v", replies)
	}

	session := dial()
	create := &rpc.Create{Ref: byPath("/link"), Mode: syscall.S_IFLNK, Target: make([]byte, 2*rpc.MaxRequest)}
	check(t, session.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
	check(t, session.Send(&rpc.Requests{Requests: []*rpc.Request{{Id: 1, Op: &rpc.Request_Create{Create: create}}}}))
	var replies []*rpc.Reply
	for len(replies) == 0 {
		replies = must(session.Recv()).Replies
	}
	expect(t, "a large change", replies[0].Error.Err(), rpc.Code_TOO_BIG)

	tiny := dial()
	check(t, tiny.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
	must(tiny.Recv())
	check(t, tiny.Send(&rpc.Requests{Requests: slices.Repeat([]*rpc.Request{{}}, rpc.MaxMessage/2-1)}))
	expect(t, "a batch of tiny requests", second(tiny.Recv()), rpc.Code_TOO_BIG)

	conn := must(transport.Dial(t.Context(), user.keys, s.endpoint(rpc.RoleDatanode), rpc.RoleDatanode))
	defer conn.Close()
	blocks := transport.NewBlockConn(conn)
	check(t, blocks.QueueRequest(&rpc.BlockRequest{Token: make([]byte, huge)}))
	_ = blocks.Flush() // the datanode may hang up before the end
	if _, err := blocks.ReceivePacket(nil); err == nil || rpc.CodeOf(err) == rpc.Code_BAD_TOKEN {
		t.Errorf("the datanode took in a huge request: %v", err)
	}

	if nn, dn := s.peakMemory("nn1", "namenode")-namenode, s.peakMemory("dn1", "datanode")-datanode; nn > slack || dn > slack {
		t.Errorf("the namenode grew by %d bytes, and the datanode by %d", nn, dn)
	}
	check(t, s.Client().WriteFile(t.Context(), "/f", []byte("still serving"), 0o644))
}
