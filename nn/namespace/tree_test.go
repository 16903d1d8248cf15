package namespace

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/internal/access"
	"dfs/rpc"
)

// outcome is a request and the code that it must get.
type outcome struct {
	by   *user
	op   proto.Message
	code rpc.Code
}

func play(t *testing.T, outcomes []outcome) {
	t.Helper()
	for _, o := range outcomes {
		if o.code == rpc.Code_OK {
			o.by.ok(o.op)
		} else {
			o.by.fails(o.code, o.op)
		}
	}
}

// household returns root and two users, in a cluster whose root directory anyone may write.
func household(t *testing.T) (root, alice, bob *user) {
	c := newCluster(t)
	root, alice, bob = c.login(0), c.login(1000, 50), c.login(1001)
	root.ok(chmod("/", 0o777))
	return root, alice, bob
}

func TestPaths(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("/a/b/f", 1)
	for path, target := range map[string]string{"/a/rel": "b", "/a/abs": "/a/b/f", "/a/up": "../a/rel/", "/loop": "loop", "/dangling": "a/new"} {
		u.ok(symlink(target, path))
	}
	for _, path := range []string{"a/b/f", "//a/./b//f", "/../a/rel/f", "a/up/../b/f", "a/.snapshot/../b/f", ".trash/../a/b/f"} {
		equal(t, path, u.attr(path).Inode, u.attr("/a/b/f").Inode)
	}
	equal(t, "a link's target", string(u.attr("a/abs").Target), "/a/b/f")
	equal(t, "a followed link", u.ok(&rpc.Stat{Ref: &rpc.Ref{Path: []byte("a/abs"), Follow: true}}).Attr.Size, 1)
	equal(t, "a link with a slash", u.attr("a/rel/").Inode, u.attr("a/b").Inode)
	equal(t, "the listing", words(u.ls("/")), "a dangling loop")
	play(t, []outcome{
		{u, stat("a/none/f"), rpc.Code_NOT_FOUND},
		{u, stat("a/b/f/"), rpc.Code_NOT_DIRECTORY},
		{u, stat("a/b/f/.."), rpc.Code_NOT_DIRECTORY},
		{u, stat("loop/x"), rpc.Code_SYMLINK_LOOP},
		{u, stat(strings.Repeat("./", maxPathSteps+1)), rpc.Code_NAME_TOO_LONG},
		{u, &rpc.Stat{Ref: &rpc.Ref{Inode: 999}}, rpc.Code_STALE},
		{u, touch(strings.Repeat("n", 255)), rpc.Code_OK},
		{u, touch(strings.Repeat("n", 256)), rpc.Code_NAME_TOO_LONG},
		{u, touch("\xff\n"), rpc.Code_OK},
		{u, touch("a\x00"), rpc.Code_INVALID},
		{u, touch("new/"), rpc.Code_NOT_DIRECTORY},
		{u, touch(".trash"), rpc.Code_EXISTS},
		{u, touch("a/.trash"), rpc.Code_OK},
		{u, touch("a/.snapshot"), rpc.Code_EXISTS},
		{u, mkdir("x/.snapshot", 0o755), rpc.Code_NOT_FOUND},
		{u, mkdir("a/rel", 0o755), rpc.Code_OK},
		{u, mkdir("a/b/f", 0o755), rpc.Code_EXISTS},
		{u, touch("dangling"), rpc.Code_EXISTS},
		{u, &rpc.Create{Ref: &rpc.Ref{Path: []byte("dangling"), Follow: true}}, rpc.Code_OK},
		{u, stat("a/new"), rpc.Code_OK},
		{u, &rpc.Create{Ref: at("a")}, rpc.Code_IS_DIRECTORY},
		{u, symlink("", "empty"), rpc.Code_NOT_FOUND},
		{u, symlink(strings.Repeat("x", 4096), "long"), rpc.Code_NAME_TOO_LONG},
		{u, rmTree("a/rel/"), rpc.Code_NOT_DIRECTORY},
		{u, rmTree("/"), rpc.Code_INVALID},
		{u, rmTree("a/b/.."), rpc.Code_INVALID},
		{u, rm("a"), rpc.Code_NOT_EMPTY},
		{u, mv("a", "a/b/c"), rpc.Code_INVALID},
		{u, mv("a/b", "a/new"), rpc.Code_NOT_DIRECTORY},
		{u, mv("a/new", "a/b"), rpc.Code_IS_DIRECTORY},
		{u, mv("a/b", "a"), rpc.Code_NOT_EMPTY},
		{u, &rpc.Rename{From: at("a/new"), To: at("loop"), NoReplace: true}, rpc.Code_EXISTS},
		{u, ln("a", "x"), rpc.Code_NOT_PERMITTED},
	})
	u.checkEmpty()
}

