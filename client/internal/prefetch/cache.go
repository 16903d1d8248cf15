package prefetch

import (
	"context"
	"sync"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

const (
	// patience is how long after a range was asked for a reader still waits for it.
	patience = 100 * time.Millisecond
	// After a whole idleTime with no read, the cache forgets everything. An entry of that age gives way to new ones.
	idleTime = 10 * time.Second
	// keepTime is how long an entry, or a directory that is not being read, is kept while others are read.
	keepTime = time.Minute
)

// Datanodes is where bytes come from. See datanodes.Set.
type Datanodes interface {
	RangeHolder(block uint64, location *rpc.Location) *rpc.Datanode
	ReadRanges(ctx context.Context, node *rpc.Datanode, ranges []*rpc.BlockRange, receive func(i int, data []byte))
}

// Config is what a Cache works with.
type Config struct {
	Neighbours Neighbours
	Datanodes  Datanodes
	// Memory is not yet in use. The cache takes at most a quarter of it.
	Memory *memory.Budget
	// Spawn runs work in a goroutine, for which its owner waits after the cache's context has ended.
	Spawn func(work func())
}

// Cache holds fetched bytes until they are read. A nil Cache holds none. It is safe for concurrent use.
type Cache struct {
	config Config
	ctx    context.Context
	limit  int64 // of store.cost

	mu       sync.Mutex // guards the rest; it is never held across a wait, or a call of Neighbours
	store    store
	policy   policy
	requests int // in flight
	stats    Stats
}

// New returns a cache that works until ctx ends.
func New(ctx context.Context, config Config) *Cache {
	c := &Cache{config: config, ctx: ctx, limit: config.Memory.Limit() / 4}
	config.Memory.SetReclaim(c.reclaim)
	config.Spawn(c.expire)
	return c
}

// Stats returns the counters.
func (c *Cache) Stats() Stats {
	if c == nil {
		return Stats{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Unused += c.store.unused
	return stats
}

// find returns the entry that may serve a reader's extent, or nil. The caller holds mu.
func (c *Cache) find(extent extents.Extent) *entry {
	if extent.Location == nil {
		return nil
	}
	return c.store.find(span{extent.Block, extent.BlockOffset, extent.Length})
}

// Holds says whether an extent's bytes are here, or on their way.
func (c *Cache) Holds(extent extents.Extent) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.find(extent) != nil
}

// Read copies an extent's bytes to p, if it has them all. It waits a short time for bytes that are on their way.
func (c *Cache) Read(ctx context.Context, extent extents.Extent, p []byte) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.find(extent)
	if e == nil {
		return false
	}
	if e.buffer == nil {
		c.await(ctx, e)
	}
	if e.buffer == nil {
		c.store.drop(e)
		return false
	}
	copy(p, e.buffer.Bytes[extent.BlockOffset-e.offset:][:extent.Length])
	e.served += extent.Length
	if e.served >= e.length {
		c.store.drop(e)
	}
	return true
}

// await waits for an entry's bytes. The caller holds mu, which is unlocked meanwhile.
func (c *Cache) await(ctx context.Context, e *entry) {
	if e.settled == nil {
		e.settled = make(chan struct{})
	}
	settled, late := e.settled, time.NewTimer(time.Until(e.asked.Add(patience)))
	defer late.Stop()
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-settled:
	case <-late.C:
	case <-ctx.Done():
	}
}

// reclaim gives all memory back, because a writer or read-ahead needs it.
func (c *Cache) reclaim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store.dropAll()
}

// expire drops what is not being used, until the cache's context ends.
func (c *Cache) expire() {
	defer c.reclaim()
	ticker := time.NewTicker(idleTime)
	defer ticker.Stop()
	for reads := uint64(0); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		if c.stats.Hits+c.stats.Misses == reads {
			c.store.dropAll()
			c.policy = policy{}
		}
		reads = c.stats.Hits + c.stats.Misses
		c.store.shrink(0, keepTime)
		c.policy.forgetIdle(keepTime)
		c.mu.Unlock()
	}
}
