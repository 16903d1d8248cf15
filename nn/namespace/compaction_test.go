package namespace

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/crc"
)

func newCompactingUser(t *testing.T) *user {
	u := newCluster(t).login(0)
	u.mustEdit(&rpc.TrackCandidates{})
	return u
}

func (c *cluster) listed(as Listing) string { return fmt.Sprint(slices.Collect(c.Listed(as, 0))) }

// cutTo shortens a file of one extent.
func (u *user) cutTo(path string, size uint64) *rpc.Attr {
	u.Helper()
	attr, kept := u.attr(path), u.extents(at(path))[0]
	kept.Length = size
	u.ok(&rpc.Lease{Inode: attr.Inode})
	splice := &rpc.Splice{End: attr.Size, Extents: []*rpc.Extent{kept}}
	return u.ok(&rpc.Commit{Inode: attr.Inode, Splices: []*rpc.Splice{splice}, Size: &size, Release: true}).Attr
}

// writeInPieces makes a file whose extents have ten bytes each, and lie ten bytes apart in one block.
func (u *user) writeInPieces(path string, count uint64) *rpc.Attr {
	u.Helper()
	made := u.ok(&rpc.Create{Ref: at(path), Mode: 0o644, Parents: true, Lease: true})
	commit := appended(made.Attr, made.Grant, 20*count)
	commit.Splices[0].Extents = nil
	for i := range count {
		extent := &rpc.Extent{Offset: 10 * i, Length: 10, Block: made.Grant.Block, BlockOffset: 20 * i, Crc: crc.Sum(blockBytes(made.Grant.Block, 20*i, 10))}
		commit.Splices[0].Extents = append(commit.Splices[0].Extents, extent)
	}
	return u.ok(commit).Attr
}

// copyAll logs that a file's bytes were copied to a new block, and returns the edit that would move them there.
func (u *user) copyAll(file *rpc.Attr) *rpc.MoveExtents {
	u.Helper()
	extents := u.extents(byID(file))
	u.mustEdit(&rpc.OpenCopies{Inode: file.Inode, Count: 1, Sources: []uint64{extents[0].Block}})
	edit, block, length := &rpc.MoveExtents{Inode: file.Inode}, u.Copies(file.Inode)[0], uint64(0)
	for _, e := range extents {
		edit.Moves = append(edit.Moves, &rpc.MoveExtents_Move{Offset: e.Offset, Length: e.Length, FromBlock: e.Block, FromOffset: e.BlockOffset, ToBlock: block, ToOffset: length})
		length += e.Length
	}
	u.mustEdit(&rpc.SealCopies{Inode: file.Inode, Blocks: []*rpc.BlockUpdate{{Block: block, Length: length, Holders: []string{"dn1"}}}})
	return edit
}

func (c *cluster) refuses(code rpc.Code, op proto.Message) {
	c.Helper()
	before := dump(c.State)
	c.expect(code, op, c.edit(op))
	equal(c, "the state after a refused edit", string(dump(c.State)), string(before))
}

func TestOrdinaryFilesAreNeverListed(t *testing.T) {
	u := newCompactingUser(t)
	u.write("/small", 100)
	u.write("/large", 128<<20)
	for range 200 {
		u.grow("/large", 128<<20)
	}
	u.write("/cut", 5<<20)
	u.cutTo("/cut", 5<<20-1000)
	u.ok(&rpc.Clone{From: at("/small"), To: at("/clone")})
	u.ok(&rpc.Clear{Ref: at("/small")})
	equal(t, "rows", u.tables[compactions].Len(), 0)
}

func TestWasteIsListedUntilItIsSettled(t *testing.T) {
	u := newCompactingUser(t)
	u.write("/cut", 5<<20)
	cut, pieces := u.cutTo("/cut", 10), u.writeInPieces("/pieces", 9)
	clone := u.ok(&rpc.Clone{From: at("/cut"), To: at("/clone")}).Attr
	u.restart()
	equal(t, "changed", u.listed(Changed), fmt.Sprint([]uint64{cut.Inode, pieces.Inode, clone.Inode}))

	u.ok(destroy("/clone"))
	u.mustEdit(&rpc.SettleCandidates{Files: []*rpc.SettleCandidates_File{
		{Inode: cut.Inode, Version: cut.Version, Shared: true}, {Inode: pieces.Inode, Version: pieces.Version - 1}, {Inode: clone.Inode, Shared: true},
	}})
	equal(t, "changed, and shared", u.listed(Changed)+u.listed(Shared), fmt.Sprint([]uint64{pieces.Inode})+fmt.Sprint([]uint64{cut.Inode}))
	u.cutTo("/cut", 5)
	equal(t, "after a change", u.listed(Changed)+u.listed(Shared), fmt.Sprint([]uint64{cut.Inode, pieces.Inode})+"[]")
}

