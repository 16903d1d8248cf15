package namespace

import (
	"testing"

	"dfs/rpc"
)

// replacement returns an unnamed file of some length, for a path, and its block.
func (u *user) replacement(path string, length uint64) (inode, block uint64) {
	made := u.ok(&rpc.CreateReplacement{Ref: at(path)}).Attr
	leased := u.ok(&rpc.Lease{Inode: made.Inode, Block: rpc.Lease_FRESH})
	u.ok(appended(leased.Attr, leased.Grant, length))
	return made.Inode, leased.Grant.Block
}

func TestReplacedContentsStayInTheSnapshotAndTheTrash(t *testing.T) {
	root, alice, bob := household(t)
	old := alice.write("d/f", 10)
	alice.ok(chmod("d", 0o755))
	alice.ok(chmod("d/f", 0o4766))
	alice.ok(snap("d", "s"))
	source, block := bob.replacement("d/f", 20)
	attr := bob.ok(&rpc.ReplaceContents{Target: at("d/f"), Source: source}).Attr
	bob.ok(&rpc.LetGo{Inode: source})
	root.finishMaintenance()

	equal(t, "the mode", attr.Mode&permissionMask, 0o766)
	equal(t, "the usage", alice.xattr("d", rpc.UsageXattr), "20 1")
	equal(t, "the new block", alice.extents(at("d/f"))[0].Block, block)
	equal(t, "the snapshot's block", alice.extents(at("d/.snapshot/s/f"))[0].Block, old)
	equal(t, "the trash's block", bob.extents(at(bob.deletions()[0] + "/d/f"))[0].Block, old)
	alice.ok(unsnap("d", "s"))
	root.checkEmpty()
}

func TestARefusedReplacementChangesNothing(t *testing.T) {
	root, alice, bob := household(t)
	old := alice.write("d/f", 10)
	alice.ok(chmod("d", 0o755))
	bob.fails(rpc.Code_ACCESS_DENIED, &rpc.CreateReplacement{Ref: at("d/f")})
	alice.fails(rpc.Code_IS_DIRECTORY, &rpc.CreateReplacement{Ref: at("d")})
	alice.write("named", 1)
	source, _ := alice.replacement("d/f", 20)
	replace := &rpc.ReplaceContents{Target: at("d/f"), Source: source}

	bob.fails(rpc.Code_ACCESS_DENIED, replace)
	alice.fails(rpc.Code_INVALID, &rpc.ReplaceContents{Target: at("d/f"), Source: alice.attr("named").Inode})
	alice.fails(rpc.Code_INVALID, &rpc.ReplaceContents{Target: &rpc.Ref{Inode: source}, Source: source})
	alice.fails(rpc.Code_INVALID, &rpc.ReplaceContents{Target: at("d/f")})
	root.ok(setXattr("d", rpc.QuotaBytesXattr, "19"))
	alice.fails(rpc.Code_QUOTA, replace)
	for _, leased := range []uint64{source, alice.attr("d/f").Inode} {
		alice.ok(&rpc.Lease{Inode: leased})
		alice.fails(rpc.Code_BUSY, replace)
		alice.ok(&rpc.Commit{Inode: leased, Release: true})
	}
	equal(t, "the block", alice.extents(at("d/f"))[0].Block, old)
}

// Bob still has a token for the block that he wrote.
func TestAReplacerWhoMayNotReadSeesNoLaterAppend(t *testing.T) {
	_, alice, bob := household(t)
	alice.write("d/f", 10)
	alice.ok(chmod("d", 0o755))
	alice.ok(chmod("d/f", 0o622))
	source, block := bob.replacement("d/f", 20)
	file := bob.ok(&rpc.ReplaceContents{Target: at("d/f"), Source: source}).Attr
	next := alice.ok(&rpc.Lease{Inode: file.Inode, Block: rpc.Lease_TAIL}).Grant.Block
	equal(t, "alice appends to bob's block", next == block, false)
}
