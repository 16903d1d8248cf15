package client

import (
	"context"

	"dfs/client/internal/openfile"
	"dfs/client/internal/prefetch"
)

// UseNeighbours gives a new client a table of open files that prefetches by a test's own directories.
func (c *Client) UseNeighbours(neighbours prefetch.Neighbours) (stats func() prefetch.Stats) {
	_ = c.files.Close(context.Background())
	c.files = openfile.NewTable(openfile.Config{Session: c.session, Pool: c.pool, Meter: c.meter, Logger: c.config.Logger, Neighbours: neighbours})
	return c.files.PrefetchStats
}
