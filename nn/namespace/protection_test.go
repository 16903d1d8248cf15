package namespace

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/access"
	"dfs/internal/settings"
	"dfs/rpc"
)

func chattr(path, letters string) *rpc.SetProtection {
	return &rpc.SetProtection{Ref: at(path), Protection: &rpc.Protection{AppendOnly: letters == "a", Immutable: letters == "i"}}
}

func (u *user) refused(ops ...proto.Message) {
	u.Helper()
	for _, op := range ops {
		u.fails(rpc.Code_NOT_PERMITTED, op)
	}
}

func TestOnlyAdminsProtectLiveFiles(t *testing.T) {
	root, alice, _ := household(t)
	alice.write("d/f", 1)
	alice.write("d/gone", 1)
	alice.ok(symlink("f", "d/link"))
	alice.ok(snap("d", "s"))
	alice.ok(rm("d/gone"))
	alice.caller.Checked = true
	alice.refused(chattr("d/f", "a"))
	alice.ok(chattr("d/f", ""))
	root.refused(chattr(alice.deletions()[0]+"/d/gone", "i"), chattr(alice.deletions()[0]+"/d", "i"), chattr("/.trash", "i"))
	root.fails(rpc.Code_UNSUPPORTED, chattr("d/link", "i"))
	root.fails(rpc.Code_READ_ONLY, chattr("d/.snapshot/s/f", "i"))
	equal(t, "the reply", root.ok(chattr("d/f", "a")).Attr.Protection.Letters(), "a")
	alice.refused(chattr("d/f", ""))
	equal(t, "in the snapshot", alice.attr("d/.snapshot/s/f").Protection, nil)
	equal(t, "a clone", alice.ok(&rpc.Clone{From: at("d/f"), To: at("d/copy")}).Attr.Protection, nil)
}

func TestAProtectedFileStays(t *testing.T) {
	for _, letter := range []string{"a", "i"} {
		t.Run(letter, func(t *testing.T) {
			u := newCluster(t).login(0)
			u.write("d/e/f", 10)
			u.write("other", 10)
			u.ok(allowOverwrite("d"))
			u.ok(ln("d/e/f", "d/old"))
			u.ok(rm("d/old"))
			source, _ := u.replacement("d/e/f", 5)
			file := u.ok(chattr("d/e/f", letter)).Attr
			u.restart()
			checkRecords(t, u.State)
			equal(t, "the count", u.xattr("/", rpc.ProtectedXattr), "1")
			equal(t, "overwriting", u.xattr("d/e/f", rpc.OverwriteXattr), "off")
			u.refused(
				rm("d/e/f"), destroy("d/e/f"), rmTree("d"), destroy("d/e"),
				mv("d/e/f", "g"), mv("other", "d/e/f"), ln("d/e/f", "g"), mv(u.deletions()[0]+"/d/old", "g"),
				&rpc.Link{From: at("other"), To: at("d/e/f"), Replace: true},
				&rpc.Rename{From: at("other"), To: at("d/e/f"), Exchange: true},
				chmod("d/e/f", 0o600), chown("d/e/f", 1, 1), setXattr("d/e/f", "user.x", "y"), allowOverwrite("d/e/f"),
				&rpc.SetAttr{Ref: at("d/e/f"), Change: &rpc.AttrChange{Mtime: new(int64(1))}},
				&rpc.Clear{Ref: at("d/e/f")}, &rpc.Lease{Inode: file.Inode, RewriteVersion: &file.Version},
				&rpc.CreateReplacement{Ref: at("d/e/f")}, &rpc.ReplaceContents{Target: at("d/e/f"), Source: source},
				&rpc.Concat{Target: at("other"), Sources: []*rpc.Ref{at("d/e/f")}},
			)
			equal(t, "left in the trash", len(u.ok(&rpc.RestoreTrash{Path: []byte("/d/old")}).Names), 1)
			for _, adds := range []proto.Message{
				&rpc.Open{Ref: at("d/e/f"), Access: uint32(access.Write)},
				&rpc.Create{Ref: at("d/e/f"), Access: uint32(access.Write)},
				&rpc.SetAttr{Ref: at("d/e/f"), Change: &rpc.AttrChange{AtimeNow: true, MtimeNow: true}},
				&rpc.Concat{Target: at("d/e/f"), Sources: []*rpc.Ref{at("other")}},
				&rpc.Lease{Inode: file.Inode},
			} {
				if letter == "a" {
					u.ok(adds)
				} else {
					u.refused(adds)
				}
			}

			u.ok(mv("d", "moved"))
			u.refused(rmTree("moved"))
			u.ok(destroy(u.deletions()[0]))
			u.pass(30 * 24 * time.Hour)
			u.ok(chattr("moved/e/f", ""))
			u.checkEmpty()
		})
	}
}

