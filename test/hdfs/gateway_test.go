package hdfs

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"dfs/gateway/hdfs/wire"
	"dfs/internal/require"
	"dfs/rpc/crc"
	"dfs/test/cluster"
)

// The users of the tests. The machine has no account for alice.
const root, alice, proxy, nobody = 0, 7001, 7002, 65534

// site is a cluster with the gateway of dfs up, and another that has more flags.
type site struct {
	*cluster.Cluster
	first, second, metrics string
}

func addressOf(uri string) string { return strings.Replace(uri, "hdfs://localhost", "127.0.0.1", 1) }

// serve starts a command that runs a gateway, and returns its address.
func serve(t *testing.T, c *cluster.Cluster, user cluster.User, flags ...string) string {
	address := cluster.FreeAddress(t)
	_, port, _ := strings.Cut(address, ":")
	c.Background("gateway", c.As(user, c.Command("dfs", append([]string{"gateway", "hdfs", "--port", port}, flags...)...))).WaitForLog("msg=serving")
	return address
}

// TestGateway shares one cluster among its subtests, each of which has a directory of its own.
func TestGateway(t *testing.T) {
	t.Parallel()
	s := site{Cluster: cluster.Start(t, cluster.Options{Datanodes: 3}), metrics: cluster.FreeAddress(t)}
	s.first = addressOf(s.Status().HDFS)
	s.second = serve(t, s.Cluster, cluster.User{}, "--proxy-user", fmt.Sprint(proxy), "--metrics", s.metrics)
	for name, test := range map[string]func(*testing.T){
		"bytes": s.bytes, "names": s.names, "attributes": s.attributes, "trash": s.trash,
		"identity": s.identity, "one user": s.oneUser, "bad input": s.badInput,
		"fencing": s.fencing, "expiry": s.expiry, "observation": s.observation,
		"changes while writing": s.changesWhileWriting, "handle while writing": s.handleWhileWriting, "handle of a cached file": s.handleOfCachedFile,
		"too many writers": s.tooManyWriters, "large answers": s.largeAnswers, "a burst of calls": s.burst, "random calls": s.randomCalls,
		"links in listings": s.linksInListings, "pages of large files": s.pagesOfLargeFiles, "lost names": s.lostNames,
	} {
		t.Run(name, test)
	}
}

func (s site) bytes(t *testing.T) {
	p, whole := connect(t, s.first, root, "root"), strings.Repeat("0123456789abcdef", 1<<16)
	out := p.create("/bytes/f").addBlock().flush(0, whole[:700])
	equal(t, "after a flush", s.Shell("cat $M/bytes/f"), whole[:700])
	out.flush(512, whole[512:]).addBlock().flush(0, "end") // the partial chunk comes again
	equal(t, "closed", p.ask("isFileClosed", at("/bytes/f")), false)
	require.OK(t, out.complete())
	equal(t, "closed", p.ask("isFileClosed", at("/bytes/f")), true)
	require.OK(t, p.append("/bytes/f").addBlock().flush(0, "ing").complete())
	equal(t, "the file", connect(t, s.second, root, "root").read("/bytes/f"), whole+"ending")

	blocks := p.locate("/bytes/f")
	part, err := p.readBlock(blocks[0], 4099, 5000)
	require.OK(t, err)
	equal(t, "a range", part, whole[4099:9099])
	racks := map[string]bool{}
	for _, node := range blocks[0].Nodes {
		racks[node.GetRack()] = true
	}
	equal(t, "distinct places", len(racks), 3)
	blocks[0].Block.Length = new(uint64(1000))
	for i, want := range []string{whole[:1000], "ending"} {
		_, reply, err := p.transfer(wire.OpSum, &wire.SumBlock{Base: headerOf(blocks[i]).Base, Options: &wire.SumBlock_Options{Kind: new(uint32(2))}})
		require.OK(t, err)
		equal(t, "a block's CRC", binary.BigEndian.Uint32(reply.Sum.Sum), crc.Sum([]byte(want)))
	}

	fails(t, p.try("truncate", &wire.TruncateRequest{Path: new("/bytes/f"), Length: new(int64(1 << 30))}), "larger")
	p.do("truncate", &wire.TruncateRequest{Path: new("/bytes/f"), Length: new(int64(3))})
	_, err = p.readBlock(blocks[1], 0, 6)
	fails(t, err, "cut shorter")
	p.write("/bytes/g", "345")
	p.do("concat", &wire.ConcatRequest{Path: new("/bytes/f"), Sources: []string{"/bytes/g"}})
	s.Shell("truncate -s 8 $M/bytes/f")
	equal(t, "with a hole", p.read("/bytes/f"), "012345\x00\x00")

	fails(t, p.try("create", p.creation("/bytes/f", 1)), "FileAlreadyExistsException")
	p.write("/bytes/f", "new")
	equal(t, "replaced", p.read("/bytes/f"), "new")
	s.Shell("setfattr -n user.dfs.quota.bytes -v 1000 $M/bytes")
	out = p.create("/bytes/large").addBlock()
	equal(t, "past the quota", out.tryFlush(0, whole[:2000]), wire.Status_FAILED)
	fails(t, out.resume(), "DSQuotaExceededException")
	fails(t, out.complete(), "DSQuotaExceededException")
}

