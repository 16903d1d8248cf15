// Package dircache answers queries from the directories that the leading namenode has delegated to
// this client. Package nn/delegation has the leader's half of the rules.
//
// Invariants:
//   - Only the leader's notices fill or change the cache, in the order of the stream, and before
//     any reply that came with or after them is delivered. Replies never do.
//   - It answers only while its timer runs, and forgets everything when the stream ends.
//   - Obeying a notice waits for nothing, so a recall is always answered.
//   - It answers for a user only what the namenode would. In any doubt, it asks.
package dircache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dfs/client/internal/session"
	"dfs/internal/retry"
	"dfs/internal/wake"
	"dfs/rpc"
)

// readingTime is for how long after an open new delegations come with their files' layouts.
const readingTime = time.Second

// Session is what a Cache needs of the connection to the namenode. See session.Session.
type Session interface {
	Start(ctx context.Context, request *rpc.Request) session.Call
	Ping()
}

// Stats counts what a Cache has done, and what it holds.
type Stats struct {
	Hits, Misses uint64 // queries that it answered, and those that it had to send
	Recalls      uint64
	Directories  int
	Bytes        int64 // an estimate
}

// Cache holds a client's delegations. It is safe for concurrent use, and is a session.Holder.
type Cache struct {
	session Session
	now     func() instant
	active  wake.Signal // wakes Run
	hits    atomic.Uint64
	misses  atomic.Uint64
	nodes   datanodeNames

	mu       sync.Mutex // guards the rest
	store    *store
	timer    timer
	users    users
	openedAt instant
	recalls  uint64
	// endedStreams counts the calls of Forget.
	endedStreams uint64
	// What the next report must say.
	seen, reported uint64
	evicted        []uint64
	leaving        bool
}

// New returns an empty cache that holds up to about limit bytes.
func New(limit int64) *Cache {
	return &Cache{now: bootTime, active: wake.New(), store: newStore(limit), users: users{}}
}

// Use gives the cache the session whose Holder it is. Call it once, before any method but those of a Holder.
func (c *Cache) Use(session Session) { c.session = session }

// Do answers a Stat, an Open or a List from memory, if it can. Any other request is just sent.
// A reply is the caller's own, and is as new as the namenode's would be.
func (c *Cache) Do(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	if !isCacheable(ctx, request) {
		return c.Ask(ctx, request)
	}
	if reply := c.answer(callerOf(ctx, request), request); reply != nil {
		c.hits.Add(1)
		if reply.Error != nil {
			return nil, reply.Error
		}
		return reply, nil
	}
	c.misses.Add(1)
	return c.Ask(ctx, request)
}

// Ask sends a request. With a Stat, an Open or a List it asks for the delegations that would have answered it.
func (c *Cache) Ask(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	if !isCacheable(ctx, request) {
		return session.WaitOrAbandon(ctx, c.session.Start(ctx, request))
	}
	caller := keyOf(callerOf(ctx, request))
	stream := c.addWish(request)
	call := c.session.Start(ctx, request)
	reply, err := session.WaitOrAbandon(ctx, call)
	if viewer := call.Viewer(); viewer != nil {
		c.mu.Lock()
		if stream == c.endedStreams { // the next stream may have another certificate
			c.users.learn(caller, viewer)
		}
		c.mu.Unlock()
	}
	return reply, err
}

// addWish returns endedStreams, as it is before the request is sent.
func (c *Cache) addWish(request *rpc.Request) (stream uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	reading, opening := c.openedAt != 0 && now.since(c.openedAt) < readingTime, request.GetOpen() != nil
	c.noteOpen(request, now)
	c.timer.wantRenewal(now)
	request.SetWish(&rpc.Wish{Layouts: reading || opening, Nearby: reading && opening})
	return c.endedStreams
}

func callerOf(ctx context.Context, request *rpc.Request) *rpc.Caller {
	if request.Caller != nil {
		return request.Caller
	}
	return session.CallerOf(ctx)
}

func isCacheable(ctx context.Context, request *rpc.Request) bool {
	if caller := callerOf(ctx, request); caller != nil && caller.Token != nil {
		return false // only the namenode knows whether a token still holds
	}
	if open := request.GetOpen(); open != nil {
		return open.Access&unix.W_OK == 0 // a writer must hear of quotas
	}
	return request.GetStat() != nil || request.GetList() != nil
}

// noteOpen is told of each query, once. The caller holds mu.
func (c *Cache) noteOpen(request *rpc.Request, now instant) {
	if request.GetOpen() != nil {
		c.openedAt = now
	}
}

// Run renews the timer while the delegations are in use, until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	for {
		select {
		case <-c.active:
		case <-ctx.Done():
			return
		}
		for inUse := true; inUse; {
			if retry.Sleep(ctx, renewInterval) != nil {
				return
			}
			c.mu.Lock()
			now := c.now()
			inUse = c.timer.staysInUse(now)
			due := inUse && len(c.store.directories) > 0
			c.timer.due = c.timer.due || due
			c.mu.Unlock()
			if due {
				c.session.Ping()
			}
		}
	}
}

// Leave ends the use of delegations, and tells the leader, so that no change waits for them.
func (c *Cache) Leave() {
	c.mu.Lock()
	used := c.timer.asked != 0
	c.leaving, c.timer = true, timer{}
	c.mu.Unlock()
	if used {
		c.session.Ping()
	}
}

// Stats returns the counters.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Hits: c.hits.Load(), Misses: c.misses.Load(), Recalls: c.recalls, Directories: len(c.store.directories), Bytes: c.store.bytes}
}
