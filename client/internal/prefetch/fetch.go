package prefetch

import (
	"slices"
	"time"

	"dfs/client/internal/extents"
	"dfs/rpc"
)

const (
	maxRequests = 64 // in flight
	// minBatch is the least free memory, and the least credit, that is worth a fetch.
	minBatch = 2 * MaxFile
	// maxExtents is the most that a file may have to be fetched.
	maxExtents = 8
)

// request is what one datanode is asked for.
type request struct {
	node    *rpc.Datanode
	ranges  []*rpc.BlockRange
	entries []*entry // one for each range
}

// batch is the requests that fill a window once. All of them together keep to the bounds of one.
type batch struct {
	asked    time.Time
	room     int64 // the cost that may still be added
	ranges   int
	requests []*request
}

// NoteRead tells the cache that a descriptor of a small file is about to be read for the first
// time, at an extent. The cache may start to fetch the file's neighbours. It does not wait for them.
func (c *Cache) NoteRead(inode uint64, extent extents.Extent) {
	if c == nil {
		return
	}
	d, window := c.noteRead(c.config.Neighbours.Directory(inode), inode, extent)
	if d == nil {
		return
	}
	files := c.config.Neighbours.Neighbours(inode, window, window >= payingWindow)
	for _, r := range c.plan(d, window, files) {
		c.config.Spawn(func() { c.fetch(r) })
	}
}

// noteRead returns the directory and its window, if the window should be filled now.
func (c *Cache) noteRead(id, inode uint64, extent extents.Extent) (*directory, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hit := c.find(extent) != nil
	if hit {
		c.stats.Hits++
	} else {
		c.stats.Misses++
	}
	if id == 0 {
		return nil, 0
	}
	d := c.policy.noteRead(id, inode, span{length: extent.Length}.cost(), hit)
	if d == nil || c.policy.credit() < minBatch || c.requests >= maxRequests {
		return nil, 0
	}
	// A shuffled read of more than fits will want every entry in the end, and gains nothing if one replaces another.
	age := idleTime
	if c.policy.hitRate > steadyRate {
		age = 0
	}
	c.store.shrink(c.limit-min(int64(d.window)*fileShare, c.limit/4), age)
	if c.room() < minBatch {
		return nil, 0
	}
	return d, d.window
}

// room returns the cost that new entries may have. The caller holds mu.
func (c *Cache) room() int64 {
	free := c.config.Memory.Limit() - c.config.Memory.Used() + c.store.arrived
	return min(c.limit, free) - c.store.cost
}

// plan adds entries for the files that the window lacks, and returns the requests that will fill them.
func (c *Cache) plan(d *directory, window int, files []File) []*request {
	c.mu.Lock()
	defer c.mu.Unlock()
	windowLeft := int64(window) * fileShare
	b := batch{asked: time.Now(), room: min(c.room(), c.policy.credit(), windowLeft)}
	room, whole := b.room, len(files) < window
	ahead := 0 // files that are here or on their way
	for _, file := range files {
		cost := costOf(file.Layout)
		if cost == 0 || c.policy.wasRead(file) {
			continue
		}
		windowLeft -= cost
		if windowLeft < 0 || !c.addFile(&b, file.Layout) {
			whole = false
			break
		}
		ahead++
	}
	d.filled(max(b.ranges, int((room-b.room)/fileShare)), ahead, whole)
	return b.requests
}

// costOf returns the cost of a file's extents, or 0 if the file is not one to fetch.
func costOf(layout *rpc.Layout) (cost int64) {
	if len(layout.GetExtents()) > maxExtents || len(layout.GetLocations()) < len(layout.GetExtents()) {
		return 0
	}
	left := uint64(MaxFile)
	for _, extent := range layout.GetExtents() {
		if extent.Length == 0 || extent.Length > left {
			return 0
		}
		left -= extent.Length
		cost += span{length: extent.Length}.cost()
	}
	return cost
}

// addFile adds the extents that the store lacks to a batch. It returns false if the batch is full. The caller holds mu.
func (c *Cache) addFile(b *batch, layout *rpc.Layout) bool {
	for i, extent := range layout.Extents {
		wanted, location := span{extent.Block, extent.BlockOffset, extent.Length}, layout.Locations[i]
		if c.store.find(wanted) != nil {
			continue
		}
		if wanted.cost() > b.room || b.ranges == rpc.MaxRanges {
			return false
		}
		node := c.config.Datanodes.RangeHolder(extent.Block, location)
		if node == nil {
			continue
		}
		at := slices.IndexFunc(b.requests, func(r *request) bool { return r.node.GetName() == node.GetName() })
		if at < 0 {
			if c.requests >= maxRequests {
				return false
			}
			at, b.requests = len(b.requests), append(b.requests, &request{node: node})
			c.requests++
		}
		r := b.requests[at]
		r.ranges = append(r.ranges, &rpc.BlockRange{Block: wanted.block, Offset: wanted.offset, Length: wanted.length, Token: location.GetToken()})
		r.entries = append(r.entries, c.store.add(wanted, b.asked))
		b.room -= wanted.cost()
		b.ranges++
		c.policy.spent += wanted.cost()
	}
	return true
}

// fetch makes a request, and fills or drops each of its entries.
func (c *Cache) fetch(r *request) {
	rest := 0 // the first entry that has been neither filled nor dropped
	c.config.Datanodes.ReadRanges(c.ctx, r.node, r.ranges, func(i int, data []byte) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dropEach(r.entries[rest:i])
		c.receive(r.entries[i], data)
		rest = i + 1
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropEach(r.entries[rest:])
	c.requests--
}

// The callers of the methods below hold mu.

func (c *Cache) dropEach(entries []*entry) {
	for _, e := range entries {
		c.store.drop(e)
	}
}

// receive keeps an entry's bytes, if they are still wanted and there is memory for them.
func (c *Cache) receive(e *entry, data []byte) {
	c.stats.Fetched += e.length
	if e.place != nil {
		if buffer := c.config.Memory.TrySpare(len(data)); buffer != nil {
			copy(buffer.Bytes, data)
			c.store.fill(e, buffer)
			return
		}
	}
	c.stats.Unused += e.length
	c.store.drop(e)
}
