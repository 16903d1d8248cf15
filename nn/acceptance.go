package nn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// A restored log starts unaccepted: a newer one may exist, and must still be able to take
// the cluster back. Until the restore is accepted, its leader serves reads and gives out
// nothing that others would keep: no position, revocation, list of namenodes or certificate.

// restores has one record, under latestRestore, in a log that was ever restored.
const (
	restores      table[*rpc.Restore] = "restores"
	latestRestore string              = "latest"
)

// lateDatanodeWait is how long a restore waits for a minority of the datanodes.
const lateDatanodeWait = 10 * time.Second

func newRestore() *rpc.Restore {
	return &rpc.Restore{Time: time.Now().UnixNano(), Salt: randomBytes(16)}
}

// restoreCheck is what datanodes have told a leader whose log may not be the newest.
type restoreCheck struct {
	sessions sharedSessions

	mu         sync.Mutex
	heard      map[string]bool // the datanodes that have named all their replicas, by name
	lastHeard  time.Time       // when the latest of them first did
	superseded bool            // a datanode has since obeyed a newer leader
}

func (c *restoreCheck) hear(datanode string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heard == nil {
		c.heard = map[string]bool{}
	}
	if !c.heard[datanode] {
		c.heard[datanode], c.lastHeard = true, time.Now()
	}
}

func (c *restoreCheck) progress() (heard map[string]bool, last time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.heard), c.lastHeard
}

func (c *restoreCheck) supersede() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.superseded = true
}

func (c *restoreCheck) isSuperseded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.superseded
}

// unaccepted says whether this log comes from a restore that is not yet accepted.
func (s *server) unaccepted() bool {
	restore := s.trust.Load().restore
	return restore != nil && !restore.Accepted
}

// provisional says whether a newer log may exist. An old copy of a folder, put back by
// hand, has no record of a restore: only the datanodes show that it is old.
func (t *term) provisional() bool { return t.unaccepted() || t.ahead.Load() != nil }

// refuseIfProvisional guards an action that would change other machines.
func (t *term) refuseIfProvisional() error {
	if !t.provisional() {
		return nil
	}
	code := rpc.Code_READ_ONLY
	if t.ahead.Load() == nil {
		code = rpc.Code_UNAVAILABLE // it may end by itself, so callers try again
	}
	return rpc.Errorf(code, "no certificate or token changes until the restore is accepted: %s", t.explainRestore())
}

// mayBeRevoked says whether a credential that was issued at that time may have been revoked
// in changes that a restore has lost, and no datanode has yet told of those. The restore's own
// time may be from a clock that is behind, so it counts only once the restore is accepted.
func (s *server) mayBeRevoked(issued int64) bool {
	restore := s.trust.Load().restore
	return restore != nil && !restore.Informed && (!restore.Accepted || issued <= restore.Time)
}

// noteInformed records that a datanode has told what is revoked. It needs t.registry.
func (t *term) noteInformed() error {
	restore := restores.get(t.server, latestRestore)
	if restore == nil || restore.Informed {
		return nil
	}
	restore.Informed = true
	return restores.put(t, latestRestore, restore)
}

var (
	errAwaitingRevocations = rpc.Errorf(rpc.Code_UNAVAILABLE,
		"this namenode was restored, and until a datanode tells it what has been revoked it serves only the admin on its own machine")
	errSuperseded = rpc.Errorf(rpc.Code_NOT_LEADER,
		"a newer namenode has taken the cluster back: stop this one or, if that one is gone again, restart it")
)

// checkCaller refuses those whom a restored leader must not serve.
func (t *term) checkCaller(identity rpc.Identity) error {
	switch {
	case t.provisional() && t.restoreCheck.isSuperseded():
		return errSuperseded
	case identity.Terms == nil || identity.Has(rpc.RoleNamenode, rpc.RoleDatanode):
		return nil
	case t.mayBeRevoked(identity.Terms.Issued) && identity.Credential != t.trust.Load().restore.Admin:
		return errAwaitingRevocations
	}
	return nil
}

// describeCluster returns what a client is told of the cluster. It is nil for a client that
// would save a provisional list of namenodes, unless it is a datanode, which needs the list.
func (t *term) describeCluster(identity rpc.Identity, hello *rpc.Hello) *rpc.ClusterInfo {
	trust, info := t.trust.Load(), t.clusterInfo()
	info.Provisional = t.provisional()
	if t.unaccepted() && !hello.GetKnowsProvisional() && identity.Role != rpc.RoleDatanode {
		return nil
	}
	if !t.unaccepted() {
		info.Revoked, info.Proofs = trust.revoked, trust.proofs
	}
	return info
}

// noteAhead records a position that a datanode has seen, and this log lacks. It needs t.registry.
func (t *term) noteAhead(datanode string, seen *rpc.Position) {
	if t.ahead.Load() == nil {
		t.restoreCheck.sessions.load(t.state)
	}
	if seen.Compare(t.ahead.Load()) > 0 {
		t.ahead.Store(seen)
		t.logger.Error("a datanode has seen a later log than this one, so the cluster is in safe mode", "datanode", datanode)
		t.news.raise()
	}
}