func (s site) names(t *testing.T) {
	p := connect(t, s.first, root, "root")
	s.Shell(`mkdir -p $M/names/odd; cd $M/names; for name in 12:30 $'caf\xe9' $'\uf0e9'; do echo odd > "odd/$name"; done; seq 130 | xargs mkdir`)
	for _, entry := range call(p, "getListing", &wire.ListRequest{Path: new("/names/odd")}, new(wire.ListReply)).Page.Entries {
		equal(t, "a listed file", p.read("/names/odd/"+string(entry.Name)), "odd\n")
	}
	count := 0
	for request := (&wire.ListRequest{Path: new("/names"), WithBlocks: new(true)}); ; {
		page := call(p, "getListing", request, new(wire.ListReply)).Page
		count, request.After = count+len(page.Entries), page.Entries[len(page.Entries)-1].Name
		if page.GetRemaining() == 0 {
			break
		}
	}
	equal(t, "entries", count, 131)
	equal(t, "a missing file", p.status("/names/odd/12:30/under"), nil)
	fails(t, p.try("mkdirs", &wire.MkdirsRequest{Path: new("/names/no/parent"), Masked: mode(0o755)}), "FileNotFoundException")
	fails(t, p.try("setErasureCodingPolicy", at("/names")), "org.apache.hadoop.ipc.RpcNoSuchMethodException")

	p.do("createSymlink", &wire.SymlinkRequest{Path: new("/names/link"), Target: new("odd")})
	equal(t, "through a link", p.status("/names/link").GetChildren(), 3)
	equal(t, "its target", call(p, "getLinkTarget", at("/names/link"), new(wire.PathReply)).GetPath(), "odd")
	p.do("createSymlink", &wire.SymlinkRequest{Path: new("/names/full"), Target: new(strings.Replace(s.first, "127.0.0.1", "hdfs://localhost", 1) + "/names/odd")})
	equal(t, "through a link to a URI", p.status("/names/full").GetChildren(), 3)

	p.do("createSnapshot", &wire.SnapshotRequest{Path: new("/names"), Name: new("s")})
	rename, remove := &wire.RenameRequest{From: new("/names/1"), To: new("/names/one")}, &wire.DeleteRequest{Path: new("/names/odd"), Recursive: new(true)}
	for _, step := range []struct {
		retries int32
		want    bool
	}{{0, true}, {0, false}, {1, true}} { // the last is a call whose answer was lost
		p.retries = step.retries
		equal(t, "renamed", p.ask("rename", rename), step.want)
		equal(t, "deleted", p.ask("delete", remove), step.want)
	}
	equal(t, "in the snapshot", p.read("/names/.snapshot/s/odd/12:30"), "odd\n")
	var differences []string
	for _, d := range call(p, "getSnapshotDiffReport", &wire.SnapshotRequest{Path: new("/names"), Name: new("s")}, new(wire.DiffReply)).Report.Differences {
		differences = append(differences, d.GetKind()+string(d.Path))
	}
	equal(t, "the diff", strings.Join(differences, " "), "-1 -odd +one")
}

