package namespace

import (
	"fmt"
	"testing"

	"dfs/internal/access"
	"dfs/rpc"
)

func TestSnapshotRequests(t *testing.T) {
	root, alice, bob := household(t)
	alice.write("top/d/f", 1)
	alice.write("top/d/private/f", 1)
	alice.write("outside", 1)
	alice.ok(chmod("top/d/private", 0o700))
	taken := alice.ok(snap("top/d", "s")).Snapshots[0]
	equal(t, "the snapshot", fmt.Sprintf("%s %s", taken.Path, taken.Name), "/top/d s")
	alice.ok(chmod("top/d/private", 0o755))
	then := func(path string) *rpc.Stat {
		return &rpc.Stat{Ref: &rpc.Ref{Inode: alice.attr(path).Inode, Snapshot: taken.Id}}
	}
	play(t, []outcome{
		{alice, snap("top/d", "s"), rpc.Code_EXISTS},
		{alice, snap("top/d", "a/b"), rpc.Code_INVALID},
		{alice, snap("outside", "s"), rpc.Code_NOT_DIRECTORY},
		{bob, unsnap("top/d", "s"), rpc.Code_NOT_PERMITTED},
		{bob, then("top/d/f"), rpc.Code_OK},
		{bob, then("top/d/private/f"), rpc.Code_ACCESS_DENIED},
		{root, then("outside"), rpc.Code_STALE},
		{root, then("top"), rpc.Code_STALE},
		{alice, touch("top/d/.snapshot/s/g"), rpc.Code_READ_ONLY},
		{alice, mkdir("top/d/.snapshot/t", 0o755), rpc.Code_READ_ONLY},
		{alice, rmTree("top/d/.snapshot/s"), rpc.Code_READ_ONLY},
		{alice, chmod("top/d/.snapshot/s/f", 0), rpc.Code_READ_ONLY},
		{alice, mv("top/d/.snapshot/s/f", "g"), rpc.Code_READ_ONLY},
		{alice, ln("top/d/.snapshot/s/f", "g"), rpc.Code_CROSS_DEVICE},
		{alice, &rpc.Open{Ref: at("top/d/.snapshot/s/f"), Access: uint32(access.Write)}, rpc.Code_READ_ONLY},
		{alice, &rpc.SetLock{Ref: at("top/d/.snapshot/s/f"), Lock: &rpc.Lock{Kind: rpc.Lock_SHARED}}, rpc.Code_OK},
		{alice, rmTree("top"), rpc.Code_NOT_EMPTY},
		{alice, snap("top/d", "later"), rpc.Code_OK},
		{alice, &rpc.RenameSnapshot{Ref: at("top/d"), Name: []byte("s"), NewName: []byte("later")}, rpc.Code_EXISTS},
		{alice, &rpc.RenameSnapshot{Ref: at("top/d"), Name: []byte("s"), NewName: []byte("t")}, rpc.Code_OK},
		{alice, chmod("top", 0o700), rpc.Code_OK},
		{bob, then("top/d/f"), rpc.Code_ACCESS_DENIED},
	})
	equal(t, "the snapshots", words(alice.ls("top/d/.snapshot")), "later t")
	equal(t, "those of one directory", fmt.Sprint(len(alice.ok(&rpc.ListSnapshots{Ref: at("top/d")}).Snapshots), len(alice.ok(&rpc.ListSnapshots{Ref: at("top")}).Snapshots)), "2 0")
	equal(t, "those that others see", len(bob.ok(&rpc.ListSnapshots{}).Snapshots), 0)
	file := then("top/d/f")
	alice.ok(unsnap("top/d", "t"))
	alice.fails(rpc.Code_STALE, file)
	root.checkEmpty()
}

func TestASnapshotHoldsOnlyWhatWasInIt(t *testing.T) {
	u := newCluster(t).login(0)
	movedOut, movedIn, elsewhere := u.write("d/sub/f", 1), u.write("in", 1), u.write("elsewhere", 1)
	u.ok(snap("d", "1"))
	u.ok(snap("d", "2"))
	rows := u.tables[pastInodes].Len() + u.tables[pastEntries].Len()
	u.ok(destroy("elsewhere"))
	equal(t, "past rows", u.tables[pastInodes].Len()+u.tables[pastEntries].Len(), rows)
	u.ok(mv("d/sub", "sub"))
	u.ok(mv("in", "d/in"))
	u.ok(destroy("sub"))
	u.ok(destroy("d/in"))
	u.ok(unsnap("d", "2"))
	equal(t, "liveness", fmt.Sprint(u.liveness(movedOut), u.liveness(movedIn), u.liveness(elsewhere)), fmt.Sprint(Live, Freed, Freed))
	u.ok(unsnap("d", "1"))
	equal(t, "the liveness without snapshots", u.liveness(movedOut), Freed)
}

func TestListingASnapshotSkipsLaterNamesInSteps(t *testing.T) {
	u := newCluster(t).login(0)
	u.workLimit = 1
	u.write("a", 1)
	u.write("z", 1)
	u.ok(snap("/", "s"))
	u.ok(rm("z"))
	for i := range 10 * skipFactor {
		u.ok(touch(fmt.Sprint("later", i)))
	}
	equal(t, "the first page stops early", u.ok(&rpc.List{Ref: at(".snapshot/s")}).More, true)
	equal(t, "the listing", words(u.ls(".snapshot/s")), "a z")
}

func TestATargetDropsWhenTheLastSnapshotLetsGo(t *testing.T) {
	for _, workLimit := range []int{1, 7, standardWorkLimit} {
		u := newCluster(t).login(0)
		ids := u.largeFile("f", 300)
		u.ok(&rpc.Commit{Inode: u.attr("f").Inode, Release: true})
		expect := func(replication int) {
			t.Helper()
			u.finishMaintenance()
			for _, id := range ids {
				equal(t, "a block's replication", u.target(id).Replication, replication)
			}
		}
		u.workLimit = workLimit
		u.ok(snap("/", "older"))
		u.ok(setXattr("f", rpc.ReplicationXattr, "2"))
		u.ok(snap("/", "newer"))
		u.grow("f", 1)
		u.ok(unsnap("/", "newer"))
		expect(3)
		u.ok(unsnap("/", "older"))
		expect(2)
	}
}