func TestFilesFromBeforeTrackingAreListedByAJob(t *testing.T) {
	u := newCluster(t).login(0)
	var want []uint64
	for i := range 12 {
		name := fmt.Sprint("/", i)
		u.write(name, 5<<20)
		if i%3 == 0 {
			want = append(want, u.cutTo(name, 10).Inode)
		}
	}
	u.mustEdit(&rpc.KeepBlocks{Keep: true})
	u.refuses(rpc.Code_BUSY, &rpc.TrackCandidates{})
	u.mustEdit(&rpc.KeepBlocks{})
	u.workLimit = 3
	u.mustEdit(&rpc.TrackCandidates{})
	u.restart()
	equal(t, "the job takes several edits", u.finishMaintenance() > 2, true)
	equal(t, "changed", u.listed(Changed), fmt.Sprint(want))
}

func TestMovedExtentsAreJoinedAndTheirOldBlockIsFreed(t *testing.T) {
	u := newCompactingUser(t)
	before := u.writeInPieces("/f", 40)
	sum := u.xattr("/f", "user.dfs.checksum")
	edit := u.copyAll(before)
	old, moves := edit.Moves[0].FromBlock, edit.Moves
	u.restart()
	u.mustEdit(&rpc.MoveExtents{Inode: before.Inode, Moves: moves[:15]})
	u.mustEdit(edit)
	u.mustEdit(edit) // which has nothing left to move
	u.mustEdit(&rpc.EndCompaction{Inode: before.Inode})

	before.Version, before.Moves = before.Version+2, 2
	equal(t, "attributes", u.attr("/f").String(), before.String())
	equal(t, "extents", len(u.extents(at("/f"))), 1)
	equal(t, "checksum", u.xattr("/f", "user.dfs.checksum"), sum)
	equal(t, "the old block", u.liveness(old), Freed)
	u.mustEdit(&rpc.SettleCandidates{Files: []*rpc.SettleCandidates_File{{Inode: before.Inode, Version: before.Version}}})
	u.checkEmpty()
}

func TestAMoveTakesOnlyBytesThatAreStillInPlace(t *testing.T) {
	u := newCompactingUser(t)
	old := u.write("/f", 300)
	file := u.attr("/f")
	edit := u.copyAll(file)

	written := u.ok(&rpc.Lease{Inode: file.Inode, Block: rpc.Lease_TAIL}).Grant.Block
	equal(t, "the source is reopened", written == old, false)
	u.refuses(rpc.Code_BUSY, edit)
	file = u.ok(&rpc.Commit{
		Inode: file.Inode, Version: &file.Version, Blocks: []*rpc.BlockUpdate{{Block: written, Length: 200}},
		Splices: []*rpc.Splice{{End: 300, Extents: []*rpc.Extent{
			{Length: 100, Block: old}, {Offset: 100, Length: 50, Block: written, BlockOffset: 100},
			{Offset: 150, Length: 50, Block: old, BlockOffset: 100}, {Offset: 200, Length: 100, Block: old, BlockOffset: 200},
		}}},
	}).Attr
	u.mustEdit(edit)
	var got []uint64
	for _, e := range u.extents(at("/f")) {
		got = append(got, e.Block, e.BlockOffset)
	}
	copied := edit.Moves[0].ToBlock
	equal(t, "blocks and offsets", fmt.Sprint(got), fmt.Sprint([]uint64{copied, 0, written, 100, old, 100, copied, 200}))
	u.fails(rpc.Code_CONFLICT, &rpc.Commit{Inode: file.Inode, Version: &file.Version})
}

