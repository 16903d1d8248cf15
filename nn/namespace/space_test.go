package namespace

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

// underQuota returns a household in which alice owns /q, which has a quota of bytes.
func underQuota(t *testing.T, bytes int) (root, alice, bob *user) {
	root, alice, bob = household(t)
	alice.ok(mkdir("/q", 0o777))
	root.ok(setXattr("/q", rpc.QuotaBytesXattr, fmt.Sprint(bytes)))
	return root, alice, bob
}

func TestRewritingAFileDoesNotFillTheNamenode(t *testing.T) {
	root, alice, _ := underQuota(t, 1<<20)
	alice.write("/q/f", 1)
	before := len(dump(root.State))
	for i := range 2000 {
		alice.caller.Process = uint64(i)
		alice.ok(&rpc.Clear{Ref: at("/q/f")})
		alice.grow("/q/f", 1)
	}
	root.finishMaintenance()
	equal(t, "versions", len(alice.deletions()), 11)
	if grown := len(dump(root.State)) - before; grown > 8000 {
		t.Errorf("the state has grown by %d bytes", grown)
	}
	root.checkEmpty()
}

func TestTrashAndSnapshotsFromLevel1KeepTheirRules(t *testing.T) {
	c := newFirstLevelCluster(t)
	root, alice := c.login(0), c.login(1000)
	root.ok(chmod("/", 0o777))
	alice.ok(mkdir("/q", 0o777))
	root.ok(setXattr("/q", rpc.QuotaBytesXattr, "100"))
	churn := func() {
		for range 20 {
			alice.write("/q/new", 40)
			alice.ok(mv("/q/new", "/q/f"))
		}
	}
	churn()
	root.write("/roots", 1)
	alice.ok(rm("/roots"))
	alice.ok(snap("/q", "old"))
	old := alice.deletions()
	equal(t, "the quotas at level 1", len(alice.quotas()), 1)

	c.workLimit = 2
	c.mustEdit(&rpc.RaiseLevel{Level: 2, Defaults: settings.Defaults()})
	equal(t, "the quotas while they are being indexed", len(alice.quotas()), 1)
	c.workLimit = standardWorkLimit
	c.finishMaintenance()
	churn()
	c.restart()
	equal(t, "the old deletions", words(alice.deletions()[:len(old)]), words(old))
	q := alice.quotas()["/q"]
	equal(t, "what counts", fmt.Sprint(q.Used.Bytes, q.Trash.Bytes, len(alice.deletions())-len(old)), "40 80 2")
	alice.ok(rmTree(old[len(old)-1]))
	root.checkEmpty()
}

func TestAQuotaKeepsItsTrashWhereverItGoes(t *testing.T) {
	root, alice, _ := underQuota(t, 100)
	held := func() uint64 { return root.quotas()["/top/q"].Trash.Bytes }
	alice.ok(mkdir("/top", 0o755))
	alice.write("/q/a", 30)
	alice.ok(rm("/q/a"))
	alice.ok(mv("/q", "/top/q"))
	equal(t, "after a rename", held(), 30)

	alice.caller.Process++
	alice.write("/top/q/b", 20)
	alice.ok(rm("/top/q/b"))
	equal(t, "after a removal", held(), 50)
	alice.ok(mv(alice.deletions()[1]+"/top", "/rescued"))
	equal(t, "after a directory above has left the trash", held(), 30)

	alice.caller.Process++
	alice.write("/top/q/sub/c", 10)
	alice.ok(setXattr("/top/q", "user.colour", "red"))
	alice.rmR("/top/q")
	equal(t, "the quotas", len(root.quotas()), 0)
	equal(t, "a restore of a part", alice.restore("/top/q/sub", nil), "2 []")
	equal(t, "what the directory above has", fmt.Sprintln(held(), alice.xattr("/top/q", "user.colour")), "30 red\n")
	equal(t, "deletions with anything left", len(alice.trashed("/")), 1)
	root.checkEmpty()
}