func (s site) attributes(t *testing.T) {
	p, dir := connect(t, s.first, root, "root"), new("/attributes")
	p.do("mkdirs", &wire.MkdirsRequest{Path: dir, Masked: mode(0o755), Unmasked: mode(0o777)})
	p.do("setXAttr", &wire.XattrRequest{Path: dir, Xattr: &wire.Xattr{Space: new(uint32(0)), Name: new("a"), Value: []byte("b")}})
	p.do("setQuota", &wire.SetQuotaRequest{Path: dir, NameQuota: new(int64(9)), SpaceQuota: new(int64(-1))})
	p.do("modifyAclEntries", &wire.ACLRequest{Path: dir, Entries: []*wire.ACLEntry{{Type: new(uint32(0)), IsDefault: new(true), Rights: new(uint32(6)), Name: new("7001")}}})
	creation := p.creation("/attributes/f", 1)
	creation.Unmasked = mode(0o666)
	equal(t, "under a default ACL", call(p, "create", creation, new(wire.StatusReply)).Status.Permission.GetMode(), 0o664)
	equal(t, "inherited entries", len(call(p, "getAclStatus", at("/attributes/f"), new(wire.ACLReply)).Status.Entries), 2)
	p.do("setTimes", &wire.SetTimesRequest{Path: dir, Modified: new(int64(5000)), Accessed: new(int64(-1))})
	p.do("setOwner", &wire.SetOwnerRequest{Path: dir, Owner: new("nobody")})
	equal(t, "on the mount", s.Shell("stat -c '%a %U %Y' $M/attributes; getfattr --only-values -n user.a $M/attributes"), "755 nobody 5\nb")
	equal(t, "the xattr", string(call(p, "getXAttrs", &wire.XattrsRequest{Path: dir}, new(wire.XattrsReply)).Xattrs[0].Value), "b")
	equal(t, "the quota", call(p, "getQuotaUsage", at(*dir), new(wire.QuotaReply)).Usage.GetNameQuota(), 9)
}

func (s site) trash(t *testing.T) {
	p := connect(t, s.first, root, "root")
	s.Shell("mkdir -p $M/trash/off; echo kept | tee $M/trash/f $M/trash/off/f; setfattr -n user.dfs.trash -v off $M/trash/off")
	moveToTrash := func(dir string) {
		p.do("mkdirs", &wire.MkdirsRequest{Path: new("/user/root/.Trash/Current" + dir), Masked: mode(0o700), Parents: new(true)})
		p.do("rename2", &wire.RenameRequest{From: new(dir + "/f"), To: new("/user/root/.Trash/Current" + dir + "/f"), ToTrash: new(true)})
	}
	moveToTrash("/trash")
	equal(t, "Hadoop's trash", p.status("/user/root"), nil)
	s.Shell("dfs trash restore /trash/f")
	equal(t, "restored", p.read("/trash/f"), "kept\n")
	equal(t, "an older client's move", p.ask("rename", &wire.RenameRequest{From: new("/trash/f"), To: new("/user/root/.Trash/Current/trash/f")}), true)
	s.Shell("dfs trash restore /trash/f")
	equal(t, "that of a missing file", p.ask("rename", &wire.RenameRequest{From: new("/trash/no"), To: new("/user/root/.Trash/Current/trash/no")}), false)
	moveToTrash("/trash/off")
	s.Shell("echo live > $M/trash/off/f")
	for from, to := range map[string]string{"/trash/off/f": "/user/root/.Trash/Current/trash/off/f", "/user/root": "/user/root/.Trash/Current/user/root"} {
		equal(t, "a rename that is refused", p.ask("rename", &wire.RenameRequest{From: &from, To: &to}), false)
		equal(t, "its source is gone", p.status(from) == nil, false)
	}
	equal(t, "where the cluster keeps no trash", p.read("/user/root/.Trash/Current/trash/off/f"), "kept\n")
}

