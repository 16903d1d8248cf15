package namespace

import (
	"fmt"
	"testing"
	"time"

	"dfs/internal/access"
	"dfs/rpc"
)

// plantTree makes a tree with some of everything.
func (u *user) plantTree(dir string) {
	u.write(dir+"/a/b/f", 10)
	u.write(dir+"/c/g", 20)
	for _, path := range []string{"/a/b/link", "/c/link"} {
		u.ok(ln(dir+"/a/b/f", dir+path))
	}
	u.ok(mkdir(dir+"/empty", 0o711))
	u.ok(symlink("../c", dir+"/a/sym"))
	u.ok(&rpc.Create{Ref: at(dir + "/fifo"), Mode: typeFIFO | 0o600})
	u.ok(setXattr(dir+"/a", "user.colour", "red"))
	u.ok(setXattr(dir+"/a", rpc.ReplicationXattr, "2"))
	u.ok(chmod(dir+"/c", 0o2750))
	u.ok(&rpc.SetAttr{Ref: at(dir + "/a"), Change: &rpc.AttrChange{Atime: new(int64(1)), Mtime: new(int64(2))}})
}

// restore returns the count of names restored, and the paths left.
func (u *user) restore(path string, since *int64) string {
	u.Helper()
	var count uint64
	var left []string
	for reply := (&rpc.Reply{More: true}); reply.More; {
		reply = u.ok(&rpc.RestoreTrash{Path: []byte(path), Since: since, Resume: reply.Value})
		count += reply.Count
		for _, name := range reply.Names {
			left = append(left, string(name))
		}
	}
	return fmt.Sprint(count, left)
}

func TestOneStepUndoesARemoval(t *testing.T) {
	removals := map[string]func(*user){
		"rm -r": func(u *user) { u.rmR("/home/tree") },
		"tree":  func(u *user) { u.ok(rmTree("/home/tree")) },
	}
	undoings := map[string]func(*user){
		"mv":      func(u *user) { u.ok(mv(u.deletions()[0]+"/home/tree", "/home/tree")) },
		"restore": func(u *user) { equal(u, "the restore", u.restore("/home/tree", nil), "11 []") },
	}
	for removal, remove := range removals {
		for undoing, undo := range undoings {
			t.Run(removal+" then "+undoing, func(t *testing.T) {
				root, alice, _ := household(t)
				root.ok(mkdir("/home", 0o1777))
				alice.plantTree("/home/tree")
				root.ok(chown("/home/tree/a/b", 7, 7))
				root.ok(chmod("/home/tree/a/b", 0o777))
				before := alice.describe("/home/tree")
				remove(alice)
				equal(t, "deletions", len(alice.deletions()), 1)
				undo(alice)
				equal(t, "the tree", alice.describe("/home/tree"), before)
				root.pass(1000 * time.Hour)
				equal(t, "the tree, after the retention", alice.describe("/home/tree"), before)
				root.checkEmpty()
			})
		}
	}
}

func TestWhatStartsADeletion(t *testing.T) {
	_, u, _ := household(t)
	remove := func(why, path string, want int) {
		t.Helper()
		u.write(path, 1)
		u.ok(rm(path))
		equal(t, "deletions after "+why, len(u.deletions()), want)
	}
	remove("the first", "d/a", 1)
	remove("another name", "d/b", 1)
	remove("a repeated path", "d/a", 2)
	u.ok(mv("d", "e"))
	remove("another directory of that name", "d/c", 3)
	u.caller.Process++
	remove("another process", "d/d", 4)
	u.pass(59 * time.Minute)
	remove("59 minutes", "d/e", 4)
	u.pass(time.Minute)
	remove("an hour", "d/f", 5)

	u.pass(71*time.Hour + 30*time.Minute)
	equal(t, "what is retained from its last addition", words(u.find(u.deletions()[0])), "d d/d d/e")
	u.pass(time.Hour)
	equal(t, "the trash at last", words(u.ls("/.trash")), "")
	equal(t, "blocks", u.BlockCount(), 0)
}