func TestRepliesCarryTheChangedDirectories(t *testing.T) {
	u := newCluster(t).login(0)
	u.ok(mkdir("d", 0o755))
	for _, op := range []proto.Message{touch("d/f"), ln("d/f", "d/g"), mv("d/g", "d/h"), rm("d/h")} {
		equal(t, fmt.Sprintf("after %T", op), fmt.Sprint(u.ok(op).Directories), fmt.Sprint([]*rpc.Attr{u.attr("d")}))
		equal(t, "the directory's mtime", u.attr("d").Mtime, u.now)
	}
	equal(t, "after a move", len(u.ok(mv("d/f", "f")).Directories), 2)
}

func TestPermissions(t *testing.T) {
	root, alice, bob := household(t)
	alice.write("private/f", 1)
	alice.write("public/f", 1)
	alice.ok(chmod("private", 0o700))
	root.ok(mkdir("tmp", 0o1777))
	secret, mount := alice.attr("private/f"), root.login(1001)
	mount.caller.Checked = true
	times := func(change *rpc.AttrChange) *rpc.SetAttr { return &rpc.SetAttr{Ref: at("tmp/a"), Change: change} }
	play(t, []outcome{
		{bob, stat("private/f"), rpc.Code_ACCESS_DENIED},
		{bob, &rpc.Open{Ref: byID(secret)}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.Lease{Inode: secret.Inode}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.Clone{From: byID(secret), To: at("tmp/copy")}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.List{Ref: at("private")}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.Summarize{Ref: at("private")}, rpc.Code_ACCESS_DENIED},
		{mount, &rpc.Open{Ref: byID(secret), Access: uint32(access.Write)}, rpc.Code_OK},
		{bob, &rpc.Open{Ref: at("public/f"), Access: uint32(access.Read)}, rpc.Code_OK},
		{bob, &rpc.Open{Ref: at("public/f"), Access: uint32(access.Write)}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.Clear{Ref: at("public/f")}, rpc.Code_ACCESS_DENIED},
		{bob, touch("public/g"), rpc.Code_ACCESS_DENIED},
		{bob, rm("public/f"), rpc.Code_ACCESS_DENIED},
		{bob, rmTree("public"), rpc.Code_ACCESS_DENIED},
		{bob, mv("public", "tmp/public"), rpc.Code_ACCESS_DENIED},
		{bob, ln("public/f", "tmp/f"), rpc.Code_NOT_PERMITTED},
		{bob, chmod("public/f", 0o666), rpc.Code_NOT_PERMITTED},
		{bob, setXattr("public/f", "user.a", ""), rpc.Code_ACCESS_DENIED},
		{bob, setXattr("public/f", rpc.ReplicationXattr, "1"), rpc.Code_ACCESS_DENIED},
		{mount, setXattr("tmp", rpc.TrashXattr, "off"), rpc.Code_NOT_PERMITTED},
		{mount, setXattr("tmp", rpc.QuotaFilesXattr, "1"), rpc.Code_NOT_PERMITTED},
		{mount, snap("public", "s"), rpc.Code_NOT_PERMITTED},
		{bob, &rpc.Create{Ref: at("tmp/disk"), Mode: typeBlock}, rpc.Code_NOT_PERMITTED},
		{alice, &rpc.Create{Ref: at("tmp/a"), Mode: 0o666}, rpc.Code_OK},
		{bob, touch("tmp/b"), rpc.Code_OK},
		{bob, rm("tmp/a"), rpc.Code_NOT_PERMITTED},
		{bob, mv("tmp/b", "tmp/a"), rpc.Code_NOT_PERMITTED},
		{bob, times(&rpc.AttrChange{AtimeNow: true, MtimeNow: true}), rpc.Code_OK},
		{bob, times(&rpc.AttrChange{Mtime: new(int64(1))}), rpc.Code_NOT_PERMITTED},
		{alice, chown("tmp/a", 1001, 1000), rpc.Code_NOT_PERMITTED},
		{alice, chown("tmp/a", 1000, 51), rpc.Code_NOT_PERMITTED},
		{alice, chown("tmp/a", 1000, 50), rpc.Code_OK},
		{alice, ln("private/f", "public/g"), rpc.Code_OK},
		{bob, &rpc.Open{Ref: byID(secret)}, rpc.Code_OK},
	})
	for mode, want := range map[uint32]string{0o600: "0 0", 0o602: "1 0", 0o604: "1 1"} {
		alice.ok(chmod("public/f", mode))
		layout := bob.ok(&rpc.Open{Ref: at("public/f")}).Layout
		equal(t, fmt.Sprintf("extents and locations at mode %o", mode), fmt.Sprint(len(layout.GetExtents()), len(layout.GetLocations())), want)
	}
	alice.ok(chmod("public", 0o744))
	equal(t, "a size in a directory that cannot be searched", bob.entries(at("public"), 0)[0].Attr.Size, 0)
	equal(t, "a request without a caller", root.Query(&rpc.Request{Op: &rpc.Request_Stat{Stat: stat("private/f")}}).Error.GetCode(), rpc.Code_ACCESS_DENIED)
}