func TestAProtectedDirectoryKeepsItsEntries(t *testing.T) {
	for _, letter := range []string{"a", "i"} {
		t.Run(letter, func(t *testing.T) {
			u := newCluster(t).login(0)
			for _, path := range []string{"top/d/f", "top/d/gone", "other", "another"} {
				u.write(path, 1)
			}
			u.ok(rm("top/d/gone"))
			u.ok(chattr("top/d", letter))
			equal(t, "delegations hear of it", slices.Contains(u.LastEdit().Footprint().Directories, u.attr("top/d").Inode), true)
			u.refused(
				rm("top/d/f"), mv("top/d/f", "top/d/g"), mv("top/d/f", "g"), mv("other", "top/d/f"),
				&rpc.Rename{From: at("other"), To: at("top/d/f"), Exchange: true},
				&rpc.Concat{Target: at("other"), Sources: []*rpc.Ref{at("top/d/f")}},
				rmTree("top/d"), rmTree("top"), mv("top/d", "e"), chmod("top/d", 0o700), setXattr("top/d", rpc.TrashXattr, "off"),
			)
			u.grow("top/d/f", 1)
			adds := []proto.Message{
				touch("top/d/new"), mkdir("top/d/x/y", 0o755), ln("other", "top/d/link"), mv("another", "top/d/moved"),
				&rpc.Clone{From: at("other"), To: at("top/d/clone")}, &rpc.Create{Ref: at("top/d"), Unnamed: true},
			}
			restored := u.ok(&rpc.RestoreTrash{Path: []byte("/top/d/gone")}).Count
			equal(t, "restored", restored == 1, letter == "a")
			for _, add := range adds {
				if letter == "a" {
					equal(t, "inherited", u.ok(add).Attr.Protection, nil)
				} else {
					u.refused(add)
				}
			}
			checkRecords(t, u.State)
			u.ok(chattr("top/d", ""))
			u.checkEmpty()
		})
	}
}

func TestCommitsToAProtectedFile(t *testing.T) {
	u := newCluster(t).login(0)
	made := u.ok(&rpc.Create{Ref: at("f"), Mode: 0o644, Lease: true})
	id, block := made.Attr.Inode, made.Grant.Block
	extent := func(offset, length, blockOffset uint64) *rpc.Extent {
		return &rpc.Extent{Offset: offset, Length: length, Block: block, BlockOffset: blockOffset}
	}
	splice := func(start, end uint64, extents ...*rpc.Extent) *rpc.Commit {
		return &rpc.Commit{
			Inode: id, Blocks: []*rpc.BlockUpdate{{Block: block, Length: 100, Next: rpc.BlockUpdate_STAY_OPEN}},
			Splices: []*rpc.Splice{{Start: start, End: end, Extents: extents}},
		}
	}
	u.ok(splice(0, 30, extent(0, 10, 0), extent(20, 10, 10)))
	u.ok(chattr("f", "a"))
	u.refused(
		splice(0, 10, extent(0, 10, 50)), splice(10, 20, extent(10, 10, 50)), splice(20, 30),
		splice(20, 40, extent(20, 20, 50)), splice(20, 40, extent(20, 5, 10), extent(25, 15, 50)), splice(20, 40, extent(21, 20, 10)),
		&rpc.Commit{Inode: id, Size: new(uint64(20))}, &rpc.KeepContents{Inode: id, Length: 30},
		&rpc.Commit{Inode: id, Change: &rpc.AttrChange{Mode: new(uint32(0))}},
	)
	equal(t, "overwriting", u.ok(splice(20, 40, extent(20, 20, 10))).Overwrite, false)
	u.ok(splice(40, 50, extent(40, 10, 50)))
	u.ok(&rpc.Commit{Inode: id, Size: new(uint64(60))})
	u.refused(splice(40, 70, extent(40, 30, 50)))

	u.ok(chattr("f", "i"))
	u.refused(splice(60, 70, extent(60, 10, 80)), &rpc.Commit{Inode: id, Size: new(uint64(70))}, &rpc.Lease{Inode: id, Block: rpc.Lease_FRESH})
	file := u.ok(&rpc.Commit{Inode: id, Release: true}).Attr

	u.ok(chattr("f", ""))
	rewrite := u.ok(&rpc.Lease{Inode: id, Block: rpc.Lease_FRESH, RewriteVersion: &file.Version})
	u.ok(chattr("f", "a"))
	u.refused(appended(rewrite.Attr, rewrite.Grant, 1))
}

func TestBirthTimes(t *testing.T) {
	c := newFirstLevelCluster(t)
	u := c.login(0)
	u.write("old", 1)
	c.mustEdit(&rpc.RaiseLevel{Level: uint32(rpc.LatestLevel), Defaults: settings.Defaults()})
	u.grow("old", 1)
	equal(t, "from level 1", u.attr("old").Birth, 0)

	u.ok(touch("f"))
	born := c.now
	u.grow("f", 1)
	u.ok(&rpc.SetAttr{Ref: at("f"), Change: &rpc.AttrChange{Atime: new(int64(-5)), Mtime: new(int64(7))}})
	u.ok(mv("f", "g"))
	c.restart()
	equal(t, "after changes", u.attr("g").Birth, born)
	cloned := u.ok(&rpc.Clone{From: at("g"), To: at("h")}).Attr
	equal(t, "of a clone", cloned.Birth, c.now)
}
