package web

import (
	"context"
	"sync/atomic"
	"time"

	"dfs/client"
	"dfs/rpc"
)

const (
	namenodesLifetime = 5 * time.Second
	// namenodesTimeout is short, because the earlier list will do while no namenode leads.
	namenodesTimeout = time.Second
)

// Namenodes knows the web servers of the namenodes. Its methods may be called concurrently.
type Namenodes struct {
	dfs   *client.Client
	known atomic.Pointer[namenodeList]
}

type namenodeList struct {
	urls    []string
	expires time.Time
}

// URLs returns their base URLs, also of those that are down. The caller must not change the list.
func (n *Namenodes) URLs(ctx context.Context) []string {
	known := n.known.Load()
	if known == nil {
		known = new(namenodeList)
	}
	if time.Now().Before(known.expires) {
		return known.urls
	}
	ctx, cancel := context.WithTimeout(ctx, namenodesTimeout)
	defer cancel()
	status, err := n.dfs.Admin().Status(ctx, &rpc.Empty{})
	if err != nil {
		return known.urls
	}
	fresh := &namenodeList{expires: time.Now().Add(namenodesLifetime)}
	for _, node := range status.Namenodes {
		if node.Http != "" {
			fresh.urls = append(fresh.urls, node.Http)
		} else if node.Live {
			fresh.expires = time.Time{} // the leader is about to hear its URL
		}
	}
	n.known.Store(fresh)
	return fresh.urls
}