func TestSetuidAndSetgid(t *testing.T) {
	root, alice, bob := household(t)
	root.ok(mkdir("team", 0o2777))
	root.ok(chown("team", 0, 50))
	modeAndGroup := func(reply *rpc.Reply) string {
		return fmt.Sprintf("%o %d", reply.Attr.Mode&permissionMask, reply.Attr.Gid)
	}
	equal(t, "a subdirectory", modeAndGroup(bob.ok(mkdir("team/x/y", 0o755))), "2755 50")
	equal(t, "a member's file", modeAndGroup(alice.ok(&rpc.Create{Ref: at("team/a"), Mode: 0o6777})), "6777 50")
	equal(t, "a stranger's file", modeAndGroup(bob.ok(&rpc.Create{Ref: at("team/b"), Mode: 0o2755})), "755 50")
	equal(t, "a stranger's chmod", modeAndGroup(bob.ok(chmod("team/b", 0o6755))), "4755 50")
	equal(t, "a chown", modeAndGroup(root.ok(chown("team/b", 7, 7))), "755 7")
	equal(t, "another's clone", modeAndGroup(bob.ok(&rpc.Clone{From: at("team/a"), To: at("copy")})), "777 1001")
	bob.grow("team/a", 1)
	equal(t, "a write", modeAndGroup(root.ok(stat("team/a"))), "777 50")
}

func TestDepthLimit(t *testing.T) {
	u := newCluster(t).login(0)
	deep := strings.Repeat("d/", maxDepth-1)
	play(t, []outcome{
		{u, mkdir(deep+"d/d", 0o755), rpc.Code_NAME_TOO_LONG},
		{u, mkdir(deep+"d", 0o755), rpc.Code_OK},
		{u, mkdir(deep+"d/d", 0o755), rpc.Code_NAME_TOO_LONG},
		{u, touch(deep + "d/f"), rpc.Code_OK},
		{u, mkdir("x", 0o755), rpc.Code_OK},
		{u, mv("d", "x/d"), rpc.Code_NAME_TOO_LONG},
		{u, snap("/", "s"), rpc.Code_OK},
		{u, rm(deep + "d/f"), rpc.Code_OK},
		{u, rm(deep + "d"), rpc.Code_OK},
		{u, mv("d", "x/d"), rpc.Code_OK},
		{u, stat(".snapshot/s/" + deep + "d/f"), rpc.Code_OK},
	})
	checkRecords(t, u.State)
	u.checkEmpty()
}

func TestEntryAndLinkLimits(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("d/f", 1)
	for i := 1; i < maxLinks; i++ {
		u.ok(ln("d/f", fmt.Sprint("d/", i)))
	}
	u.fails(rpc.Code_TOO_MANY_LINKS, ln("d/f", "g"))
	equal(t, "names listed", len(u.ls("d")), maxLinks)

	edit := u.beginEdit(u.now)
	full := edit.inodes.get(u.attr("d").Inode)
	edit.inodes.modify(full)
	full.children = maxEntries
	edit.flush()
	play(t, []outcome{
		{u, touch("d/new"), rpc.Code_NO_SPACE},
		{u, touch("new"), rpc.Code_OK},
		{u, mv("new", "d/new"), rpc.Code_NO_SPACE},
		{u, mv("new", "d/1"), rpc.Code_OK},
		{u, mv("d/1", "d/one"), rpc.Code_OK},
	})
}

