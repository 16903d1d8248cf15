package namespace

import (
	"testing"

	"dfs/rpc"
)

func TestARecoveryFencesTheWriter(t *testing.T) {
	root, alice, bob := household(t)
	made := alice.ok(&rpc.Create{Ref: at("d/f"), Mode: 0o644, Parents: true, Lease: true})
	file, before := made.Attr.Inode, &made.Attr.Recoveries
	alice.ok(&rpc.Lease{Inode: file, Recoveries: before})
	equal(t, "leased", bob.ok(&rpc.Open{Ref: at("d/f")}).Leased, true)

	bob.fails(rpc.Code_ACCESS_DENIED, &rpc.RecoverLease{Ref: at("d/f")})
	root.fails(rpc.Code_IS_DIRECTORY, &rpc.RecoverLease{Ref: at("d")})
	after := &root.ok(&rpc.RecoverLease{Ref: at("d/f")}).Attr.Recoveries
	root.restart()
	checkRecords(t, root.State)
	equal(t, "leased", bob.ok(&rpc.Open{Ref: at("d/f")}).Leased, false)
	alice.fails(rpc.Code_BAD_DESCRIPTOR, appended(made.Attr, made.Grant, 10))
	alice.fails(rpc.Code_BAD_DESCRIPTOR, &rpc.Lease{Inode: file, Recoveries: before})
	alice.fails(rpc.Code_BAD_DESCRIPTOR, &rpc.Clear{Ref: at("d/f"), Recoveries: before})

	// The session's next writer gets the lease. That does not help the first.
	alice.ok(&rpc.Clear{Ref: at("d/f"), Recoveries: after})
	alice.ok(&rpc.Lease{Inode: file, Recoveries: after})
	alice.fails(rpc.Code_BAD_DESCRIPTOR, &rpc.Lease{Inode: file, Recoveries: before})
	alice.ok(&rpc.Commit{Inode: file, Release: true})

	// A writer is fenced also while it has no lease.
	root.ok(&rpc.RecoverLease{Ref: at("d/f")})
	alice.fails(rpc.Code_BAD_DESCRIPTOR, &rpc.Lease{Inode: file, Recoveries: after})
}