// replicaCheck is what one datanode's reports show of an unaccepted restore. A datanode learns
// the leader's position only with its next orders, so its last blocks may be the only sign of later changes.
type replicaCheck struct {
	unknown  atomic.Bool // it holds a block that this log never made
	complete atomic.Bool // it has named all its replicas
}

func (c *replicaCheck) inspect(s *server, report *rpc.Report) {
	isUnknown := func(replica *rpc.Replica) bool {
		_, fate := s.state.Block(replica.GetBlock())
		return fate == namespace.Unknown && replica.GetState() != rpc.Replica_GONE
	}
	if s.unaccepted() && !c.unknown.Load() && slices.ContainsFunc(report.Replicas, isUnknown) {
		c.unknown.Store(true)
	}
	if report.Complete {
		c.complete.Store(true)
	}
}

// hearReplicas counts a datanode for or against an unaccepted restore, once it has named all its replicas.
func (t *term) hearReplicas(datanode string, check *replicaCheck) {
	if !t.unaccepted() || !check.complete.Load() {
		return
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	if check.unknown.Load() && t.unaccepted() && t.ahead.Load() == nil {
		t.noteAhead(datanode, t.state.position(t.number))
	}
	t.restoreCheck.hear(datanode)
}

// yieldTo sends a provisional leader's clients away, if the position that a datanode
// has just taken is from another log. That log's leader runs, and they must find it.
func (t *term) yieldTo(datanode string, obeys *rpc.Position) {
	if !t.provisional() || t.knows(obeys) || t.restoreCheck.isSuperseded() {
		return
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	t.noteAhead(datanode, obeys)
	t.restoreCheck.supersede()
	t.logger.Error(errSuperseded.Message)
	t.end()
}

// unheardDatanodes returns the datanodes that should be heard, and have not been.
func (t *term) unheardDatanodes(heard map[string]bool) (names []string) {
	for _, record := range datanodes.all(t.server) {
		name := record.Node.GetName()
		if heard[name] || record.Duty == rpc.Duty_DUTY_DECOMMISSION {
			continue
		}
		if t.keys == nil || t.namesake(&rpc.Credential{Role: string(rpc.RoleDatanode), Name: name}) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (t *term) explainRestore() string {
	if t.ahead.Load() != nil {
		return "datanodes have seen later changes than this namenode has; stop it and start the newest namenodes, " +
			"or go on from here with `dfs admin safemode accept-restore`"
	}
	heard, _ := t.restoreCheck.progress()
	const named = 5
	names := t.unheardDatanodes(heard)
	if len(names) > named {
		names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
	} else if len(names) == 0 {
		names = []string{"datanodes"}
	}
	return fmt.Sprintf("this namenode was restored, and waits to hear whether there were later changes, from %s; "+
		"to go on without them, run `dfs admin safemode accept-restore`", strings.Join(names, ", "))
}

// acceptIfNewest accepts a restore that has lost nothing. Every datanode must have said that
// it saw no later change or, if the blocks are there without the others, a majority.
func (t *term) acceptIfNewest() error {
	if !t.unaccepted() {
		return nil
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	heard, last := t.restoreCheck.progress()
	if !t.unaccepted() || t.ahead.Load() != nil || len(heard) == 0 {
		return nil
	}
	if unheard := len(t.unheardDatanodes(heard)); unheard > 0 {
		if reported, _ := t.keeper.Reported(); !reported || unheard >= len(heard) || time.Since(last) < lateDatanodeWait {
			return nil
		}
	}
	t.logger.Info("the datanodes have seen no later changes, so the restore is accepted")
	return t.completeRestore()
}

// acceptRestore gives up the changes that only the datanodes remember. The blocks
// that those changes freed will never be reported, so it ends the wait for them.
func (t *term) acceptRestore() error {
	if !t.provisional() {
		return rpc.Errorf(rpc.Code_INVALID, "there is no restore to accept: no datanode has seen a later log than this one")
	}
	lineage := max(t.ahead.Load().GetLineage(), t.state.position(t.number).Lineage) + 1
	if err := t.beginLineage(&rpc.Edit{Op: &rpc.Edit_AcceptRestore{AcceptRestore: &rpc.AcceptRestore{Lineage: lineage}}}); err != nil {
		return err
	}
	if err := t.completeRestore(); err != nil {
		return err
	}
	t.markStarted()
	return nil
}

// completeRestore makes this log the cluster's. It needs t.registry.
func (t *term) completeRestore() error {
	defer t.news.raise()
	// Nobody remembers which invitations were spent in the changes that are lost.
	keys := view(t.state, func(state *namespace.State) []string {
		return slices.Collect(maps.Keys(maps.Collect(state.Records(string(invitations)))))
	})
	for _, key := range keys {
		if err := invitations.remove(t, key); err != nil && rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
			return err
		}
	}
	restore := restores.get(t.server, latestRestore)
	if !t.unaccepted() {
		restore = newRestore()
		restore.Informed = true
	}
	restore.Accepted = true
	if err := restores.put(t, latestRestore, restore); err != nil {
		return err
	}
	t.ahead.Store(nil)
	return t.establishTrust()
}
