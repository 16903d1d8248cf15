package namespace

import (
	"testing"

	"dfs/rpc"
)

func TestASessionWideLockKeepsOnlyOtherSessionsOut(t *testing.T) {
	c := newCluster(t)
	one, two := c.login(0), c.login(0)
	file := one.ok(touch("/f")).Attr
	lock := func(kind rpc.Lock_Kind, scope rpc.Lock_Scope) *rpc.SetLock {
		return &rpc.SetLock{Ref: byID(file), Lock: &rpc.Lock{Kind: kind, Scope: scope, Owner: 5}}
	}
	shared, unlock := lock(rpc.Lock_SHARED, rpc.Lock_OWNER), lock(rpc.Lock_UNLOCK, rpc.Lock_OWNER)
	for _, scope := range []rpc.Lock_Scope{rpc.Lock_CACHED, rpc.Lock_SHARED_MEMORY} {
		one.ok(shared)
		two.ok(shared)
		one.fails(rpc.Code_LOCKED, lock(rpc.Lock_EXCLUSIVE, scope))
		two.ok(unlock)
		one.ok(lock(rpc.Lock_EXCLUSIVE, scope))
		c.restart()
		equal(t, "has a cached lock", c.CachedLockHolder(file.Inode) != 0, scope == rpc.Lock_CACHED)
		two.fails(rpc.Code_LOCKED, shared)
		two.ok(&rpc.SetLock{Ref: byID(file), Lock: &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Flock: true}})

		one.ok(lock(rpc.Lock_UNLOCK, scope))
		two.ok(lock(rpc.Lock_EXCLUSIVE, rpc.Lock_OWNER)) // the first shared lock was replaced
		two.ok(unlock)

		one.ok(lock(rpc.Lock_EXCLUSIVE, scope))
		one.ok(lock(rpc.Lock_EXCLUSIVE, rpc.Lock_OWNER))
		one.ok(lock(rpc.Lock_UNLOCK, scope))
		two.fails(rpc.Code_LOCKED, shared) // this one was handed back
		one.ok(unlock)
	}
}

func TestACommitMayNameItsVersion(t *testing.T) {
	c := newCluster(t)
	u := c.login(0)
	leased := u.ok(&rpc.Lease{Inode: u.ok(touch("/f")).Attr.Inode, Block: rpc.Lease_FRESH, InTurn: true})
	equal(t, "has a holder", c.LeaseHolder(leased.Attr.Inode) != 0, true)
	commit := appended(leased.Attr, leased.Grant, 5)
	commit.Version = new(leased.Attr.Version + 1)
	u.fails(rpc.Code_CONFLICT, commit)
	commit.Version = &leased.Attr.Version
	equal(t, "size", u.ok(commit).Attr.Size, 5)
}
