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
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/internal/clock"
	"dfs/internal/disk"
	"dfs/internal/pki"
	"dfs/internal/wake"
	"dfs/nn/audit"
	"dfs/nn/editlog"
	"dfs/nn/namespace"
	"dfs/nn/repair"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// server is one running namenode.
type server struct {
	config   Config
	logger   *slog.Logger
	keys     *pki.Keys // nil in a one-machine cluster
	log      *editlog.Log[proposal]
	state    *sharedState
	endpoint *rpc.Endpoint
	hasher   hasher
	audit    *audit.Log // nil if there is none
	// keeper reads the state under its own lock, so it is never called under the state's.
	keeper *repair.Keeper
	// tending is held from when the keeper plans edits until they are logged.
	tending sync.Mutex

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

	clock    clock.Agreement
	steady   steadyClock
	requests *requestMetrics
	activity activity
}

// Run serves until ctx ends, or the namenode's disk fails.
func Run(ctx context.Context, config Config) error {
	config.FS, config.Logger = cmp.Or(config.FS, disk.OS), cmp.Or(config.Logger, slog.Default())
	if config.Ready != nil {
		config.Ready = sync.OnceFunc(config.Ready)
	}
	// The pause keeps a machine that diverges again and again from filling its disk with old logs.
	for pause := time.Duration(0); ; pause = min(max(2*pause, time.Minute), 24*time.Hour) {
		if err := runOnce(ctx, config); !errors.Is(err, errDiverged) {
			return err
		}
		old, err := editlog.Discard(config.log(config.endpoint()))
		if err != nil {
			return fmt.Errorf("%w, and its log could not be set aside: %w", errDiverged, err)
		}
		config.Logger.Error(errDiverged.Error()+", so it has stopped serving and will take their image", "kept", old, "pause", pause)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// runOnce serves from the log that is in the folder.
func runOnce(ctx context.Context, config Config) error {
	s, err := newServer(config)
	if err != nil {
		return err
	}
	listeners, bound, err := transport.Listen(config.Socket, config.Listen)
	if err != nil {
		return err
	}
	defer func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}()
	s.audit = audit.Open(config.AuditLog, s.logger)
	defer s.audit.Close()
	config.Advertise = cmp.Or(config.Advertise, bound.Address)
	if err := s.openLog(config.endpoint()); err != nil {
		return err
	}
	s.watch()
	if config.Ready != nil {
		config.Ready()
	}
	return s.serve(ctx, listeners)
}

func newServer(config Config) (*server, error) {
	config.FS, config.Logger = cmp.Or(config.FS, disk.OS), cmp.Or(config.Logger, slog.Default())
	s := &server{config: config, logger: config.Logger, state: &sharedState{state: namespace.New()}, started: make(chan struct{})}
	s.markStarted = sync.OnceFunc(func() { close(s.started) })
	s.hasher.wake = wake.New()
	s.trust.Store(new(revocations))
	s.requests = newRequestMetrics()
	s.keeper = repair.New(s.state, s.logger, time.Now())
	s.startSteadyClock()
	return s, s.openKeys()
}

func (s *server) openLog(endpoint *rpc.Endpoint) (err error) {
	defer s.startSteadyClock()
	s.endpoint = endpoint
	config := s.config.log(endpoint)
	config.Keys = s.keys.Wire()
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
		err = fmt.Errorf("%w: is the right disk mounted? If the log is lost, join again or, if no other namenode has it, run dfs admin restore", err)
	}
	if err == nil {
		s.log, err = editlog.Open(config, machine{s})
	}
	return err
}

func (s *server) serve(ctx context.Context, listeners []net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	// A leader that is stopping needs its Raft streams to hand over.
	raftCtx, endRaft := context.WithCancel(context.WithoutCancel(ctx))
	defer endRaft()
	grpcServer := transport.NewServer(s.keys.Wire(), transport.Takers{
		Session: func(stream *transport.ServerSession) { streams.Go(func() { s.serveSession(ctx, stream) }) },
		Raft:    func(stream *transport.RaftReceiver) { streams.Go(func() { s.log.ServeRaft(raftCtx, stream) }) },
	}, s.audit.ServerOptions()...)
	rpc.RegisterDatanodesServer(grpcServer, newDatanodeService(s))
	rpc.RegisterAdminServer(grpcServer, adminService{server: s})
	rpc.RegisterTrustServer(grpcServer, trustService{server: s})
	rpc.RegisterNamenodesServer(grpcServer, peerService{server: s})
	s.log.Register(grpcServer)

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
	group.Go(func() error { return s.awaitDivergence(ctx) })
	return group.Wait()
}
