package editlog

import (
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
)

// entryCache holds the newest entries in memory. Raft never reads entries from the disk:
// a member that needs older ones gets an image. The loop lock guards it.
//
// Invariant: it holds every entry that is synced and not yet applied.
type entryCache struct {
	*raft.MemoryStorage
	bytes int // the sizeOf all its entries
}

func newEntryCache() *entryCache { return &entryCache{MemoryStorage: raft.NewMemoryStorage()} }

// entryOverhead is roughly what an entry takes besides its data.
const entryOverhead = 160

func sizeOf(entries []*raftpb.Entry) (bytes int) {
	for _, entry := range entries {
		bytes += entryOverhead + len(entry.Data)
	}
	return bytes
}

func (c *entryCache) first() uint64 {
	index, _ := c.FirstIndex() // it cannot fail in a MemoryStorage
	return index
}

func (c *entryCache) last() uint64 {
	index, _ := c.LastIndex() // it cannot fail in a MemoryStorage
	return index
}

// from returns the entries from an index that is at least first.
func (c *entryCache) from(index uint64) []*raftpb.Entry {
	if index > c.last() {
		return nil
	}
	entries, _ := c.Entries(index, c.last()+1, math.MaxUint64)
	return entries
}

func (c *entryCache) add(entries []*raftpb.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	c.bytes += sizeOf(entries) - sizeOf(c.from(entries[0].GetIndex()))
	return c.Append(entries)
}

// trim drops applied entries if the cache has more than limit bytes, down to three quarters of that.
func (c *entryCache) trim(applied uint64, limit int) error {
	if c.bytes <= limit || applied < c.first() {
		return nil
	}
	var upTo uint64
	for entries := c.from(c.first()); upTo < applied && c.bytes > limit*3/4; entries = entries[1:] {
		upTo = entries[0].GetIndex()
		c.bytes -= sizeOf(entries[:1])
	}
	return c.Compact(upTo)
}

// dropFirst drops the log's very first entry once it is applied, so that an empty member
// gets an image. It may have been emptied because its state diverged, and replaying the
// same entries could make it diverge again.
func (c *entryCache) dropFirst(applied uint64) error {
	if applied == 0 || c.first() > 1 {
		return nil
	}
	c.bytes -= sizeOf(c.from(1)[:1])
	return c.Compact(1)
}

// restart drops every entry, to go on from an image.
func (c *entryCache) restart(image store.Header) error {
	c.bytes = 0
	return c.ApplySnapshot(snapshotOf(image))
}
