package nn

import (
	"context"
	"slices"
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/internal/tune"
	"dfs/nn/divergence"
	"dfs/nn/namespace"
	"dfs/nn/peers"
	"dfs/nn/repair"
	"dfs/nn/replicated"
	"dfs/rpc"
)

const (
	// checkInterval is how often sessions, the namespace's jobs, the members and the disk are looked at.
	checkInterval = 250 * time.Millisecond
	// noticeableDelay is the delay of the log from which clients are told that they must wait. Together
	// with checkInterval, it stays well under the second of silence after which they hang up.
	noticeableDelay = 200 * time.Millisecond
	// maxJobPause keeps the namespace's jobs moving on a disk whose syncs are slow.
	maxJobPause = 30 * time.Millisecond
	// manyBlocks is how many blocks make the namespace most of a namenode's memory.
	manyBlocks = 2_000_000
)

// runBackground does all that a namenode does without being asked, until ctx ends.
func (s *server) runBackground(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.runChecks(ctx) })
	loops.Go(func() { every(ctx, checkInterval, s.checkStall) })
	loops.Go(func() { s.pollPeers(ctx) })
	loops.Go(func() { s.divergence.Hasher.Run(ctx) })
	loops.Go(func() { every(ctx, checkInterval, func() { s.compactWhileLeading(ctx) }) })
	s.runRepair(ctx)
}

// every calls do at once and then at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		do()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// runRepair begins each new term, and drives the keeper, which has no goroutine of its own.
func (s *server) runRepair(ctx context.Context) {
	ticker := time.NewTicker(repair.TickInterval)
	defer ticker.Stop()
	var current *term
	var nextTry time.Time
	backoff := retry.Backoff{First: 250 * time.Millisecond, Longest: 30 * time.Second} // each try logs an epoch
	for ctx.Err() == nil {
		changed := s.changed.Next()
		if elected := s.elected.Load(); elected != current {
			s.keeper.Follow()
			current, nextTry = elected, time.Time{}
			backoff.Reset()
		}
		// A term that has failed to begin must try again. Its peers see a healthy leader, and start no election.
		if current != nil && !current.serving.Load() && !time.Now().Before(nextTry) {
			s.warnIfFailed("starting to lead", s.beginTerm(current))
			nextTry = time.Now().Add(backoff.Next())
		}
		if s.tickKeeper(current) {
			continue
		}
		select {
		case <-ticker.C:
		case <-s.keeper.Wake():
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// tickKeeper lets the keeper do a bounded amount of work, and says whether it has more. The term may be nil.
func (s *server) tickKeeper(t *term) (busy bool) {
	s.repairMu.Lock()
	defer s.repairMu.Unlock()
	s.checkStarted()
	edits, busy := s.keeper.Tick(time.Now(), t == nil || !t.mayRepair())
	if len(edits) > 0 {
		s.warnIfFailed("sealing or coding a block", t.Commit(edits...))
	}
	return busy
}

// checkStarted ends the safe mode of the start, once the blocks have been reported.
func (s *server) checkStarted() {
	if s.safeMode.HasStarted() || s.state.Cluster() == "" || s.log.Leader() == nil {
		return
	}
	// While a restore may still be accepted by itself, changes go on waiting instead of being refused.
	if t := s.leading(); s.restore.Unaccepted() && (t == nil || !t.restore.Behind()) {
		return
	}
	if s.blocksReported() {
		s.safeMode.MarkStarted()
	}
}

func (s *server) blocksReported() bool {
	ready, _ := s.keeper.Reported()
	return ready
}

// runChecks does the periodic work that may wait for the log.
func (s *server) runChecks(ctx context.Context) {
	largeHeap, giveBack := sync.OnceFunc(tune.LargeHeap), sync.OnceFunc(tune.GiveBack)
	every(ctx, checkInterval, func() {
		s.agreed.Vote()
		s.safeMode.CheckDisk(s.config.FS, s.config.Dir, s.log.Full(), s.config.Logger)
		if s.state.BlockCount() >= manyBlocks {
			largeHeap()
			if s.safeMode.HasStarted() {
				giveBack() // the buffers of the datanodes' full reports
			}
		}
		s.warnIfFailed("renewing the certificate", s.trust.RenewOwnCertificate(s.log.Leader() != nil))
		if t := s.leading(); t != nil {
			t.delegations.Sweep()
			s.warnIfFailed("accepting the restore", t.safeMode.Acceptor.AcceptIfNewest(s.blocksReported))
			s.warnIfFailed("expiring sessions", t.frontend.ExpireSessions())
			s.warnIfFailed("raising the feature level", t.upgrade.RaiseLevel())
			s.warnIfFailed("comparing the namenodes' states", t.comparison.Compare(s.safeMode.DiskLow()))
			s.warnIfFailed("recording certificates", t.trust.Maintain(t.peers.Of))
			s.warnIfFailed("adding namenodes", s.addConfiguredPeer(t))
			s.warnIfFailed("maintaining the namespace", s.maintainNamespace(t))
			s.activity.Sample()
		}
	})
}

// maintainNamespace logs Maintenance edits, each of which does a bounded step of the namespace's jobs.
// It pauses for two thirds of the time. A client's stream takes the state's lock many times, and
// would fall behind if it had to wait for a step each time.
func (s *server) maintainNamespace(t *term) error {
	if replicated.View(s.state, (*namespace.State).NeedsEpoch) {
		return t.LogEpoch(s.config.Cluster)
	}
	for start := time.Now(); time.Since(start) < checkInterval && t.mayRepair() && replicated.View(s.state, s.steady.MaintenanceDue); {
		began := time.Now()
		if err := t.Commit(&rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}}); err != nil {
			return err
		}
		time.Sleep(min(2*time.Since(began), maxJobPause))
	}
	return nil
}

// compactWhileLeading runs the compactor of the current term, if there is one, until the term or ctx ends.
func (s *server) compactWhileLeading(ctx context.Context) {
	if t := s.leading(); t != nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(t.Context(), cancel)()
		t.compactor.Run(ctx)
	}
}

