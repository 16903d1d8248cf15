package fuseops

import (
	"sync/atomic"
	"time"

	"dfs/rpc"
)

// statxCache keeps the attributes that lookups and listings have just fetched. Their replies have
// no room for a birth time, so the kernel follows each with a STATX if a program wants one, as stat
// and every Rust or Node program do. The cache saves that request its round trip.
//
// An entry serves once, and only if nothing has changed or been opened through the mount since it was asked for.
type statxCache struct {
	inUse   atomic.Bool // nothing is kept before the first STATX
	entries *expiringCache[fileID, fetchedAttr]
}

type fileID struct {
	inode    uint64
	snapshot uint32
}

type fetchedAttr struct {
	attr    *rpc.Attr
	changes uint64 // kernel.Device.Changes, before the request
}

func newStatxCache() *statxCache {
	return &statxCache{entries: newExpiringCache[fileID, fetchedAttr](cacheTime)}
}

// attrKeeper keeps the attributes of one reply of the namenode. Its zero keeps none.
type attrKeeper struct {
	cache   *statxCache
	changes uint64
}

// keeperForStatx must be called before the request whose attributes are to be kept.
func (fs *FS) keeperForStatx() attrKeeper {
	if !fs.statx.inUse.Load() {
		return attrKeeper{}
	}
	if changes, over := fs.device.Changes(); over {
		return attrKeeper{fs.statx, changes}
	}
	return attrKeeper{}
}

func (k attrKeeper) keep(attr *rpc.Attr) {
	if k.cache != nil && attr != nil {
		k.cache.entries.put(fileID{attr.Inode, attr.Snapshot}, fetchedAttr{attr, k.changes})
	}
}

// keptAttr returns what is kept for a node, and how long that holds. The time is 0 if there is nothing.
func (fs *FS) keptAttr(n *node) (*rpc.Attr, time.Duration) {
	fs.statx.inUse.Store(true)
	kept, left := fs.statx.entries.get(fileID{n.inode, n.snapshot})
	if changes, _ := fs.device.Changes(); left == 0 || changes != kept.changes {
		return nil, 0
	}
	return kept.attr, min(left, fs.attrTime(kept.attr))
}

func (c *statxCache) forget(n *node) { c.entries.remove(fileID{n.inode, n.snapshot}) }
