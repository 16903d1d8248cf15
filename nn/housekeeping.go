package nn

import (
	"context"
	"slices"
	"sync"
	"time"

	"dfs/internal/settings"
	"dfs/internal/tune"
	"dfs/internal/wake"
	"dfs/nn/namespace"
	"dfs/nn/repair"
	"dfs/rpc"
)

// sweepInterval is how often leases, chores, members and the disk are looked at.
const sweepInterval = 250 * time.Millisecond

// longestRest keeps chores moving on a disk whose syncs are slow.
const longestRest = 30 * time.Millisecond

// manyBlocks is how many make the namespace most of a namenode's memory.
const manyBlocks = 2_000_000

// The pauses between tries to begin a term, each of which logs an epoch.
const firstPause, longestPause = 250 * time.Millisecond, 30 * time.Second

// keepHouse does all that a namenode does unasked, until ctx ends.
func (s *server) keepHouse(ctx context.Context) {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	sweeper.Go(func() { s.sweep(ctx) })
	sweeper.Go(func() { s.watchStalls(ctx) })
	sweeper.Go(func() { s.watchPeers(ctx) })
	sweeper.Go(func() { s.hasher.run(ctx) })

	ticker := time.NewTicker(repair.TickInterval)
	defer ticker.Stop()
	var current *term
	var pause time.Duration
	var nextTry time.Time
	for ctx.Err() == nil {
		news := s.news.next()
		if elected := s.elected.Load(); elected != current {
			s.keeper.Follow()
			current, pause, nextTry = elected, firstPause, time.Time{}
		}
		// No election ends a term that has failed to begin: to its peers, the leader is well.
		if current != nil && !current.open.Load() && !time.Now().Before(nextTry) {
			s.noteFailure("starting to lead", current.begin())
			pause, nextTry = min(2*pause, longestPause), time.Now().Add(pause)
		}
		if s.tendBlocks(current) {
			continue
		}
		select {
		case <-ticker.C:
		case <-s.keeper.Wake():
		case <-news:
		case <-ctx.Done():
		}
	}
}

// tendBlocks gives the keeper a turn, and says whether it wants another.
func (s *server) tendBlocks(t *term) (busy bool) {
	s.tending.Lock()
	defer s.tending.Unlock()
	s.checkStarted()
	held := t == nil || !t.mayTend()
	edits, busy := s.keeper.Tick(time.Now(), held)
	if len(edits) > 0 {
		s.noteFailure("sealing or coding a block", t.commit(edits...))
	}
	return busy
}

func (s *server) checkStarted() {
	if wake.Closed(s.started) || s.state.cluster() == "" || s.log.Leader() == nil || s.awaitsDatanodes() {
		return
	}
	if ready, _ := s.keeper.Reported(); ready {
		s.markStarted()
	}
}

func (s *server) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	largeHeap, giveBack := sync.OnceFunc(tune.LargeHeap), sync.OnceFunc(tune.GiveBack)
	for {
		s.agreeOnTime()
		s.checkDisk()
		if s.state.BlockCount() >= manyBlocks {
			if largeHeap(); wake.Closed(s.started) {
				giveBack() // the buffers of the datanodes' full reports
			}
		}
		s.noteFailure("renewing the certificate", s.renewOwnCertificate())
		if t := s.leading(); t != nil {
			s.noteFailure("accepting the restore", t.acceptIfNewest())
			s.noteFailure("expiring sessions", t.expireSessions())
			s.noteFailure("raising the feature level", t.raiseLevel())
			s.noteFailure("comparing the namenodes' states", t.compareStates())
			s.noteFailure("adding namenodes", t.addPeers())
			s.noteFailure("doing chores", t.doChores())
			t.sampleActivity()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (s *server) noteFailure(doing string, err error) {
	if code := rpc.CodeOf(err); code != rpc.Code_OK && code != rpc.Code_NOT_LEADER && code != rpc.Code_INTERRUPTED {
		s.logger.Warn("failed at "+doing, "error", err)
	}
}

func (t *term) expireSessions() error {
	live := view(t.state, func(state *namespace.State) []uint64 { return slices.Collect(state.Sessions()) })
	var edits []*rpc.Edit
	for _, session := range t.leases.tick(time.Now(), live, settings.LeaseTimeout.Get(t.state.Settings())) {
		t.logger.Info("a client has vanished; its files stay as last committed", "session", session)
		edits = append(edits, &rpc.Edit{Op: &rpc.Edit_ExpireSession{ExpireSession: &rpc.ExpireSession{Session: session}}})
	}
	return t.commit(edits...)
}

// doChores logs one bounded chore after another. It rests for two thirds of the time: a client's
// stream takes the lock many times, and would fall behind if each meant waiting for a chore.
func (t *term) doChores() error {
	if view(t.state, (*namespace.State).NeedsEpoch) {
		return t.newEpoch()
	}
	for start := time.Now(); time.Since(start) < sweepInterval && t.mayTend() && view(t.state, t.steady.choresDue); {
		began := time.Now()
		if err := t.commit(&rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}}); err != nil {
			return err
		}
		time.Sleep(min(2*time.Since(began), longestRest))
	}
	return nil
}

// addPeers makes members of the configured namenodes that are not yet.
func (t *term) addPeers() error {
	members := t.log.Members()
	for name, endpoint := range t.config.Peers {
		if !slices.ContainsFunc(members, func(member *rpc.NamenodeStatus) bool { return member.Name == name }) {
			defer t.news.raise()
			return t.log.AddMember(t.ctx, &rpc.Member{Name: name, Endpoint: endpoint})
		}
	}
	return nil
}
