package repair

import (
	"math"
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

// scope is which blocks an audit examines.
type scope uint8

const (
	noBlocks scope = iota
	// unsettledBlocks are those that are not known to be fine, and those of touched nodes.
	unsettledBlocks
	// everyBlock also finds the logged blocks that nobody has reported.
	everyBlock
)

const (
	// skimsPerWork is how many entries can be read, and passed over, for a unit of work.
	skimsPerWork = 8
	// retryPace spaces out retries by the number of blocks, to keep their cost small.
	retryPace = 20 * time.Microsecond
)

// audit walks the blocks in order, a share at a time. It is how an event that
// concerns a whole node reaches the node's blocks.
type audit struct {
	current, next scope
	cursor        uint64
	retryAt       time.Time // for work that found no way forward; zero if none did
	overtaken     bool      // a full report has come in since the last step

	// Scratch space.
	ids    []uint64
	logged []namespace.Block
}

func (k *Keeper) requestAudit(wanted scope) {
	k.audit.next = max(k.audit.next, wanted)
	k.wake.Raise()
}

// touch has a node's blocks examined again.
func (k *Keeper) touch(n *node) {
	n.touched = true
	k.requestAudit(unsettledBlocks)
}

// retryLater has the unsettled blocks examined again, in case room has been made.
func (k *Keeper) retryLater() {
	if k.audit.retryAt.IsZero() {
		pause := settings.HeartbeatInterval.Get(k.settings) + time.Duration(k.source.BlockCount())*retryPace
		k.audit.retryAt = k.now.Add(pause)
	}
}

func (k *Keeper) stepAudit() (more bool) {
	a := &k.audit
	if !a.retryAt.IsZero() && !k.now.Before(a.retryAt) {
		a.retryAt, a.next = time.Time{}, max(a.next, unsettledBlocks)
	}
	if a.current == noBlocks && !k.beginAudit() {
		return false
	}
	step := k.auditUnsettled
	if a.current == everyBlock {
		step = k.auditAll
	}
	// At start-up, full reports go first: the audit must be repeated after them.
	giveWay := a.overtaken && k.safeMode
	a.overtaken = false
	if last := step(); last < math.MaxUint64 {
		a.cursor = last + 1
		return !giveWay
	}
	a.current = noBlocks
	for _, n := range k.nodes {
		n.auditing = false
	}
	return a.next != noBlocks
}

func (k *Keeper) beginAudit() bool {
	a := &k.audit
	if a.next == noBlocks {
		return false
	}
	a.current, a.next, a.cursor = a.next, noBlocks, 0
	touched := 0
	for _, n := range k.nodes {
		if n.auditing, n.touched = n.touched, false; n.auditing {
			touched++
		}
	}
	if touched > len(k.nodes)/8 {
		a.current = everyBlock // reading the log in order beats looking most blocks up
	}
	return true
}

// skim returns a share of the block map's ids, from one on, that a filter accepts,
// and the last id that it has covered.
func (k *Keeper) skim(from uint64, accept func(*blockmap.Entry) bool) (ids []uint64, last uint64) {
	ids, last = k.audit.ids[:0], math.MaxUint64
	skimmed, work := 0, 0
	k.replicas.Scan(from, func(id uint64, entry *blockmap.Entry) bool {
		if accept(entry) {
			ids = append(ids, id)
			work += 1 + len(entry.Replicas)
		}
		if skimmed += 1 + len(entry.Replicas)/4; k.mu.enough(work + skimmed/skimsPerWork) {
			last = id
			return false
		}
		return true
	})
	k.audit.ids = ids
	return ids, last
}

func (k *Keeper) auditUnsettled() (last uint64) {
	ids, last := k.skim(k.audit.cursor, func(entry *blockmap.Entry) bool {
		return !marks(entry.Marks).isSettled() || slices.ContainsFunc(entry.Replicas, func(replica blockmap.Replica) bool {
			n := k.owners[replica.Holder]
			return n == nil || n.auditing
		})
	})
	work := 0
	for _, id := range ids {
		if work += k.reexamine(id); k.mu.enough(work) {
			return id
		}
	}
	return last
}

// auditAll examines a share of the ids that are in the log, the block map or both.
func (k *Keeper) auditAll() (last uint64) {
	mapped, last := k.skim(k.audit.cursor, func(*blockmap.Entry) bool { return true })
	limit := k.mu.allowance() / 4
	logged := k.source.AppendBlocks(k.audit.logged[:0], k.audit.cursor, limit)
	k.audit.logged = logged
	if len(logged) == limit {
		last = min(last, logged[limit-1].ID)
	}
	for work := 0; ; {
		var s *survey
		switch {
		case len(mapped) > 0 && mapped[0] <= last && (len(logged) == 0 || mapped[0] < logged[0].ID):
			s, mapped = k.load(k.lookUp(mapped[0])), mapped[1:]
		case len(logged) > 0 && logged[0].ID <= last:
			if len(mapped) > 0 && mapped[0] == logged[0].ID {
				mapped = mapped[1:]
			}
			s, logged = k.load(logged[0], namespace.Live), logged[1:]
		default:
			return last
		}
		if work += k.examine(s); k.mu.enough(work) {
			return s.block.ID
		}
	}
}
