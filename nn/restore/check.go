package restore

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/nn/delegation"
	"dfs/nn/leader"
	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// ErrSuperseded refuses the callers of a provisional leader, once a newer leader is known to run.
var ErrSuperseded = rpc.Errorf(rpc.Code_NOT_LEADER,
	"a newer namenode has taken the cluster back: stop this one or, if that one is gone again, restart it")

// Config is what a Check depends on.
type Config struct {
	State  *replicated.State
	Record *Record
	// MayConnect says whether a datanode has the certificate that it needs to connect.
	MayConnect func(datanode string) bool
	// Changed is raised when the leader becomes provisional, or stops being so.
	Changed *wake.Broadcast
	Logger  *slog.Logger
}

// Check collects, for one term, what the datanodes know of logs that are newer than this one.
type Check struct {
	Config
	term *leader.Term
	// ahead is the newest position that a datanode has seen and this log lacks, or nil.
	// It changes under term.RegistryMu.
	ahead      atomic.Pointer[rpc.Position]
	superseded atomic.Bool // a datanode now obeys the leader of a newer log

	mu        sync.Mutex      // guards the rest
	heard     map[string]bool // the datanodes that have listed all their replicas, by name
	lastHeard time.Time       // when the latest of them was added
	// shared has the sessions that were live when a newer log was found. That log may have them too.
	shared map[uint64]bool
}

// NewCheck returns the check of a new term, which has heard no datanode.
func NewCheck(term *leader.Term, config Config) *Check {
	return &Check{Config: config, term: term, heard: map[string]bool{}}
}

// Behind says whether a datanode has seen changes that this log lacks.
func (c *Check) Behind() bool { return c.ahead.Load() != nil }

// Provisional says whether a newer log may exist.
func (c *Check) Provisional() bool { return c.Record.Unaccepted() || c.Behind() }

// Superseded says whether the leader of a newer log runs, so that this one must serve nobody.
func (c *Check) Superseded() bool { return c.Provisional() && c.superseded.Load() }

// MayHaveLostChanges says whether other machines can remember something that this log lacks.
func (c *Check) MayHaveLostChanges() bool { return c.Record.Latest() != nil || c.Behind() }

// RefuseIfProvisional guards a change of certificates or tokens, which other machines would keep.
// Call it before any change: its error tells the client that nothing was done.
func (c *Check) RefuseIfProvisional() error {
	if !c.Provisional() {
		return nil
	}
	refusal := rpc.Errorf(rpc.Code_READ_ONLY, "no certificate or token changes until the restore is accepted: %s", c.Explain())
	if !c.Behind() { // the restore may be accepted by itself, so callers try again
		refusal.Code, refusal.Reason = rpc.Code_UNAVAILABLE, rpc.Error_NOTHING_DONE
	}
	return refusal
}

// Explain tells an admin why the leader is provisional, and what to do.
func (c *Check) Explain() string {
	if c.Behind() {
		return "datanodes have seen later changes than this namenode has; stop it and start the newest namenodes, " +
			"or go on from here with `dfs admin safemode accept-restore`"
	}
	heard, _ := c.progress()
	const named = 5
	names := c.unheardDatanodes(heard)
	if len(names) > named {
		names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
	} else if len(names) == 0 {
		names = []string{"datanodes"}
	}
	return fmt.Sprintf("this namenode was restored, and waits to hear whether there were later changes, from %s; "+
		"to go on without them, run `dfs admin safemode accept-restore`", strings.Join(names, ", "))
}

// HeardAny says whether any datanode has listed its replicas since the restore.
func (c *Check) HeardAny() bool {
	heard, _ := c.progress()
	return len(heard) > 0
}

func (c *Check) progress() (heard map[string]bool, last time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.heard), c.lastHeard
}

