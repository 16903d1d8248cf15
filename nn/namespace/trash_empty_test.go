package namespace

import (
	"fmt"
	"testing"

	"dfs/rpc"
)

func TestEmptyingALargeDeletionTakesSeveralRequests(t *testing.T) {
	const files = standardWorkLimit + 76
	_, alice, bob := household(t)
	bob.ok(mkdir("/d", 0o777))
	alice.ok(touch("/d/hers"))
	for i := range files {
		bob.ok(touch(fmt.Sprint("/d/his", i)))
	}
	bob.ok(rmTree("/d"))
	deletion := bob.trashed("/")[0].Id
	first := bob.ok(&rpc.EmptyTrash{Path: []byte("/"), Deletion: deletion})
	equal(t, "more", first.More, true)
	destroyed := first.Amount.Files
	for reply := first; reply.More; destroyed += reply.Amount.Files {
		reply = bob.ok(&rpc.EmptyTrash{Path: []byte("/"), Deletion: deletion, Resume: reply.Value})
	}
	equal(t, "destroyed", destroyed, files)
	equal(t, "what the owner still sees", len(alice.trashed("/")[0].Entries), 1)
}

func TestAReaderCanHoldAFileInTheTrash(t *testing.T) {
	root, alice, bob := household(t)
	block := alice.write("/f", 5)
	alice.ok(chmod("/f", 0o600))
	file := byID(alice.attr("/f"))
	bob.fails(rpc.Code_ACCESS_DENIED, &rpc.Hold{Ref: file})
	equal(t, "in the trash", alice.ok(&rpc.Open{Ref: file}).InTrash, false)
	alice.ok(rm("/f"))
	equal(t, "in the trash", alice.ok(&rpc.Open{Ref: file}).InTrash, true)
	alice.ok(&rpc.Hold{Ref: file})
	alice.emptyTrash(alice.trashed("/")[0].Id, "/")
	root.finishMaintenance()
	equal(t, "extents", len(alice.extents(file)), 1)
	alice.ok(&rpc.LetGo{Inode: file.Inode})
	equal(t, "the block", root.liveness(block), Freed)
}
