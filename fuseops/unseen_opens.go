package fuseops

import (
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// isUnseen says that a caller is outside the mount's pid namespace, as when the mount runs in
// a container. The kernel gives all such callers the pid 0, so the mount cannot tell them apart.
func isUnseen(caller fuse.Caller) bool { return caller.Pid == 0 }

// unseenOpens keeps the opens of unseen callers up to date without ESTALE, because retryTable cannot
// recognise their retries. From the first lookup by such a caller on, the kernel may not cache the name
// of a regular file. Every open then follows a lookup of its own, as a retry does.
type unseenOpens struct {
	// oldNamesExpire is when the names that were cached before that are gone. It is 0 until then.
	oldNamesExpire atomic.Int64
	// uncached has the nodes that have been looked up meanwhile.
	uncached *expiringCache[uint64, bool]
}

func newUnseenOpens() *unseenOpens {
	return &unseenOpens{uncached: newExpiringCache[uint64, bool](2 * cacheTime)}
}

// noteLookup must come before a lookup is answered.
func (u *unseenOpens) noteLookup(by fuse.Caller) {
	if isUnseen(by) {
		u.oldNamesExpire.CompareAndSwap(0, int64(after(2*cacheTime)))
	}
}

// nameTime returns how long the kernel may cache the name of a regular file that it is about to get.
func (u *unseenOpens) nameTime(node uint64) time.Duration {
	expire := instant(u.oldNamesExpire.Load())
	if expire == 0 {
		return cacheTime
	}
	if !expire.passed() {
		u.uncached.put(node, true)
	}
	return 0
}

// followsLookup says that the kernel cannot have opened a node by a cached name.
func (u *unseenOpens) followsLookup(node uint64) bool {
	uncached, _ := u.uncached.get(node)
	expire := instant(u.oldNamesExpire.Load())
	return uncached || expire != 0 && expire.passed()
}