func TestWhatGoesToTheTrash(t *testing.T) {
	root, u, _ := household(t)
	u.write("d/replaced", 1)
	u.write("d/new", 2)
	u.ok(mv("d/new", "d/replaced"))
	u.write("d/cleared", 3)
	cleared := u.attr("d/cleared")
	reply := u.ok(&rpc.Clear{Ref: byID(cleared), Lease: true})
	equal(t, "the cleared file", fmt.Sprint(reply.Attr.Inode, reply.Attr.Size, reply.Grant != nil), fmt.Sprint(cleared.Inode, 0, true))
	u.ok(ln("d/replaced", "d/link"))
	equal(t, "links", u.ok(rm("d/link")).Attr.Links, 1)
	trash, removals := u.deletions()[0], u.deletions()[1]
	equal(t, "the old versions", words(u.find(trash)), "d d/cleared d/replaced")
	equal(t, "the removals", words(u.find(removals)), "d d/link")
	equal(t, "their usage", u.xattr("/.trash", rpc.UsageXattr), "6 3")
	equal(t, "links of a trashed file", fmt.Sprint(u.attr(trash+"/d/cleared").Links, u.ok(&rpc.Stat{Ref: byID(u.attr(trash + "/d/cleared"))}).Attr.Links), "1 0")

	scratch, rescued := u.write("d/sub/scratch", 1), u.write("d/out/f", 1)
	u.ok(setXattr("d", rpc.TrashXattr, "off"))
	u.ok(mv("d/out", "out"))
	u.ok(rm("d/sub/scratch"))
	u.ok(rm("out/f"))
	equal(t, "under and out of scratch space", fmt.Sprint(u.liveness(scratch), u.liveness(rescued)), fmt.Sprint(Freed, Live))
	u.ok(rm(removals + "/out/f"))
	equal(t, "deleted in the trash", u.liveness(rescued), Freed)
	u.ok(rmTree("/.trash/1000"))
	root.checkEmpty()
}

func TestALinkLockDoesNotFillTheTrash(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("f", 1)
	for range 2 * maxDeletionsOfLink {
		u.ok(ln("f", "lock"))
		u.ok(rm("lock"))
	}
	equal(t, "deletions", len(u.deletions()), maxDeletionsOfLink)
	u.ok(rm("f"))
	equal(t, "the last name", u.restore("f", nil), "1 []")
}

func TestTheTrashGivesNobodyAccess(t *testing.T) {
	root, alice, bob := household(t)
	alice.caller.Name, bob.caller.Name = "pat", "pat"
	root.write("drop/unreadable", 1)
	root.ok(chmod("drop/unreadable", 0o4622))
	root.ok(chmod("drop", 0o711))
	alice.ok(&rpc.Clear{Ref: at("drop/unreadable")})
	bob.write("b", 1)
	bob.ok(rm("b"))
	equal(t, "two users of one name", words(root.ls("/.trash")), "pat pat.1001")
	trash := "/.trash/pat/" + alice.ls("/.trash/pat")[0]
	copied := alice.attr(trash + "/drop/unreadable")
	equal(t, "the copy's mode", copied.Mode&permissionMask, 0o622)
	alice.ok(mkdir("mine", 0o777))
	root.write("mine/theirs/f", 1)
	play(t, []outcome{
		{alice, &rpc.Open{Ref: byID(copied), Access: uint32(access.Read)}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.Stat{Ref: byID(copied)}, rpc.Code_ACCESS_DENIED},
		{bob, &rpc.List{Ref: at("/.trash/pat")}, rpc.Code_ACCESS_DENIED},
		{bob, rmTree("/.trash/pat"), rpc.Code_NOT_PERMITTED},
		{bob, &rpc.RestoreTrash{Path: []byte("drop")}, rpc.Code_NOT_FOUND},
		{bob, mkdir("/.trash/sam", 0o777), rpc.Code_NOT_FOUND},
		{alice, chmod("/.trash/pat", 0o777), rpc.Code_NOT_PERMITTED},
		{alice, &rpc.SetAttr{Ref: at(trash), Change: &rpc.AttrChange{MtimeNow: true}}, rpc.Code_NOT_PERMITTED},
		{alice, mv("/.trash/pat", "pat"), rpc.Code_NOT_PERMITTED},
		{alice, mv("mine", trash+"/mine"), rpc.Code_NOT_FOUND},
		{alice, rmTree("mine"), rpc.Code_ACCESS_DENIED},
		{root, rm("drop/unreadable"), rpc.Code_OK},
	})
	equal(t, "a restore into another's directory", alice.restore("drop", nil), "0 [/drop/unreadable]")

	var forged codec
	(&progress{dir: alice.attr(trash + "/drop").Inode}).code(&forged)
	root.ok(chmod("drop", 0o777))
	bob.fails(rpc.Code_NOT_FOUND, &rpc.RestoreTrash{Resume: forged.data})
	alice.ok(mv(trash, "kept"))
	root.pass(1000 * time.Hour)
	alice.ok(stat("kept/drop/unreadable"))
	root.checkEmpty()
}

