package namespace

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"dfs/rpc"
)

func TestAppendsShareABlockUntilOneFails(t *testing.T) {
	root, alice, bob := household(t)
	block := alice.write("f", 10)
	alice.ok(chmod("f", 0o466))
	tail := &rpc.Lease{Inode: alice.attr("f").Inode, Block: rpc.Lease_TAIL}
	leased := alice.ok(tail)
	equal(t, "the grant", leased.Grant.String(), (&rpc.Grant{Block: block, Offset: 10, Limit: usualBlockSize, Replication: 3}).String())
	root.mustEdit(&rpc.SealBlocks{Blocks: []uint64{block}})
	equal(t, "a leased block's state", root.target(block).State, Open)
	root.TakeChanges()
	joined := &rpc.Commit{
		Inode:   tail.Inode,
		Blocks:  []*rpc.BlockUpdate{{Block: block, Length: 25, Holders: []string{"dn1"}}},
		Splices: []*rpc.Splice{{End: 10, Extents: []*rpc.Extent{{Length: 25, Block: block}}}},
		Change:  &rpc.AttrChange{Mtime: new(int64(-7))},
	}
	play(t, []outcome{{bob, tail, rpc.Code_BUSY}, {bob, joined, rpc.Code_BUSY}, {bob, &rpc.Clear{Ref: at("f")}, rpc.Code_BUSY}, {alice, joined, rpc.Code_OK}})
	equal(t, "the changes", fmt.Sprint(root.TakeChanges()), fmt.Sprint([]BlockChange{{Block: Block{ID: block, Length: 25, Replication: 3}, Holders: []string{"dn1"}}}))

	root.mustEdit(&rpc.ExpireSession{Session: alice.session})
	alice.fails(rpc.Code_SESSION_EXPIRED, joined)
	equal(t, "the state after the writer died", root.target(block).State, Sealed)
	leased = bob.ok(tail)
	equal(t, "the file", fmt.Sprint(leased.Attr.Size, leased.Attr.Mtime, len(leased.Layout.Extents), leased.Grant.Block), fmt.Sprint(25, -7, 1, block+1))
	bob.ok(&rpc.Commit{Inode: tail.Inode, Release: true})
	equal(t, "an unused block", root.liveness(block+1), Freed)
}

func TestCommitNamesOnlyItsOwnBytes(t *testing.T) {
	_, alice, bob := household(t)
	foreign, own := alice.write("secret", 100), bob.write("f", 100)
	file := bob.attr("f").Inode
	fresh := bob.ok(&rpc.Lease{Inode: file, Block: rpc.Lease_FRESH}).Grant.Block
	splice := func(start, end uint64, extents ...*rpc.Extent) *rpc.Splice {
		return &rpc.Splice{Start: start, End: end, Extents: extents}
	}
	commit := func(splices ...*rpc.Splice) *rpc.Commit {
		return &rpc.Commit{Inode: file, Splices: splices, Blocks: []*rpc.BlockUpdate{{Block: fresh, Length: 50}}}
	}
	stolen := splice(100, 110, extentOf(100, 10, foreign, 0))
	play(t, []outcome{
		{bob, commit(stolen), rpc.Code_NOT_PERMITTED},
		{bob, commit(stolen, stolen), rpc.Code_NOT_PERMITTED},
		{bob, &rpc.Commit{Inode: file, Blocks: []*rpc.BlockUpdate{{Block: foreign, Length: 200}}}, rpc.Code_NOT_PERMITTED},
		{bob, commit(splice(100, 200, extentOf(100, 51, fresh, 0))), rpc.Code_NOT_PERMITTED},
		{bob, commit(splice(0, 100, extentOf(0, 100, own, 1))), rpc.Code_NOT_PERMITTED},
		{bob, commit(splice(100, 200, &rpc.Extent{Offset: 100, Length: 2, Block: fresh, BlockOffset: math.MaxUint64})), rpc.Code_INVALID},
		{bob, commit(splice(50, 100)), rpc.Code_INVALID},
		{bob, commit(splice(100, 200), splice(0, 100)), rpc.Code_INVALID},
		{bob, commit(splice(0, 0, extentOf(0, 1, fresh, 0))), rpc.Code_INVALID},
		{bob, commit(splice(100, 200, extentOf(100, 9, fresh, 0), extentOf(108, 9, fresh, 0))), rpc.Code_INVALID},
		{bob, commit(splice(100, math.MaxUint64, extentOf(rpc.MaxFileSize, 1, fresh, 0))), rpc.Code_FILE_TOO_LARGE},
		{bob, &rpc.Commit{Inode: file, Size: new(uint64(rpc.MaxFileSize + 1))}, rpc.Code_FILE_TOO_LARGE},
		{bob, &rpc.Commit{Inode: file, Size: new(uint64(0)), Change: chown("", 0, 0).Change}, rpc.Code_NOT_PERMITTED},
		{bob, commit(splice(0, 100, extentOf(0, 40, own, 0), extentOf(40, 50, fresh, 0))), rpc.Code_OK},
		{bob, commit(splice(0, 40, extentOf(0, 40, own, 60))), rpc.Code_NOT_PERMITTED},
		{bob, &rpc.Commit{Inode: file, Blocks: []*rpc.BlockUpdate{{Block: fresh, Length: 49}}}, rpc.Code_INVALID},
		{bob, &rpc.Commit{Inode: file, Release: true}, rpc.Code_OK},
		{bob, &rpc.Commit{Inode: file, Release: true}, rpc.Code_BAD_DESCRIPTOR},
	})
}