// addConfiguredPeer adds one namenode of Config.Peers that is not yet a member.
func (s *server) addConfiguredPeer(t *term) error {
	members := s.log.Members()
	for name, endpoint := range s.config.Peers {
		if !slices.ContainsFunc(members, func(member *rpc.NamenodeStatus) bool { return member.Name == name }) {
			defer s.changed.Raise()
			return s.log.AddMember(t.Context(), &rpc.Member{Name: name, Endpoint: endpoint})
		}
	}
	return nil
}

// checkStall keeps the clients and their sessions through a short stall of the edit log, and ends
// the term in a long one. It must never wait for the disk, the log or the state's lock.
func (s *server) checkStall() {
	t := s.elected.Load()
	if t == nil {
		return
	}
	if s.log.AbandonIfStuck(t.Number()) {
		t.End() // first, because edits recall no delegations once elected is nil
		s.elected.CompareAndSwap(t, nil)
		s.changed.Raise()
		s.config.Logger.Error("this namenode is stuck, and has stopped leading: check its disk", "folder", s.config.Dir)
		return
	}
	t.frontend.SetDelayed(s.log.Delay() > noticeableDelay)
}

// pollPeers asks the other namenodes for reports whenever this one leads, until ctx ends.
func (s *server) pollPeers(ctx context.Context) {
	poller := peers.NewPoller(s.trust.Keys.Wire(), s.agreed.Hear)
	defer poller.Disconnect()
	ticker := time.NewTicker(peers.Interval)
	defer ticker.Stop()
	for {
		changed := s.changed.Next()
		if t := s.leading(); t != nil {
			poller.Poll(ctx, s.log.Members(), t.peers)
		} else {
			poller.Disconnect()
		}
		select {
		case <-ticker.C:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// awaitDivergence returns divergence.ErrDiverged once this namenode's state has been outvoted, or nil when ctx ends.
func (s *server) awaitDivergence(ctx context.Context) error {
	for !s.divergence.HasDiverged() {
		if retry.Sleep(ctx, checkInterval) != nil {
			return nil
		}
	}
	return divergence.ErrDiverged
}