func TestOnlyTheOwnerDestroysAFileInTheTrash(t *testing.T) {
	root, alice, bob := household(t)
	bob.ok(mkdir("/d/sub", 0o777))
	alice.write("/d/sub/hers", 1)
	bob.write("/d/sub/his-secret", 2)
	bob.write("/mine", 1)
	bob.ok(rmTree("/d"))
	kept := bob.deletions()[0]
	play(t, []outcome{
		{bob, rm(kept + "/d/sub/hers"), rpc.Code_NOT_PERMITTED},
		{bob, rmTree(kept + "/d"), rpc.Code_NOT_PERMITTED},
		{bob, rmTree(kept), rpc.Code_NOT_PERMITTED},
		{bob, rmTree("/.trash/1001"), rpc.Code_NOT_PERMITTED},
		{bob, &rpc.Concat{Target: at("/mine"), Sources: []*rpc.Ref{at(kept + "/d/sub/hers")}}, rpc.Code_NOT_PERMITTED},
		{alice, &rpc.ListTrash{Resume: make([]byte, 40)}, rpc.Code_INVALID},
	})
	seen := alice.trashed("/")
	equal(t, "what the owner sees", fmt.Sprintf("%d %s %v", len(seen[0].Entries), seen[0].Entries[0].Path, seen[0].Top), "1 /d/sub/hers <nil>")
	equal(t, "what a stranger sees", len(root.login(7).trashed("/")), 0)
	for _, name := range []string{"/d", "/d/sub/his-secret"} {
		alice.fails(rpc.Code_NOT_FOUND, &rpc.RestoreTrash{Path: []byte(name), Deletion: seen[0].Id})
	}
	equal(t, "the remover's emptying", fmt.Sprint(bob.emptyTrash(seen[0].Id, "/")), "1 1")

	root.ok(chmod("/", 0o755))
	restore := &rpc.RestoreTrash{Path: []byte("/d/sub/hers"), Deletion: seen[0].Id}
	equal(t, "a restore to where she may not create files", alice.ok(restore).Refusals[0].Code, rpc.Code_ACCESS_DENIED)
	root.ok(chmod("/", 0o777))
	equal(t, "her restore", alice.ok(restore).Count, 1)
	root.checkEmpty()
}

func TestAConfinedCallerListsOnlyItsOwnSpace(t *testing.T) {
	root, confined := newTeams(t)
	for _, team := range []string{"/teams/a", "/teams/ab"} {
		root.ok(setXattr(team, rpc.QuotaBytesXattr, "15"))
		root.ok(rm(team + "/f"))
		root.write(team+"/g", 10)
		root.ok(rm(team + "/g"))
	}
	seen := confined.trashed("/")
	equal(t, "the trash", fmt.Sprintf("%d %s", len(seen), seen[0].Top.Path), "1 /teams/a/g")
	equal(t, "the quotas", words(slices.Collect(maps.Keys(confined.quotas()))), "/teams/a")
	equal(t, "what has expired", len(confined.ok(&rpc.ListExpired{}).Expired), 1)
	confined.fails(rpc.Code_ACCESS_DENIED, &rpc.SumByOwner{Path: []byte("/teams")})
	equal(t, "its emptying", fmt.Sprint(confined.emptyTrash(seen[0].Id, "/")), "1 0")
	confined.write("/teams/a/h", 1)
	confined.ok(rm("/teams/a/h"))
	moved := confined.do(&rpc.RestoreTrash{Path: []byte("/teams/a/h"), To: []byte("/teams/ab/h")})
	equal(t, "a restore to outside", moved.Error.GetCode(), rpc.Code_ACCESS_DENIED)
	equal(t, "the other team's trash", len(root.trashed("/teams/ab")), 1)
}