func TestASpliceOverVeryManyExtentsKeepsAnyOfTheirBytes(t *testing.T) {
	u := newCluster(t).login(0)
	made := u.ok(&rpc.Create{Ref: at("f"), Lease: true})
	file, block := made.Attr.Inode, made.Grant.Block
	var size uint64
	for range 3 {
		splice := &rpc.Splice{Start: size, End: math.MaxUint64}
		for ; len(splice.Extents) < rpc.MaxExtents; size += 2 {
			splice.Extents = append(splice.Extents, extentOf(size, 2, block, size))
		}
		u.ok(&rpc.Commit{Inode: file, Blocks: []*rpc.BlockUpdate{{Block: block, Length: size}}, Splices: []*rpc.Splice{splice}})
	}
	u.ok(&rpc.Commit{Inode: file, Release: true})
	u.ok(&rpc.Lease{Inode: file})
	kept := []*rpc.Extent{extentOf(0, 1, block, 0), extentOf(size/2, 3, block, size/2), extentOf(size-1, 1, block, size-1)}
	u.ok(&rpc.Commit{Inode: file, Splices: []*rpc.Splice{{End: size, Extents: kept}}})
	equal(t, "stored bytes", u.attr("f").Stored, 5)
	u.checkEmpty()
}

func TestRewriteKeepsTimes(t *testing.T) {
	u := newCluster(t).login(0)
	old, before := u.write("f", 10), u.attr("f")
	u.fails(rpc.Code_CONFLICT, &rpc.Lease{Inode: before.Inode, RewriteVersion: new(before.Version - 1)})
	grant := u.ok(&rpc.Lease{Inode: before.Inode, Block: rpc.Lease_FRESH, RewriteVersion: &before.Version}).Grant
	// The block is closed by one commit, and named by the next.
	u.ok(&rpc.Commit{Inode: before.Inode, Blocks: []*rpc.BlockUpdate{{Block: grant.Block, Length: 10, Next: rpc.BlockUpdate_CLOSE}}})
	after := u.ok(&rpc.Commit{Inode: before.Inode, Splices: []*rpc.Splice{{End: 10, Extents: []*rpc.Extent{{Length: 10, Block: grant.Block}}}}}).Attr
	equal(t, "times", fmt.Sprint(after.Mtime, after.Ctime), fmt.Sprint(before.Mtime, before.Ctime))
	equal(t, "the old block", u.liveness(old), Freed)
}

// largeFile writes so many blocks under one lease, which it keeps.
func (u *user) largeFile(path string, blocks int) (ids []uint64) {
	file := u.ok(touch(path)).Attr
	for range blocks {
		grant := u.ok(&rpc.Lease{Inode: file.Inode, Block: rpc.Lease_FRESH}).Grant
		commit := appended(file, grant, 10)
		commit.Release = false
		file, ids = u.ok(commit).Attr, append(ids, grant.Block)
	}
	return ids
}

