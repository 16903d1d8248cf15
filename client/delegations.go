package client

import (
	"cmp"
	"context"
	"sync"

	"dfs/client/internal/dircache"
	"dfs/client/internal/memory"
	"dfs/client/internal/prefetch"
	"dfs/client/internal/session"
)

// delegations owns a client's cache of directories, and its goroutines. The methods do nothing on nil.
type delegations struct {
	cache      *dircache.Cache
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

func newDelegations(memoryLimit int64) *delegations {
	return &delegations{cache: dircache.New(cmp.Or(memoryLimit, memory.DefaultLimit) / 8)}
}

func (d *delegations) start(s *session.Session) {
	if d == nil {
		return
	}
	var ctx context.Context
	ctx, d.stop = context.WithCancel(context.Background())
	d.cache.Use(s)
	d.goroutines.Go(func() { d.cache.Run(ctx) })
}

// leave gives the delegations back, if the socket takes that before ctx ends. Close the session next, and then call wait.
func (d *delegations) leave(ctx context.Context) {
	if d == nil {
		return
	}
	d.stop()
	ctx, sent := context.WithCancel(ctx)
	d.goroutines.Go(func() {
		defer sent()
		d.cache.Leave()
	})
	<-ctx.Done()
}

func (d *delegations) wait() {
	if d != nil {
		d.goroutines.Wait()
	}
}

// CacheStats counts what Config.Delegations has saved.
type CacheStats struct {
	dircache.Stats
	Prefetch prefetch.Stats
}

// CacheStats returns zeros for a client without Config.Delegations.
func (c *Client) CacheStats() CacheStats {
	if c.delegations == nil {
		return CacheStats{}
	}
	return CacheStats{c.delegations.cache.Stats(), c.files.PrefetchStats()}
}

// RoundTrips returns how often the client has asked the namenode and the datanodes, and waited for the answer.
func (c *Client) RoundTrips() (namenode, datanodes uint64) {
	return c.session.RoundTrips(), c.meter.Requests.Load()
}