func TestExtraReplicasCount(t *testing.T) {
	root, alice, _ := underQuota(t, 100)
	used := func() uint64 { return root.quotas()["/q"].Used.Bytes }
	alice.write("/q/f", 40)
	alice.fails(rpc.Code_QUOTA, setXattr("/q/f", rpc.ReplicationXattr, "8"))
	alice.ok(setXattr("/q/f", rpc.ReplicationXattr, "6"))
	equal(t, "at twice the default", used(), 80)
	lease := &rpc.Lease{Inode: alice.attr("/q/f").Inode}
	equal(t, "the room", alice.ok(lease).GetQuotaRoom(), 10)
	alice.ok(&rpc.Commit{Inode: lease.Inode, Release: true})

	alice.ok(snap("/q", "s"))
	alice.ok(setXattr("/q/f", rpc.ReplicationXattr, "7"))
	alice.ok(setXattr("/q/f", rpc.ReplicationXattr, "3"))
	equal(t, "while a snapshot keeps the replicas", used(), 94)
	alice.ok(unsnap("/q", "s"))
	equal(t, "afterwards", used(), 40)

	sparse := alice.ok(&rpc.Create{Ref: at("/q/sparse"), Mode: 0o644, Lease: true})
	alice.ok(&rpc.Commit{Inode: sparse.Attr.Inode, Size: new(uint64(50))})
	alice.ok(setXattr("/q/sparse", rpc.ReplicationXattr, "30"))
	alice.fails(rpc.Code_QUOTA, appended(sparse.Attr, sparse.Grant, 50))
	root.checkEmpty()
}

func TestWritersShareTheRoom(t *testing.T) {
	const quota, write = 1 << 20, 10_000
	for _, writers := range []int{1, 8, 200} {
		root, alice, _ := underQuota(t, quota)
		var files []*rpc.Reply
		for i := range writers {
			files = append(files, alice.ok(&rpc.Create{Ref: at(fmt.Sprint("/q/", i)), Mode: 0o644, Lease: true}))
		}
		// Each writes as a client does, and nobody commits until all have been refused.
		sizes, total := make([]uint64, writers), uint64(0)
		for before := uint64(1); total != before; {
			before = total
			for i, file := range files {
				if sizes[i]+write > file.GetQuotaRoom() {
					file.QuotaRoom = alice.ok(&rpc.Lease{Inode: file.Attr.Inode, WantedSize: new(sizes[i] + write)}).QuotaRoom
				}
				if sizes[i]+write <= file.GetQuotaRoom() {
					sizes[i], total = sizes[i]+write, total+write
				}
			}
			root.restart()
		}
		if total <= quota-write || total > quota+quota/16 || writers == 1 && total > quota {
			t.Errorf("%d writers have written %d bytes under a quota of %d", writers, total, quota)
		}
		root.checkEmpty()
	}
}

func TestSparseFilesCannotOverflowTheUsage(t *testing.T) {
	u := newCluster(t).login(0)
	u.recorder = ignoreEdit
	var refused int
	for i := range 16384 / 2 {
		made := u.ok(&rpc.Create{Ref: at(fmt.Sprint(i)), Lease: true})
		if u.do(&rpc.Commit{Inode: made.Attr.Inode, Size: new(uint64(1 << 50)), Release: true}).Error.GetCode() == rpc.Code_NO_SPACE {
			refused++
		}
	}
	live, _ := u.Usage()
	equal(t, "the usage, and the refusals", fmt.Sprint(live.Bytes, refused), fmt.Sprint(1<<62, 4096))
	u.expect(rpc.Code_NO_SPACE, ln("0", "link"), u.do(ln("0", "link")))
	u.write("ordinary", 1<<20)
}

func TestSumsByOwner(t *testing.T) {
	root, alice, bob := household(t)
	alice.ok(mkdir("/d/shared", 0o777))
	for i := range 5 {
		alice.write(fmt.Sprint("/d/shared/a", i), 10)
		bob.write(fmt.Sprint("/d/shared/deep/b", i), 100)
		alice.write(fmt.Sprint("/d/private/", i), 1)
	}
	alice.ok(chmod("/d/private", 0o700))
	sums := func(u *user) string {
		bytes, unseen := map[uint32]uint64{}, uint64(0)
		for reply := (&rpc.Reply{More: true}); reply.More; {
			reply = u.ok(&rpc.SumByOwner{Path: []byte("/d"), Resume: reply.Value})
			unseen += reply.Count
			for _, owner := range reply.Owners {
				bytes[owner.Uid] += owner.Amount.Bytes
			}
		}
		return fmt.Sprint(bytes, unseen)
	}
	for _, root.workLimit = range []int{1, 3, standardWorkLimit} {
		equal(t, "an admin's sums", sums(root), "map[1000:55 1001:500] 0")
		equal(t, "a user's sums", sums(bob), "map[1000:50 1001:500] 5")
	}
}

