// Package nn is the namenode. It ties three parts together, and serves them to
// clients, datanodes and admins:
//
//   - namespace is the state, which only logged edits change;
//   - editlog makes edits durable, and the same on every namenode;
//   - repair knows where replicas are, and keeps every block at its target.
//
// A change is checked for who sent it, logged, applied, and only then answered,
// so a query never sees what a power cut could undo. File data never comes here,
// and a namenode never dials a datanode.
package nn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/internal/disk"
	"dfs/internal/pki"
	"dfs/nn/editlog"
	"dfs/nn/namespace"
	"dfs/nn/repair"
	"dfs/rpc"
)

// server is one running namenode.
type server struct {
	config   Config
	logger   *slog.Logger
	keys     *pki.Keys // nil in a one-machine cluster
	log      *editlog.Log[proposal]
	state    *sharedState
	endpoint *rpc.Endpoint
	// keeper reads the state under its own lock, so it is never called under the state's.
	keeper *repair.Keeper

	// elected is the term that the log last gave this node; it may have ended.
	elected atomic.Pointer[term]
	// news tells streams that the leader, the settings or the members have changed.
	news signal
	// started is closed once the blocks have been reported, or an admin stops waiting.
	// A namenode that was ready as a follower stays ready as a leader.
	started     chan struct{}
	markStarted func()
	diskLow     atomic.Bool
	trust       atomic.Pointer[revocations]
}

// Run serves until ctx ends, or the namenode's disk fails.
func Run(ctx context.Context, config Config) error {
	if config.FS == nil {
		config.FS = disk.OS
	}
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	s := &server{config: config, logger: config.Logger, state: &sharedState{state: namespace.New()}, started: make(chan struct{})}
	s.markStarted = sync.OnceFunc(func() { close(s.started) })
	s.trust.Store(new(revocations))
	s.keeper = repair.New(s.state, s.logger, time.Now())

	if err := s.openKeys(); err != nil {
		return err
	}

	listeners, endpoint, err := rpc.Listen(config.Socket, config.Listen)
	if err != nil {
		return err
	}
	defer func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}()
	if config.Advertise != "" {
		endpoint.Address = config.Advertise
	}
	s.endpoint = endpoint
	if err := s.openLog(); err != nil {
		return err
	}
	if config.Ready != nil {
		config.Ready()
	}
	return s.serve(ctx, listeners)
}

func (s *server) openLog() (err error) {
	config := editlog.Config{
		FS:       s.config.FS,
		Dir:      filepath.Join(s.config.Dir, "edits"),
		Name:     s.config.Name,
		Endpoint: s.endpoint,
		Peers:    s.config.Peers,
		Keys:     s.keys.Wire(),
		Logger:   s.logger,
	}
	s.log, err = editlog.Open(config, machine{s})
	if !errors.Is(err, editlog.ErrNoLog) {
		return err
	}
	switch {
	case s.config.Create:
		err = editlog.Create(config)
	case s.config.Join:
		err = editlog.Join(config)
	default:
		err = fmt.Errorf("%w: is the right disk mounted? If the folder is lost, restore it from a backup", err)
	}
	if err == nil {
		s.log, err = editlog.Open(config, machine{s})
	}
	return err
}

func (s *server) serve(ctx context.Context, listeners []net.Listener) error {
	grpcServer := rpc.NewServer(s.keys.Wire())
	rpc.RegisterNamenodeServer(grpcServer, sessionService{server: s})
	rpc.RegisterDatanodesServer(grpcServer, datanodeService{server: s})
	rpc.RegisterAdminServer(grpcServer, adminService{server: s})
	rpc.RegisterTrustServer(grpcServer, trustService{server: s})
	s.log.Register(grpcServer)

	group, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		group.Go(func() error {
			if err := grpcServer.Serve(listener); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	group.Go(func() error {
		defer grpcServer.Stop()
		return s.log.Run(ctx)
	})
	group.Go(func() error {
		s.keepHouse(ctx)
		return nil
	})
	return group.Wait()
}