func TestWorkOnALargeFileIsBounded(t *testing.T) {
	u := newCluster(t).login(0)
	u.workLimit = 50
	ids := u.largeFile("f", 1000)
	mostChanges := 0
	u.TakeChanges()
	u.observe = func(*rpc.Edit) { mostChanges = max(mostChanges, len(u.TakeChanges())) }
	for _, replication := range []int{5, 1} {
		u.ok(setXattr("f", rpc.ReplicationXattr, fmt.Sprint(replication)))
		u.finishMaintenance()
		for _, id := range ids {
			equal(t, "a block's replication", u.target(id).Replication, replication)
		}
	}
	u.ok(&rpc.Commit{Inode: u.attr("f").Inode, Size: new(uint64(30))})
	u.finishMaintenance()
	equal(t, "blocks that outlive a truncation under a long lease", u.BlockCount(), 3)
	equal(t, "every edit changed few blocks", mostChanges < 150, true)
	for range maxGrants {
		u.ok(&rpc.Lease{Inode: u.attr("f").Inode, Block: rpc.Lease_FRESH})
	}
	u.fails(rpc.Code_TOO_BIG, &rpc.Lease{Inode: u.attr("f").Inode, Block: rpc.Lease_FRESH})
	u.checkEmpty()
}

func TestSharedBlocksAreNeverMadeLessSafe(t *testing.T) {
	for _, blocks := range []int{1, 40} {
		u := newCluster(t).login(0)
		block := u.largeFile("f", blocks)[0]
		set := func(name, value, want string) {
			t.Helper()
			u.ok(setXattr("f", name, value))
			equal(t, "the target after "+value, fmt.Sprint(u.target(block).Replication, " ", u.target(block).WantCoding.Name()), want)
		}
		u.ok(snap("/", "s"))
		set(rpc.ReplicationXattr, "1", "3 none")
		set(rpc.ReplicationXattr, "4", "4 none")
		set(rpc.CodingXattr, "rs-3-2", "4 none")
		set(rpc.CodingXattr, "rs-6-3", "4 rs-6-3")
		u.ok(unsnap("/", "s"))
		u.ok(&rpc.Clone{From: at("f"), To: at("g")})
		set(rpc.ReplicationXattr, "2", "4 rs-6-3")
		u.ok(destroy("g"))
		set(rpc.CodingXattr, "none", "2 none")
	}
}

func TestCodeBlock(t *testing.T) {
	u := newCluster(t).login(0)
	block := u.write("f", 10)
	coded := &rpc.CodeBlock{Block: block, Coding: &rpc.Coding{Data: 3, Parity: 2}, ShardCrcs: []uint32{1, 2, 3, 4, 5}}
	u.expect(rpc.Code_INVALID, coded, u.edit(coded))
	u.mustEdit(&rpc.SealBlocks{Blocks: []uint64{block, 12345}})
	u.expect(rpc.Code_INVALID, coded, u.edit(&rpc.CodeBlock{Block: block, Coding: coded.Coding}))
	u.mustEdit(coded)
	u.restart()
	equal(t, "shard checksums", fmt.Sprint(u.target(block).ShardCRCs), "[1 2 3 4 5]")
	equal(t, "the location's coding", u.ok(&rpc.Open{Ref: at("f")}).Layout.Locations[0].Coding.Name(), "rs-3-2")
	u.mustEdit(&rpc.CodeBlock{Block: block})
	equal(t, "the coding, undone", u.target(block).Coding, nil)
}

