package nn

import (
	"context"
	"sync/atomic"
	"time"

	"dfs/nn/compaction"
	"dfs/nn/datanodes"
	"dfs/nn/delegation"
	"dfs/nn/divergence"
	"dfs/nn/frontend"
	"dfs/nn/leader"
	"dfs/nn/peers"
	"dfs/nn/restore"
	"dfs/nn/safemode"
	"dfs/nn/trust"
	"dfs/nn/upgrade"
	"dfs/rpc"
)

// term holds the parts that last for one period of leading.
type term struct {
	*leader.Term
	// serving is set once beginTerm has succeeded.
	serving atomic.Bool

	restore     *restore.Check
	trust       *trust.Leader
	safeMode    *safemode.Leader
	peers       *peers.Reports
	comparison  *divergence.Comparison
	upgrade     *upgrade.Leader
	delegations *delegation.Table
	frontend    *frontend.Frontend
	datanodes   *datanodes.Leader
	compactor   *compaction.Compactor
}

func (s *server) newTerm(number uint64, lastLed time.Time) *term {
	logger := s.config.Logger
	t := &term{Term: leader.NewTerm(number, s.log, s.state, func(edit *rpc.Edit) { s.steady.Stamp(edit, s.agreed.Now()) })}
	beginLineage := func(edit *rpc.Edit) error { return s.beginLineage(t, edit) }
	t.restore = restore.NewCheck(t.Term, restore.Config{
		State: s.state, Record: &s.restore, MayConnect: s.trust.DatanodeMayConnect, Changed: &s.changed, Logger: logger,
	})
	t.trust = s.trust.Lead(t.Term, t.restore, s.log, s.endpoint.Address)
	t.safeMode = &safemode.Leader{
		Node: s.safeMode, Log: t.Term, State: s.state, Blocks: s.keeper, Restore: t.restore,
		Acceptor: restore.Acceptor{Check: t.restore, Trust: t.trust, BeginLineage: beginLineage},
	}
	t.peers = peers.NewReports(s.config.Name, s.ownReport)
	t.comparison = s.divergence.Lead(t.Term, t.peers.Of)
	t.upgrade = &upgrade.Leader{
		Term: t.Term, State: s.state, Restore: t.restore, BeginLineage: beginLineage, Logger: logger,
		Namenodes: func() []*rpc.NamenodeStatus { return s.namenodes(t) }, Datanodes: s.keeper.Nodes,
	}
	t.delegations = delegation.NewTable(s.recalls)
	var earlierHoldersExpire time.Time
	if s.state.Level() >= delegation.FirstLevel {
		earlierHoldersExpire = lastLed.Add(delegation.Lifetime)
	}
	t.frontend = frontend.New(frontend.Config{
		Delegations: t.delegations, EarlierHoldersExpire: earlierHoldersExpire,
		Term: t.Term, Log: s.log, State: s.state, Trust: t.trust, SafeMode: t.safeMode, Blocks: s.keeper, Clock: s.agreed,
		ExpireIfShared: t.restore.ExpireIfShared, ClusterChanged: &s.changed, Activity: s.activity, Observe: s.requests.Observe, Logger: logger,
	})
	t.datanodes = &datanodes.Leader{Term: t.Term, Restore: t.restore, Trust: t.trust, RaiseLevel: t.upgrade.RaiseLevel}
	t.compactor = compaction.New(compaction.Config{
		Log: t.Term, State: s.state, Blocks: s.keeper, Now: s.agreed.Now, Metrics: s.compacted, Logger: logger,
		Allowed: func() bool { return t.mayRepair() && t.safeMode.Current() == rpc.SafeMode_SAFE_MODE_OFF },
	})
	return t
}

// beginTerm logs what must come before anything else of a term, and then lets the term serve.
func (s *server) beginTerm(t *term) error {
	if err := t.LogEpoch(s.config.Cluster); err != nil {
		return err
	}
	if err := t.upgrade.RaiseLevel(); err != nil {
		return err
	}
	if err := t.trust.Establish(); err != nil {
		return err
	}
	s.keeper.Lead(t.Position())
	t.serving.Store(true)
	s.changed.Raise()
	return nil
}

// beginLineage logs an accepted restore or a rollback. No edit that the keeper planned before it is logged after it.
func (s *server) beginLineage(t *term, edit *rpc.Edit) error {
	s.repairMu.Lock()
	defer s.repairMu.Unlock()
	if err := t.Commit(edit); err != nil {
		return err
	}
	s.keeper.Lead(t.Position())
	s.changed.Raise()
	return nil
}

// mayRepair says whether the leader may copy replicas, and delete anything.
func (t *term) mayRepair() bool {
	return t.safeMode.AllowsRepair() && t.serving.Load() && !t.comparison.Split()
}

// leading returns the term that this namenode serves in, or nil.
func (s *server) leading() *term {
	if t := s.elected.Load(); t != nil && t.serving.Load() {
		return t
	}
	return nil
}

func (s *server) leadingTrust() *trust.Leader {
	if t := s.leading(); t != nil {
		return t.trust
	}
	return nil
}

func (s *server) leadingDatanodes() *datanodes.Leader {
	if t := s.leading(); t != nil {
		return t.datanodes
	}
	return nil
}

// awaitFrontend gives an election a moment to end, so that a client is served as soon as it has.
func (s *server) awaitFrontend(ctx context.Context) (*frontend.Frontend, error) {
	t, err := s.awaitLead(ctx, time.Second)
	if err != nil {
		return nil, err
	}
	return t.frontend, nil
}

// awaitLead waits until this namenode serves as the leader, for at most limit.
func (s *server) awaitLead(ctx context.Context, limit time.Duration) (*term, error) {
	timeout := time.After(limit)
	for {
		changed := s.changed.Next()
		if t := s.leading(); t != nil {
			return t, nil
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, leader.ErrNotLeader
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