func TestXattrs(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("f", 1)
	u.ok(symlink("f", "l"))
	flagged := func(x *rpc.SetXattr) *rpc.SetXattr {
		x.Ref, x.Name = at("f"), []byte("user.a")
		return x
	}
	play(t, []outcome{
		{u, flagged(&rpc.SetXattr{MustReplace: true}), rpc.Code_NO_XATTR},
		{u, flagged(&rpc.SetXattr{Remove: true}), rpc.Code_NO_XATTR},
		{u, setXattr("f", "user.a", strings.Repeat("v", 65537)), rpc.Code_TOO_BIG},
		{u, setXattr("f", "user.a", strings.Repeat("v", 65536)), rpc.Code_OK},
		{u, flagged(&rpc.SetXattr{MustCreate: true}), rpc.Code_EXISTS},
		{u, setXattr("f", "user.b", " v\n"), rpc.Code_NO_SPACE},
		{u, flagged(&rpc.SetXattr{Remove: true}), rpc.Code_OK},
		{u, setXattr("f", "user.b", " v\n"), rpc.Code_OK},
		{u, setXattr("l", "user.a", ""), rpc.Code_NOT_PERMITTED},
		{u, setXattr("f", "system.posix_acl_access", ""), rpc.Code_UNSUPPORTED},
		{u, getXattr("f", "system.posix_acl_access"), rpc.Code_UNSUPPORTED},
		{u, getXattr("f", "security.capability"), rpc.Code_NO_XATTR},
		{u, getXattr("f", "user.dfs.replicaton"), rpc.Code_INVALID},
		{u, setXattr("f", "user.dfs.replicaton", "2"), rpc.Code_INVALID},
		{u, setXattr("f", rpc.ReplicationXattr, "0"), rpc.Code_INVALID},
		{u, setXattr("f", rpc.ReplicationXattr, "33"), rpc.Code_INVALID},
		{u, setXattr("f", rpc.ReplicationXattr, " 2\n"), rpc.Code_OK},
		{u, setXattr("f", rpc.CodingXattr, "rs-1-1"), rpc.Code_INVALID},
		{u, setXattr("f", rpc.BlockSizeXattr, "2m"), rpc.Code_INVALID},
		{u, setXattr("/", rpc.BlockSizeXattr, "1k"), rpc.Code_INVALID},
		{u, setXattr("f", rpc.TrashXattr, "off"), rpc.Code_INVALID},
		{u, setXattr("/", rpc.TrashXattr, "no"), rpc.Code_INVALID},
		{u, setXattr("/", rpc.QuotaBytesXattr, "-1"), rpc.Code_INVALID},
		{u, setXattr("/", rpc.QuotaBytesXattr, "1e30"), rpc.Code_INVALID},
		{u, setXattr("f", rpc.ChecksumXattr, "0"), rpc.Code_NOT_PERMITTED},
	})
	equal(t, "a value", u.xattr("f", "user.b"), " v\n")
	equal(t, "the names", fmt.Sprintf("%s", u.ok(&rpc.ListXattrs{Ref: at("f")}).Names), "[user.b]")
	equal(t, "the usage", u.xattr("/", rpc.UsageXattr), "1 2")
	equal(t, "the checksum", u.xattr("f", rpc.ChecksumXattr), "00000000")
}