func (s site) identity(t *testing.T) {
	s.Shell("mkdir -p $M/identity/{closed,open}; cd $M/identity; echo secret | tee private closed/f; chmod 600 private; chmod 700 closed; chmod 777 open")
	admin := connect(t, s.second, root, "root")
	for _, claim := range []string{"root", "0", "hdfs", ""} {
		fails(t, connect(t, s.second, alice, claim).try("getBlockLocations", &wire.LocateRequest{Path: new("/identity/private")}), "AccessControlException")
	}
	for _, name := range []string{"/identity/private", "/identity/closed/f"} { // root's own block and token
		_, err := connect(t, s.second, alice, "root").readBlock(admin.locate(name)[0], 0, 7)
		fails(t, err, "permission denied")
	}
	_, port, _ := net.SplitHostPort(s.second)
	for _, ip := range cluster.Loopbacks(t) {
		p := connect(t, net.JoinHostPort(ip.String(), port), alice, "root")
		fails(t, p.try("getBlockLocations", &wire.LocateRequest{Path: new("/identity/private")}), "uid 7001")
	}
	fails(t, connect(t, s.second, alice, "root").try("setSafeMode", &wire.SafeModeRequest{Action: new(uint32(2))}), "AccessControlException")

	for _, c := range []struct {
		uid           int
		claims, owner string
	}{{alice, "root", "7001"}, {nobody, "nobody", "nobody"}, {root, "nobody", "nobody"}, {proxy, "7001", "7001"}, {proxy, "7002", "7002"}} {
		p, name := connect(t, s.second, c.uid, c.claims), fmt.Sprint("/identity/open/", c.uid, c.claims)
		p.write(name, "mine")
		equal(t, name, p.status(name).GetOwner(), c.owner)
	}
	_, err := connect(t, s.second, alice, "").readBlock(connect(t, s.second, proxy, "nobody").locate("/identity/open/0nobody")[0], 0, 4)
	fails(t, err, "may not act as")
	for uid, users := range map[int][2]string{alice: {"root", "7001"}, proxy: {"root", ""}, root: {"no-such-user", ""}} {
		refused := dial(t, s.second, uid)
		refused.send(greeting(users[0], users[1]))
		fails(t, refused.receive(nil), "AuthorizationException")
	}

	out := admin.create("/identity/log").addBlock()
	stolen := *out
	stolen.program = connect(t, s.second, alice, "root")
	stolen.name = admin.name
	fails(t, stolen.openStream(), "another client has the file")
	fails(t, stolen.complete(), "LeaseExpiredException")
	fails(t, stolen.try("recoverLease", at("/identity/log")), "AccessControlException")
	require.OK(t, out.flush(0, "fine").complete())
	fails(t, stolen.openStream(), "denied") // the gateway has no writer now, as after a restart

	// The kernel shows a socket that has been closed as root's.
	s.Pause("gateway")
	early := connect(t, s.first, alice, "root")
	early.send(early.frame("mkdirs", &wire.MkdirsRequest{Path: new("/identity/closed/made"), Masked: mode(0o777)}))
	early.Close()
	s.Resume("gateway")
	connect(t, s.first, root, "root").write("/identity/later", "the gateway has accepted both")
	equal(t, "made by a closed socket", admin.status("/identity/closed/made"), nil)
}

// oneUser has a gateway that the cluster does not trust to act for others.
func (s site) oneUser(t *testing.T) {
	s.Shell("mkdir -m 777 $M/one")
	address := serve(t, s.Cluster, cluster.Nobody)
	own := connect(t, address, nobody, "root")
	own.write("/one/f", "mine")
	equal(t, "the owner", own.status("/one/f").GetOwner(), "nobody")
	for _, uid := range []int{alice, root} {
		fails(t, connect(t, address, uid, "nobody").receive(nil), "serves only uid 65534")
	}
}

