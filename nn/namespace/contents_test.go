package namespace

import (
	"fmt"
	"testing"

	"dfs/rpc"
)

func TestKeepContents(t *testing.T) {
	for length, want := range map[uint64]uint64{1: 10, 10: 10, 395: 400, 450: 450, rpc.MaxFileSize: 500} {
		root, alice, bob := household(t)
		alice.write("d/f", 10)
		for range 39 {
			alice.grow("d/f", 10)
		}
		file := alice.ok(ln("d/f", "d/link")).Attr
		keep := &rpc.KeepContents{Inode: file.Inode, Name: at("d/link"), Length: length}
		alice.fails(rpc.Code_BAD_DESCRIPTOR, keep)
		alice.ok(&rpc.Lease{Inode: file.Inode})
		before := alice.ok(&rpc.Commit{Inode: file.Inode, Size: new(uint64(500))}).Attr
		bob.fails(rpc.Code_BUSY, keep)
		blocks := root.BlockCount()
		equal(t, "the file", fmt.Sprint(alice.ok(keep).Attr), fmt.Sprint(before))

		alice.ok(&rpc.Commit{Inode: file.Inode, Size: new(uint64(0)), Release: true})
		kept := alice.attr(alice.deletions()[0] + "/d/link")
		equal(t, "the copy", fmt.Sprint(kept.Size, kept.Stored, kept.Uid), fmt.Sprint(want, min(want, 400), file.Uid))
		root.finishMaintenance()
		if want >= 400 {
			equal(t, "blocks", root.BlockCount(), blocks)
		}
		root.checkEmpty()
	}
}
