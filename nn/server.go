package nn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/parallel"
	"dfs/internal/version"
	"dfs/internal/wake"
	"dfs/nn/activity"
	"dfs/nn/audit"
	"dfs/nn/clocks"
	"dfs/nn/compaction"
	"dfs/nn/datanodes"
	"dfs/nn/delegation"
	"dfs/nn/divergence"
	"dfs/nn/editlog"
	"dfs/nn/frontend"
	"dfs/nn/leader"
	"dfs/nn/metrics"
	"dfs/nn/peers"
	"dfs/nn/repair"
	"dfs/nn/replicated"
	"dfs/nn/restore"
	"dfs/nn/safemode"
	"dfs/nn/trust"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// server holds the parts of one running namenode.
type server struct {
	config   Config
	endpoint *rpc.Endpoint
	log      *editlog.Log[leader.Proposal] // nil until openLog has opened it
	state    *replicated.State
	keeper   *repair.Keeper
	// repairMu is held from when the keeper plans edits until they are logged.
	repairMu sync.Mutex

	// elected is the term that the log last gave this node. It may not serve yet, or may have ended.
	elected atomic.Pointer[term]
	// changed is raised when the leader, the members, the settings, the revocations or the time change.
	changed wake.Broadcast

	agreed     *clocks.Agreed
	steady     clocks.Steady
	restore    restore.Record
	trust      *trust.Node
	safeMode   *safemode.Node
	divergence *divergence.Node
	datanodes  datanodes.Records
	activity   *activity.Tracker
	requests   *metrics.Requests
	recalls    *delegation.Metrics
	compacted  *compaction.Metrics
	audit      *audit.Log // nil if there is none
}

func newServer(config Config) (*server, error) {
	config = config.withDefaults()
	keys, err := config.openKeys()
	if err != nil {
		return nil, err
	}
	s := &server{config: config, state: replicated.New(), safeMode: safemode.NewNode(config.Name), requests: metrics.NewRequests()}
	s.recalls, s.compacted = delegation.NewMetrics(), compaction.NewMetrics()
	members := func() []*rpc.NamenodeStatus { return s.log.Members() }
	s.keeper = repair.New(s.state, config.Logger, time.Now())
	s.agreed = clocks.NewAgreed(s.state, &s.changed, config.Logger)
	s.trust = trust.NewNode(trust.Config{
		Name: config.Name, Keys: keys, State: s.state, Restore: &s.restore, Now: s.agreed.Now, Namenodes: members, Changed: &s.changed,
	})
	s.divergence = &divergence.Node{
		Name: config.Name, State: s.state, Hasher: divergence.NewHasher(), Namenodes: members, Now: s.agreed.Now, Logger: config.Logger,
	}
	s.datanodes = datanodes.Records{State: s.state, Keeper: s.keeper, Agreed: s.agreed, Steady: &s.steady}
	s.activity = activity.New(s.keeper, s.safeMode.HasStarted)
	s.startSteadyClock()
	return s, nil
}

func (s *server) startSteadyClock() {
	s.state.Update(func(w replicated.Writer) { s.steady.Start(w.Namespace(), s.agreed.Now()) })
}

// openLog opens the edit log and replays it. If the folder has none, it makes one as the config says.
func (s *server) openLog(endpoint *rpc.Endpoint) (err error) {
	defer s.startSteadyClock() // after the replay
	s.endpoint = endpoint
	config := s.config.log(endpoint)
	config.Keys = s.trust.Keys.Wire()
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

// serve runs the services, the edit log and the background work, until ctx ends or one of them fails.
func (s *server) serve(ctx context.Context, listeners []net.Listener) error {
	group, ctx := parallel.WithContext(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	// A leader that is stopping needs its Raft streams to hand over.
	raftCtx, endRaft := context.WithCancel(context.WithoutCancel(ctx))
	defer endRaft()
	grpcServer := transport.NewServer(s.trust.Keys.Wire(), transport.Takers{
		Session: func(stream *transport.ServerSession) {
			streams.Go(func() { frontend.Serve(ctx, stream, stream.Peer, s.awaitFrontend) })
		},
		Raft: func(stream *transport.RaftReceiver) { streams.Go(func() { s.log.ServeRaft(raftCtx, stream) }) },
	}, s.audit.ServerOptions()...)
	rpc.RegisterDatanodesServer(grpcServer, s.newDatanodeService())
	rpc.RegisterAdminServer(grpcServer, newAdminService(s))
	rpc.RegisterTrustServer(grpcServer, trust.NewService(s.trust, s.leadingTrust))
	rpc.RegisterNamenodesServer(grpcServer, peers.Service{Own: s.ownReport})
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
		s.runBackground(ctx)
		return nil
	})
	group.Go(func() error { return s.awaitDivergence(ctx) })
	return group.Wait()
}

func (s *server) newDatanodeService() *datanodes.Service {
	return datanodes.NewService(datanodes.Config{
		Name: s.config.Name, State: s.state, Keeper: s.keeper, Clock: s.agreed, Trust: s.trust, Restore: &s.restore,
		Elected: s.log.Leader, Leading: s.leadingDatanodes, ClusterChanged: &s.changed, Logger: s.config.Logger,
	})
}

// ownReport describes this namenode to the leader.
func (s *server) ownReport() *rpc.NamenodeReport {
	report := &rpc.NamenodeReport{Name: s.config.Name, Time: time.Now().UnixNano(), Level: uint32(rpc.LatestLevel), Version: version.Number}
	report.Certificate = s.trust.Keys.Certificate()
	s.divergence.Hasher.Describe(report)
	return report
}

func (s *server) warnIfFailed(doing string, err error) {
	leader.WarnIfFailed(s.config.Logger, doing, err)
}