func TestWhatSnapshotsCount(t *testing.T) {
	root, alice, _ := underQuota(t, 100)
	kept := func() uint64 { return root.quotas()["/q"].Snapshots.Bytes }
	alice.write("/q/f", 60)
	alice.ok(snap("/q", "hers"))
	alice.ok(&rpc.Clear{Ref: at("/q/f")})
	equal(t, "while the trash has the bytes too", kept(), 0)
	alice.ok(rmTree("/.trash/1000"))
	equal(t, "once it has not", kept(), 60)
	alice.write("/big", 50)
	alice.fails(rpc.Code_QUOTA, mv("/big", "/q/big"))
	alice.ok(&rpc.Clone{From: at("/q/.snapshot/hers/f"), To: at("/q/back")})
	equal(t, "after a restore", kept(), 0)
	root.ok(snap("/q", "admins"))
	alice.ok(unsnap("/q", "hers"))
	alice.ok(destroy("/q/back"))
	equal(t, "what an admin's snapshot keeps", kept(), 0)
	alice.ok(mv("/big", "/q/big"))
	root.checkEmpty()
}

// The model knows each file's blocks. So it knows what snapshots keep, and what deleting each would free.
func TestSnapshotCostsMatchTheBlocks(t *testing.T) {
	for seed := range uint64(4) {
		root, u, _ := underQuota(t, 1<<40)
		u.ok(setXattr("/q", rpc.TrashXattr, "off"))
		random := rand.New(rand.NewPCG(seed, 3))
		files, snapshots, lengths := map[string][]uint64{}, map[string][]uint64{}, map[uint64]uint64{}
		liveBlocks := func() []uint64 { return slices.Concat(slices.Collect(maps.Values(files))...) }
		bytesOnlyIn := func(names ...string) (bytes uint64) {
			only := map[uint64]bool{}
			for _, name := range names {
				for _, block := range snapshots[name] {
					only[block] = true
				}
			}
			elsewhere := liveBlocks()
			for name, blocks := range snapshots {
				if !slices.Contains(names, name) {
					elsewhere = append(elsewhere, blocks...)
				}
			}
			for _, block := range elsewhere {
				delete(only, block)
			}
			for block := range only {
				bytes += lengths[block]
			}
			return bytes
		}
		for range 300 {
			file, name := fmt.Sprint("/q/", random.IntN(3)), fmt.Sprint(random.IntN(4))
			_, exists := files[file]
			_, taken := snapshots[name]
			switch choice := random.IntN(10); {
			case choice < 3 && taken:
				u.ok(unsnap("/q", name))
				delete(snapshots, name)
			case choice < 3:
				u.ok(snap("/q", name))
				snapshots[name] = liveBlocks()
			case !exists:
				u.ok(touch(file))
				files[file] = nil
			case choice == 3:
				u.ok(rm(file))
				delete(files, file)
			case choice == 4:
				u.ok(&rpc.Clear{Ref: at(file)})
				files[file] = nil
			default:
				for range 1 + random.IntN(8) {
					length := 1 + random.Uint64N(1000)
					block := u.grow(file, length)
					files[file], lengths[block] = append(files[file], block), length
				}
			}
			root.pass(time.Second)
			equal(t, "what snapshots keep", root.quotas()["/q"].Snapshots.Bytes, bytesOnlyIn(slices.Collect(maps.Keys(snapshots))...))
			for name := range snapshots {
				equal(t, "what a snapshot would free", u.ok(&rpc.MeasureSnapshot{Path: []byte("/q"), Name: []byte(name)}).Count, bytesOnlyIn(name))
			}
		}
		checkRecords(t, root.State)
		root.checkEmpty()
	}
}
