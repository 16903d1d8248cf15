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