// unheardDatanodes returns the datanodes that should be heard, and have not been.
func (c *Check) unheardDatanodes(heard map[string]bool) (names []string) {
	for _, record := range replicated.Datanodes.All(c.State) {
		name := record.Node.GetName()
		if !heard[name] && record.Duty != rpc.Duty_DUTY_DECOMMISSION && c.MayConnect(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// NoteAhead records a position that a datanode has seen, and this log lacks. The caller holds RegistryMu.
func (c *Check) NoteAhead(datanode string, seen *rpc.Position) {
	if !c.Behind() {
		c.markSessionsShared()
	}
	if seen.Compare(c.ahead.Load()) > 0 {
		c.ahead.Store(seen)
		c.Logger.Error("a datanode has seen a later log than this one, so the cluster is in safe mode", "datanode", datanode)
		c.Changed.Raise()
	}
}

// NoteObeyed is told a position that a datanode has just taken from some leader. If the position
// is from another log, that log's leader runs. A provisional leader then ends its term, so that
// its clients look for the other one.
func (c *Check) NoteObeyed(datanode string, obeys *rpc.Position) {
	if !c.Provisional() || c.State.KnowsPosition(obeys) || c.superseded.Load() {
		return
	}
	c.term.RegistryMu.Lock()
	defer c.term.RegistryMu.Unlock()
	c.NoteAhead(datanode, obeys)
	c.superseded.Store(true)
	c.Logger.Error(ErrSuperseded.Message)
	c.term.End()
}

// NoteInformed logs that a datanode has told what is revoked. The caller holds RegistryMu.
func (c *Check) NoteInformed() error {
	restore := Table.Get(c.State, LatestKey)
	if restore == nil || restore.Informed {
		return nil
	}
	restore.Informed = true
	return Table.Put(c.term, LatestKey, restore)
}

// Replicas is what one datanode's reports show of an unaccepted restore. A datanode learns the
// leader's position only with its next orders, so its last blocks may be the only sign of later changes.
type Replicas struct {
	unknown  atomic.Bool // the datanode holds a block that this log never made
	complete atomic.Bool // it has listed all its replicas
}

// Inspect looks at one of the datanode's reports.
func (r *Replicas) Inspect(state *replicated.State, record *Record, report *rpc.Report) {
	isUnknown := func(replica *rpc.Replica) bool {
		_, liveness := state.Block(replica.GetBlock())
		return liveness == namespace.Unknown && replica.GetState() != rpc.Replica_GONE
	}
	if record.Unaccepted() && !r.unknown.Load() && slices.ContainsFunc(report.Replicas, isUnknown) {
		r.unknown.Store(true)
	}
	if report.Complete {
		r.complete.Store(true)
	}
}

// NoteReplicas counts a datanode for or against an unaccepted restore, once it has listed all its replicas.
func (c *Check) NoteReplicas(datanode string, replicas *Replicas) {
	if !c.Record.Unaccepted() || !replicas.complete.Load() {
		return
	}
	c.term.RegistryMu.Lock()
	defer c.term.RegistryMu.Unlock()
	if replicas.unknown.Load() && c.Record.Unaccepted() && !c.Behind() {
		c.NoteAhead(datanode, c.term.Position())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.heard[datanode] {
		c.heard[datanode], c.lastHeard = true, time.Now()
	}
}

func (c *Check) markSessionsShared() {
	shared := map[uint64]bool{}
	for _, id := range c.State.Sessions() {
		shared[id] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared = shared
}

// takeShared says whether a session is shared, and forgets it.
func (c *Check) takeShared(session uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	shared := c.shared[session]
	delete(c.shared, session)
	return shared
}

// ExpireIfShared proposes to expire a change's session, if the newer log may have that session too
// and the change alters its locks or leases. The newer log would never hear of the change. After
// the expiry the client knows that it holds nothing, whichever log wins, and starts a new session.
func (c *Check) ExpireIfShared(edit *rpc.ClientEdit) error {
	if !edit.Request.Is(rpc.ChangesHoldings) || !c.State.OwnsSession(edit.Principal, edit.Session) || !c.takeShared(edit.Session) {
		return nil
	}
	return c.term.Propose(leader.Proposal{Edit: leader.ExpireSession(edit.Session), Done: func(*rpc.Edit, *rpc.Reply, delegation.Wait) {}})
}