func TestPoliciesAreInherited(t *testing.T) {
	u := newCluster(t).login(0)
	policyOf := func(path string) string {
		return words([]string{u.xattr(path, rpc.ReplicationXattr), u.xattr(path, rpc.BlockSizeXattr), u.xattr(path, rpc.CodingXattr), u.xattr(path, rpc.TrashXattr)})
	}
	u.write("d/old", 1)
	for name, value := range map[string]string{rpc.ReplicationXattr: "5", rpc.BlockSizeXattr: "1MiB", rpc.CodingXattr: "rs-6-3", rpc.TrashXattr: "off"} {
		u.ok(setXattr("d", name, value))
	}
	block := u.write("d/sub/new", 600)
	equal(t, "a new file", policyOf("d/sub/new"), "5 1048576 rs-6-3 off")
	equal(t, "its block", u.target(block).WantCoding.Name(), "rs-6-3")
	equal(t, "raw bytes", u.ok(&rpc.Summarize{Ref: at("d")}).Usage.RawBytes, 903)
	u.ok(&rpc.SetXattr{Ref: at("d"), Name: []byte(rpc.ReplicationXattr), Remove: true})
	u.configure("replication", 2)
	equal(t, "the directory", policyOf("d"), "2 1048576 rs-6-3 off")
	equal(t, "an old file", policyOf("d/old"), "3 134217728 none off")
}

func TestQuotas(t *testing.T) {
	root, alice, _ := household(t)
	alice.write("q/sub/f", 60)
	alice.write("big", 50)
	root.ok(setXattr("q", rpc.QuotaBytesXattr, "100"))
	root.ok(setXattr("q", rpc.QuotaFilesXattr, "2"))
	equal(t, "df", alice.ok(&rpc.StatFS{Ref: at("q/sub/f")}).Space.String(), (&rpc.Space{TotalBytes: 100, FreeBytes: 40, TotalFiles: 2, FreeFiles: 1}).String())
	equal(t, "df without a quota", alice.ok(&rpc.StatFS{}).Space, nil)
	leased := alice.ok(&rpc.Lease{Inode: alice.attr("q/sub/f").Inode, Block: rpc.Lease_TAIL, WantedSize: new(uint64(100))})
	equal(t, "room", leased.GetQuotaRoom(), 40)
	play(t, []outcome{
		{alice, mv("big", "q/big"), rpc.Code_QUOTA},
		{alice, ln("big", "q/big"), rpc.Code_QUOTA},
		{alice, &rpc.Clone{From: at("big"), To: at("q/big")}, rpc.Code_QUOTA},
		{alice, &rpc.Commit{Inode: leased.Attr.Inode, Size: new(uint64(101))}, rpc.Code_QUOTA},
		{alice, appended(leased.Attr, leased.Grant, 70), rpc.Code_OK},
		{alice, &rpc.Concat{Target: at("q/sub/f"), Sources: []*rpc.Ref{at("big")}}, rpc.Code_QUOTA},
		{alice, mv("q/sub/f", "q/f"), rpc.Code_OK},
	})
	equal(t, "the summary", alice.ok(&rpc.Summarize{Ref: at("q")}).Usage.GetQuotaBytes(), 100)
	empty := alice.ok(&rpc.Create{Ref: at("q/empty"), Lease: true})
	equal(t, "a create at the quota", fmt.Sprint(empty.Grant, *empty.QuotaRoom), "<nil> 0")
	play(t, []outcome{
		{alice, touch("q/third"), rpc.Code_QUOTA},
		{alice, mv("big", "q/f"), rpc.Code_OK},
		{root, &rpc.SetXattr{Ref: at("q"), Name: []byte(rpc.QuotaFilesXattr), Remove: true}, rpc.Code_OK},
		{alice, getXattr("q", rpc.QuotaFilesXattr), rpc.Code_NO_XATTR},
		{alice, touch("q/third"), rpc.Code_OK},
	})
}

func TestAFullQuotaRefusesOnlyGrowth(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("f", 60)
	empty := u.ok(touch("empty")).Attr
	u.ok(setXattr("/", rpc.QuotaBytesXattr, "50"))
	u.fails(rpc.Code_QUOTA, &rpc.Lease{Inode: empty.Inode, Block: rpc.Lease_FRESH})
	lease := &rpc.Lease{Inode: u.attr("f").Inode, Block: rpc.Lease_FRESH}
	leased := u.ok(lease)
	u.restart()
	u.fails(rpc.Code_QUOTA, appended(leased.Attr, leased.Grant, 1))
	u.ok(appended(&rpc.Attr{Inode: lease.Inode}, leased.Grant, 60)) // over the same bytes

	leased = u.ok(lease)
	u.ok(setXattr("/", rpc.QuotaBytesXattr, "70"))
	u.fails(rpc.Code_QUOTA, appended(leased.Attr, leased.Grant, 11))
	u.ok(appended(leased.Attr, leased.Grant, 10))
}
