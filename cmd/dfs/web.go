package main

import (
	"context"

	"dfs/internal/monitor"
	"dfs/internal/parallel"
	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/web"
	"dfs/web/pages"
	"dfs/web/webhdfs"
)

// withWeb runs a node, and its web server beside it. The web server stops first,
// so that it can still end its session.
func (node server) withWeb(ctx context.Context, keys *pki.Keys, onNamenodes func([]*rpc.Endpoint), run func(ctx context.Context, url string) error) error {
	site, err := web.Listen(web.Config{Node: node.Node, Keys: keys, Logger: node.logger, OnNamenodes: onNamenodes})
	if err != nil {
		return err
	}
	webhdfs.Register(site)
	pages.Register(site)
	node.monitor.Routes(site.Mux)
	monitor.Profiles(site.Mux, site.Client.Trust(), web.HeaderToken)

	nodeCtx, stopNode := context.WithCancel(context.WithoutCancel(ctx))
	siteCtx, stopSite := context.WithCancel(ctx)
	both := parallel.New()
	both.Go(func() error {
		defer stopNode()
		return site.Serve(siteCtx)
	})
	both.Go(func() error {
		defer stopSite()
		return run(nodeCtx, site.URL)
	})
	return both.Wait()
}