func TestOnlyBlocksThatTheLogMadeAreFreed(t *testing.T) {
	u := newCluster(t).login(0)
	kept, freed := u.write("kept", 1), u.write("freed", 1)
	u.ok(destroy("freed"))
	backup, position := u.Clone(), &rpc.Position{Epoch: testEpoch, Index: u.Index()}
	lost := u.write("lost", 1)
	later := &rpc.Position{Epoch: testEpoch, Index: u.Index()}

	u.State = backup
	u.expect(rpc.Code_EXISTS, nil, u.edit(&rpc.NewEpoch{}))
	u.mustEdit(&rpc.NewEpoch{Epoch: 7})
	u.expect(rpc.Code_EXISTS, nil, u.edit(&rpc.NewEpoch{Epoch: testEpoch}))
	equal(t, "the new epoch's first block", u.write("new", 1), 7<<32|1)
	for block, want := range map[uint64]Liveness{kept: Live, freed: Freed, lost: Unknown, 0: Unknown, 7 << 32: Unknown, 7<<32 | 2: Unknown, 8<<32 | 1: Unknown} {
		equal(t, fmt.Sprintf("the liveness of %x", block), u.liveness(block), want)
	}
	equal(t, "known positions", fmt.Sprint(u.KnowsPosition(nil), u.KnowsPosition(position), u.KnowsPosition(later), u.KnowsPosition(&rpc.Position{Epoch: 8, Index: 1})), "true true false false")

	u.mustEdit(&rpc.AcceptRestore{Lineage: 1})
	equal(t, "after the restore", fmt.Sprint(u.KnowsPosition(later), u.Lineage(), u.target(kept).State, len(slices.Collect(u.Sessions()))), fmt.Sprint(true, 1, Sealed, 0))
	equal(t, "a later block", u.target(u.login(0).write("after", 1)).State, Closed)

	u.lastBlock = math.MaxUint32
	equal(t, "an epoch is needed", u.NeedsEpoch(), true)
	u.login(0).fails(rpc.Code_UNAVAILABLE, &rpc.Lease{Inode: u.attr("new").Inode, Block: rpc.Lease_FRESH})
}

func TestKeptBlocksAreFreedAfterwards(t *testing.T) {
	u := newCluster(t).login(0)
	block := u.write("f", 1)
	u.mustEdit(&rpc.SealBlocks{Blocks: []uint64{block}})
	u.mustEdit(&rpc.KeepBlocks{Keep: true})
	u.expect(rpc.Code_BUSY, nil, u.edit(&rpc.CodeBlock{Block: block}))
	u.ok(destroy("f"))
	u.restart()
	u.mustEdit(&rpc.Maintenance{})
	equal(t, "while kept", fmt.Sprint(u.liveness(block), u.MaintenanceDue(u.now)), fmt.Sprint(Live, false))
	u.mustEdit(&rpc.KeepBlocks{})
	u.finishMaintenance()
	equal(t, "afterwards", u.liveness(block), Freed)
}

func TestHeldAndUnnamedFiles(t *testing.T) {
	root, alice, bob := household(t)
	made := alice.ok(&rpc.Create{Ref: at("/"), Mode: 0o644, Unnamed: true, Lease: true})
	equal(t, "links of an unnamed file", alice.ok(appended(made.Attr, made.Grant, 5)).Attr.Links, 0)
	file := byID(made.Attr)
	play(t, []outcome{
		{bob, &rpc.Stat{Ref: file}, rpc.Code_ACCESS_DENIED},
		{alice, &rpc.Link{From: file, To: at("f")}, rpc.Code_OK},
		{alice, &rpc.LetGo{Inode: file.Inode}, rpc.Code_OK},
		{bob, &rpc.Remove{Ref: at("f"), Hold: file.Inode}, rpc.Code_OK},
	})
	root.pass(100 * 24 * time.Hour)
	equal(t, "the size after the trash expired", bob.ok(&rpc.Stat{Ref: file}).Attr.Size, 5)
	bob.ok(&rpc.EndSession{})
	bob.ok(&rpc.EndSession{})
	root.fails(rpc.Code_STALE, &rpc.Stat{Ref: file})
	equal(t, "its block", root.liveness(made.Grant.Block), Freed)
}

func TestSessions(t *testing.T) {
	u := newCluster(t).login(0)
	first := u.request(touch("f"))
	reply := u.mustEdit(first)
	u.restart()
	equal(t, "a repeated reply", u.mustEdit(first).String(), reply.String())
	u.ok(rm("f"))
	u.expect(rpc.Code_INVALID, first, u.edit(first))
	u.fails(rpc.Code_NOT_FOUND, stat("f"))

	foreign := u.request(&rpc.EndSession{})
	foreign.Principal = "another"
	u.expect(rpc.Code_ACCESS_DENIED, foreign, u.edit(foreign))

	for range 2 * maxReplies {
		unacknowledged := u.request(chmod("/", 0o700))
		unacknowledged.Floor = 0
		reply = u.edit(unacknowledged)
	}
	equal(t, "replies kept", fmt.Sprint(reply.Error.GetCode(), u.tables[replies].Len()), fmt.Sprint(rpc.Code_TOO_BIG, maxReplies))
	u.ok(touch("g"))
	equal(t, "replies kept above the floor", u.tables[replies].Len(), 1)
}