func (s site) badInput(t *testing.T) {
	greeted, err := greeting("root", "")
	require.OK(t, err)
	for _, input := range []string{
		"hrpc\x08\x00\x00", "http://", "hrpc\x09\x00\x00\x7f\xff\xff\xff", string(greeted) + "\xff\xff\xff\xff", string(greeted) + "\x00\x00\x00\x01\x05",
		"\x00\x1b\x51", "\x00\x1c\x07", "\x00\x1c\x51\xff\xff\xff\x7f", "\x00\x1c\x50\x00", "\xff\xff\xff\x7f",
	} {
		bad := dial(t, s.second, alice)
		bad.send([]byte(input), nil)
		if _, err := io.Copy(io.Discard, bad); os.IsTimeout(err) {
			t.Errorf("the connection stays open after %q", input)
		}
	}
	p := connect(t, s.second, root, "root")
	fails(t, p.try("getFileInfo", new(wire.Empty)), "IllegalArgumentException")
	out := p.create("/bad/f").addBlock().flush(0, "good")
	packet, err := out.packet(4, "damaged")
	packet[len(packet)-1]++
	out.stream.send(packet, err)
	equal(t, "a damaged packet", out.ack(), wire.Status_BAD_CHECKSUM)
	require.OK(t, out.resume())
	equal(t, "a gap", out.tryFlush(512, "far"), wire.Status_FAILED)
	out.block.Block.Length = new(uint64(515))
	fails(t, out.complete(), "the file has 4 bytes")
	equal(t, "the file", p.read("/bad/f"), "good")

	s.Shell("truncate -s 500T $M/bad/f")
	fails(t, p.try("getBlockLocations", &wire.LocateRequest{Path: new("/bad/f"), Length: new(uint64(1 << 62))}), "more memory")
}

func (s site) fencing(t *testing.T) {
	for name, address := range map[string]string{"/fencing/here": s.first, "/fencing/elsewhere": s.second} {
		old := connect(t, s.first, root, "root").create(name).addBlock().flush(0, "old ")
		next := connect(t, address, root, "root")
		fails(t, next.try("append", &wire.AppendRequest{Path: &name, Writer: &next.name}), "AlreadyBeingCreatedException")
		equal(t, "recovered", next.ask("recoverLease", at(name)), true)
		equal(t, "a late packet", old.tryFlush(0, "old late "), wire.Status_FAILED)
		fails(t, old.resume(), "LeaseExpiredException")
		out := next.append(name).addBlock().flush(0, "new")
		fails(t, old.complete(), "Exception")
		require.OK(t, out.complete())
		equal(t, name, next.read(name), "old new")
	}

	f, err := os.OpenFile(s.Mount+"/fencing/mounted", os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o644)
	require.OK(t, err)
	defer f.Close()
	_, err = f.WriteString("old")
	require.OK(t, err)
	p := connect(t, s.first, root, "root")
	p.do("recoverLease", at("/fencing/mounted"))
	for range 2 {
		_, err = f.WriteString(" late")
		fails(t, err, "input/output error")
	}
	equal(t, "the mount's file", p.read("/fencing/mounted"), "old")
}

func (s site) expiry(t *testing.T) {
	p := connect(t, s.first, root, "root")
	p.write("/expiry/f", "kept")
	silent := connect(t, serve(t, s.Cluster, cluster.User{}, "--lease-timeout", "1s"), root, "root").append("/expiry/f")
	s.WaitFor("the file to be closed", func() bool { return p.ask("isFileClosed", at("/expiry/f")) })
	fails(t, silent.try("addBlock", &wire.AddBlockRequest{Path: &silent.path, Writer: &silent.name, File: silent.id}), "LeaseExpiredException")
	equal(t, "the file", p.read("/expiry/f"), "kept")
}

func (s site) observation(t *testing.T) {
	s.Shell("mkdir -m 777 $M/seen")
	p := connect(t, s.second, nobody, "root")
	p.write("/seen/f", "text")
	s.WaitFor("the program in dfs top", func() bool {
		p.status("/seen/f")
		return s.TryShell("dfs top --interval 100ms -n 1 | grep 'nobody .* hdfs client'").Status == 0
	})
	s.WaitFor("the audit record", func() bool {
		return s.TryShell(`grep '"user":"nobody"' $DATA/nn1/audit.log | grep '"create".*/seen/f'`).Status == 0
	})
	s.Shell("curl -s " + s.metrics + `/metrics | grep -E '^dfs_hdfs_written_bytes_total [1-9]'`)
}