func TestNothingMovesOnceItIsSharedOrItsTargetHasChanged(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*user)
		want   rpc.Code
	}{
		"a snapshot":             {func(u *user) { u.ok(snap("/d", "s")) }, rpc.Code_CONFLICT},
		"a snapshot and a write": {func(u *user) { u.ok(snap("/d", "s")); u.grow("/d/f", 1) }, rpc.Code_CONFLICT},
		"a clone":                {func(u *user) { u.ok(&rpc.Clone{From: at("/d/f"), To: at("/g")}) }, rpc.Code_CONFLICT},
		"the trash":              {func(u *user) { u.ok(&rpc.Clear{Ref: at("/d/f")}) }, rpc.Code_CONFLICT},
		"more replicas":          {func(u *user) { u.ok(setXattr("/d/f", "user.dfs.replication", "5")) }, rpc.Code_CONFLICT},
		"an upgrade":             {func(u *user) { u.mustEdit(&rpc.KeepBlocks{Keep: true}) }, rpc.Code_BUSY},
		"deletion":               {func(u *user) { u.ok(destroy("/d/f")) }, rpc.Code_STALE},
	} {
		t.Run(name, func(t *testing.T) {
			u := newCompactingUser(t)
			edit := u.copyAll(u.writeInPieces("/d/f", 3))
			test.change(u)
			u.refuses(test.want, edit)
			u.mustEdit(&rpc.EndCompaction{Inode: edit.Inode})
			u.mustEdit(&rpc.KeepBlocks{})
			u.finishMaintenance()
			equal(t, "the copy", u.liveness(edit.Moves[0].ToBlock), Freed)
		})
	}
}

func TestMalformedCompactionEditsChangeNothing(t *testing.T) {
	u := newCompactingUser(t)
	other := u.write("/other", 100)
	file := u.writeInPieces("/f", 3)
	good := u.copyAll(file)
	for _, spoil := range []func(*rpc.MoveExtents){
		func(e *rpc.MoveExtents) { slices.Reverse(e.Moves) },
		func(e *rpc.MoveExtents) { e.Moves[2].ToBlock = other },
		func(e *rpc.MoveExtents) { e.Moves[2].ToOffset++ },
		func(e *rpc.MoveExtents) { e.Moves[2].Length = 0 },
		func(e *rpc.MoveExtents) { e.Inode = u.attr("/").Inode },
	} {
		bad := proto.CloneOf(good)
		spoil(bad)
		u.refuses(rpc.Code_INVALID, bad)
	}
	for _, block := range []uint64{other, good.Moves[0].ToBlock} {
		u.refuses(rpc.Code_INVALID, &rpc.SealCopies{Inode: file.Inode, Blocks: []*rpc.BlockUpdate{{Block: block, Length: 1}}})
	}
	u.refuses(rpc.Code_TOO_BIG, &rpc.OpenCopies{Inode: file.Inode, Count: MaxCopies + 1})
}

func TestABlockIsPrivateOnlyWhileNothingElseUsesIt(t *testing.T) {
	for _, extents := range []uint64{2, 40} { // in the inode, and in branches
		u := newCompactingUser(t)
		file := u.writeInPieces("/d/f", extents)
		u.ok(mkdir("/elsewhere", 0o755))
		block := u.extents(at("/d/f"))[0].Block
		after := func(op proto.Message, private bool) {
			t.Helper()
			u.ok(op)
			u.finishMaintenance()
			equal(t, fmt.Sprintf("after %T", op), u.BlocksOf(file.Inode)[block], BlockUse{20 * extents, 10 * extents, extents, Closed, private})
		}
		after(snap("/elsewhere", "s"), true)
		after(snap("/d", "s"), false)
		after(chmod("/d/f", 0o600), false)
		after(unsnap("/d", "s"), true)
		after(&rpc.Clone{From: at("/d/f"), To: at("/g")}, false)
		after(rm("/g"), false)
		after(destroy(u.deletions()[0]), true)
	}
}

func TestAMovableLeaseKeepsNoClosedBlockThatNoExtentNames(t *testing.T) {
	u := newCompactingUser(t)
	made := u.ok(&rpc.Create{Ref: at("/f"), Mode: 0o644, Lease: true})
	closed := &rpc.BlockUpdate{Block: made.Grant.Block, Length: 5 << 20, Next: rpc.BlockUpdate_CLOSE}
	u.ok(&rpc.Commit{Inode: made.Attr.Inode, Version: &made.Attr.Version, Blocks: []*rpc.BlockUpdate{closed}, Size: new(uint64)})
	equal(t, "the block", u.liveness(closed.Block), Freed)
}