func TestAnEndedSessionBlocksNobody(t *testing.T) {
	root, alice, _ := household(t)
	root.workLimit = 1
	var last *rpc.Reply
	for i := range 5 {
		last = alice.ok(&rpc.Create{Ref: at(fmt.Sprint(i)), Lease: true})
	}
	lock := &rpc.SetLock{Ref: byID(last.Attr), Lock: &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Flock: true}}
	alice.ok(lock)
	root.fails(rpc.Code_LOCKED, lock)
	root.mustEdit(&rpc.ExpireSession{Session: alice.session})
	root.ok(lock)
	leased := root.ok(&rpc.Lease{Inode: last.Attr.Inode, Block: rpc.Lease_TAIL})
	equal(t, "jobs were left", root.finishMaintenance() > 0, true)
	root.ok(appended(leased.Attr, leased.Grant, 1))
	root.login(0).fails(rpc.Code_LOCKED, lock)
	root.checkEmpty()
}

func TestLocksAgainstAModel(t *testing.T) {
	const size = 12 // the last byte stands for all up to the greatest offset
	c, random := newCluster(t), rand.New(rand.NewPCG(1, 2))
	users := []*user{c.login(0), c.login(0)}
	users[0].ok(touch("f"))
	users[0].ok(&rpc.SetLock{Ref: at("f"), Lock: &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Flock: true}})
	var held [3][size]rpc.Lock_Kind
	for range 3000 {
		who, start := random.IntN(len(held)), random.IntN(size)
		u, end := users[who%2], start+random.IntN(size-start)
		lock := &rpc.Lock{Kind: rpc.Lock_Kind(random.IntN(4) % 3), Start: uint64(start), End: uint64(end), Owner: uint64(who / 2)}
		if end == size-1 {
			lock.End = math.MaxUint64
		}
		blocked := false
		for other := range held {
			theirs := slices.Max(held[other][start : end+1])
			blocked = blocked || other != who && min(theirs, lock.Kind) != rpc.Lock_UNLOCK && max(theirs, lock.Kind) == rpc.Lock_EXCLUSIVE
		}
		equal(t, "a lock is in the way", u.ok(&rpc.TestLock{Ref: at("f"), Lock: lock, Session: u.session}).Lock != nil, blocked)
		if blocked {
			u.fails(rpc.Code_LOCKED, &rpc.SetLock{Ref: at("f"), Lock: lock})
			continue
		}
		u.ok(&rpc.SetLock{Ref: at("f"), Lock: lock})
		copy(held[who][start:], slices.Repeat([]rpc.Lock_Kind{lock.Kind}, end-start+1))
		ranges := 1
		for _, bytes := range held {
			ranges += len(slices.DeleteFunc(slices.Compact(bytes[:]), func(kind rpc.Lock_Kind) bool { return kind == rpc.Lock_UNLOCK }))
		}
		equal(t, "ranges kept", len(c.newTxn().locks.on(inodeAt{inode: u.attr("f").Inode})), ranges)
	}
	c.checkEmpty()
}

func TestRegistry(t *testing.T) {
	c := newCluster(t)
	invitation := &rpc.PutRecord{Table: "ab", Key: "c", Value: []byte("1"), Expires: c.now + int64(time.Hour), Exclusive: true}
	c.mustEdit(invitation)
	c.expect(rpc.Code_EXISTS, invitation, c.edit(invitation))
	c.mustEdit(&rpc.PutRecord{Table: "a", Key: "bc", Expires: invitation.Expires})
	c.mustEdit(&rpc.PutRecord{Table: "a", Key: "bc", Value: []byte("2")})
	c.pass(time.Minute)
	var listed []string
	for key, value := range c.Records("ab") {
		listed = append(listed, key, string(value))
	}
	equal(t, "a table", words(listed), "c 1")

	c.now += int64(time.Hour)
	c.expect(rpc.Code_NOT_FOUND, nil, c.edit(&rpc.PutRecord{Table: "ab", Key: "c", Remove: true}))
	c.finishMaintenance()
	_, lingers := c.Record("ab", "c")
	value, _ := c.Record("a", "bc")
	equal(t, "after the expiry", fmt.Sprintln(lingers, string(value)), "false 2\n")
	c.mustEdit(&rpc.PutRecord{Table: "a", Key: "bc", Remove: true})
	c.checkEmpty()
}
