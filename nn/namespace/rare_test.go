package namespace

import (
	"fmt"
	"testing"

	"dfs/rpc"
)

// These use the fields of edits that no other test does, so that the golden logs have them.

func TestTheFirstEditOwnsTheRoot(t *testing.T) {
	c := &cluster{TB: t, State: New(), recorder: recorderFor(t)}
	c.mustEdit(&rpc.NewEpoch{Epoch: 1, Cluster: "c", RootUid: 5, RootGid: 6})
	root := c.login(0).attr("/")
	equal(t, "the owner", fmt.Sprint(root.Uid, root.Gid), "5 6")
}

func TestASessionReplacesADeadOne(t *testing.T) {
	dead := newCluster(t).login(0)
	file := dead.ok(&rpc.Create{Ref: at("f"), Mode: 0o644, Lease: true}).Attr
	dead.ok(&rpc.SetLock{Ref: at("f"), Lock: &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Pid: 77}})
	next := &user{dead.cluster, 99, dead.caller}
	equal(t, "who has the lock", next.ok(&rpc.TestLock{Ref: at("f"), Lock: &rpc.Lock{Kind: rpc.Lock_SHARED}}).Lock != nil, true)
	next.ok(&rpc.StartSession{Replaces: dead.session})
	next.ok(&rpc.Lease{Inode: file.Inode, Block: rpc.Lease_FRESH, Avoid: []string{"dn1"}})
	dead.fails(rpc.Code_SESSION_EXPIRED, touch("g"))
}

func TestACreateChoosesItsPolicyWithinBounds(t *testing.T) {
	u := newCluster(t).login(7)
	u.caller.Admin = true
	made := u.ok(&rpc.Create{Ref: at("f"), Mode: 0o400, Replication: 32, BlockSize: 1 << 20}).Attr
	equal(t, "the policy", fmt.Sprint(made.Replication, made.BlockSize), "32 1048576")
	u.ok(&rpc.Create{Ref: at("largest"), BlockSize: 2 << 30})
	u.fails(rpc.Code_INVALID, &rpc.Create{Ref: at("g"), Replication: 33})
	u.fails(rpc.Code_INVALID, &rpc.Create{Ref: at("g"), BlockSize: 1<<20 - 1})
	u.fails(rpc.Code_INVALID, &rpc.Create{Ref: at("g"), BlockSize: 2<<30 + 1})
	u.ok(setXattr("largest", rpc.BlockSizeXattr, " 1.5m\n"))
	u.fails(rpc.Code_INVALID, setXattr("largest", rpc.BlockSizeXattr, "3g"))
	u.caller.Admin = false
	u.fails(rpc.Code_ACCESS_DENIED, &rpc.Create{Ref: at("f"), Access: 2})
}

func TestARenameHoldsWhatItReplaces(t *testing.T) {
	u := newCluster(t).login(0)
	u.configure("trash_retention", 0)
	block, replaced := u.write("old", 1), u.attr("old")
	u.write("new", 2)
	u.ok(&rpc.Rename{From: at("new"), To: at("old"), Hold: replaced.Inode})
	equal(t, "while it is held", u.liveness(block), Live)
	u.ok(&rpc.LetGo{Inode: replaced.Inode})
	equal(t, "afterwards", u.liveness(block), Freed)
}

func TestAnOlderVersionIsNamedById(t *testing.T) {
	u := newCluster(t).login(0)
	u.write("d/f", 1)
	u.ok(snap("d", "s"))
	u.ok(&rpc.Clone{From: byID(u.attr("d/.snapshot/s/f")), To: at("copy")})
	u.ok(rm("copy"))
	u.caller.Process++
	u.write("copy", 2)
	u.ok(rm("copy"))
	u.ok(&rpc.RestoreTrash{Path: []byte("/copy"), Deletion: u.attr(u.deletions()[0]).Inode})
	equal(t, "the size of what came back", u.attr("copy").Size, 1)
}