func TestRestoreMergesAndOverwritesNothing(t *testing.T) {
	for _, workLimit := range []int{1, standardWorkLimit} {
		root, u, _ := household(t)
		u.workLimit = workLimit
		for _, path := range []string{"d/early", "d/sub/x", "d/sub/y", "d/taken", "d/z", "other"} {
			u.write(path, 1)
		}
		u.ok(rm("d/early"))
		since := u.now + 1
		u.ok(rm("d/z"))
		u.caller.Process++
		u.rmR("d")
		u.ok(rm("other"))
		u.write("d/taken", 2)
		u.ok(symlink("d", "alias"))

		equal(t, "one file", u.restore("alias/sub/x", nil), "1 []")
		equal(t, "the latest deletion", u.restore("d", nil), "1 [/d/taken]")
		equal(t, "the tree", words(u.find("d")), "sub sub/x sub/y taken")
		equal(t, "all since a time", u.restore("d", &since), "1 [/d/taken]")
		equal(t, "the tree", words(u.find("d")), "sub sub/x sub/y taken z")
		equal(t, "what was in the way", u.attr("d/taken").Size, 2)
		equal(t, "an admin's restore", root.restore("/", new(int64(0))), "2 [/d/taken]")
		equal(t, "what is left", words(u.find(u.deletions()[0])), "d d/taken")
		u.workLimit = standardWorkLimit
		u.fails(rpc.Code_NOT_FOUND, &rpc.RestoreTrash{Path: []byte("other")})
		root.checkEmpty()
	}
}

func TestLargeTreesGoInSteps(t *testing.T) {
	f := newFiller(t, 3000)
	f.workLimit = 100
	root := f.login(0)
	root.ok(mkdir("/data/0/2/zz", 0o755))
	f.fails(rpc.Code_NOT_EMPTY, rmTree("/data"))
	root.ok(chown("/data/0/2/zz", 1000, 1000))
	dir, name := filePath(2999)
	file := f.attr(dir + "/" + name)
	f.ok(rmTree("/data"))
	f.now += int64(1000 * time.Hour)
	f.mustEdit(&rpc.Maintenance{})
	equal(t, "most blocks are left after one step", f.BlockCount() >= 2900, true)
	root.fails(rpc.Code_STALE, &rpc.Stat{Ref: byID(file)})
	f.checkEmpty()
}

func TestClearInALargeDirectoryNeedsTheName(t *testing.T) {
	u := newCluster(t).login(0)
	u.workLimit = 1
	for i := range skipFactor {
		u.ok(touch(fmt.Sprint(i)))
	}
	u.write("z", 1)
	file := byID(u.attr("z"))
	u.ok(&rpc.Clear{Ref: file, Name: at("z")})
	u.grow("z", 1)
	u.ok(&rpc.Clear{Ref: file, Name: at("0")})
	equal(t, "the trash", words(u.ls(u.deletions()[0])), fmt.Sprintf("inode-%d z", file.Inode))
}

func TestTurningTheTrashOffEmptiesNothing(t *testing.T) {
	u := newCluster(t).login(0)
	u.configure("trash_retention", int64(10*time.Hour))
	before, after := u.write("before", 1), u.write("after", 1)
	u.ok(rm("before"))
	u.configure("trash_retention", 0)
	u.configure("replication", 2)
	u.ok(rm("after"))
	u.restart()
	u.pass(9 * time.Hour)
	equal(t, "liveness", fmt.Sprint(u.liveness(before), u.liveness(after)), fmt.Sprint(Live, Freed))
	u.pass(time.Hour)
	equal(t, "the liveness once the old retention is up", u.liveness(before), Freed)
}

// Clients ask this before they promise that a removal can be undone.
func TestTheTrashIsOffInsideTheTrash(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("/d/f", 1)
	u.ok(rmTree("/d"))
	u.ok(symlink(u.deletions()[0], "/shortcut"))
	equal(t, "in the live tree", u.xattr("/", rpc.TrashXattr), "on")
	equal(t, "through a link", u.xattr("/shortcut/d", rpc.TrashXattr), "off")
}
