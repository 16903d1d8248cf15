package repair

import (
	"math"
	"slices"
	"time"

	"dfs/internal/wake"
	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

// scanScope is which blocks a scan examines.
type scanScope uint8

const (
	noScan scanScope = iota
	// partialScan examines the blocks that are not fine, and those of the requested nodes.
	partialScan
	// fullScan examines every block, including those that no datanode has reported.
	fullScan
)

// pausePerBlock makes the pause between repeated scans grow with the number of blocks,
// so that scanning takes only a small part of the time.
const pausePerBlock = 20 * time.Microsecond

// scanRequests collects what the next scan must cover. The block map has no index by
// node, so a scan is how an event that concerns a whole node reaches that node's blocks.
type scanRequests struct {
	wake wake.Signal
	next scanScope
	// fullReportSeen says that part of a full report has come in since the scanner's last step.
	fullReportSeen bool
}

func (r *scanRequests) request(scope scanScope) {
	r.next = max(r.next, scope)
	r.wake.Raise()
}

// requestNode has a node's blocks examined again.
func (r *scanRequests) requestNode(n *node) {
	n.inNextScan = true
	r.request(partialScan)
}

// scanner carries out the requested scans. It walks the blocks in order of id, one batch
// at a time. A request that comes during a scan is served by the next one.
type scanner struct {
	lock     *priorityLock
	source   Source
	env      *env
	requests *scanRequests
	nodes    *registry
	replicas *replicaMap
	surveyor *surveyor
	examiner *examiner

	current scanScope
	cursor  uint64            // the id at which the current scan goes on
	retryAt time.Time         // see retryLater; zero if no retry is wanted
	logged  []namespace.Block // scratch space
}

// retryLater has a partial scan made after a pause. It is for work that was impossible,
// and may not be once a node has free space.
func (sc *scanner) retryLater() {
	if sc.retryAt.IsZero() {
		pause := sc.env.heartbeat() + time.Duration(sc.source.BlockCount())*pausePerBlock
		sc.retryAt = sc.env.now.Add(pause)
	}
}

// step examines one batch of blocks, and says whether to call it again at once.
func (sc *scanner) step() (more bool) {
	if !sc.retryAt.IsZero() && !sc.env.now.Before(sc.retryAt) {
		sc.retryAt = time.Time{}
		sc.requests.next = max(sc.requests.next, partialScan)
	}
	if sc.current == noScan && !sc.begin() {
		return false
	}
	batch := sc.stepPartial
	if sc.current == fullScan {
		batch = sc.stepFull
	}
	// At start-up, full reports go first, because the scan must be repeated after them.
	giveWay := sc.requests.fullReportSeen && sc.env.safeMode
	sc.requests.fullReportSeen = false
	if last := batch(); last < math.MaxUint64 {
		sc.cursor = last + 1
		return !giveWay
	}
	sc.current = noScan
	for _, n := range sc.nodes.all {
		n.inCurrentScan = false
	}
	return sc.requests.next != noScan
}

// begin starts the requested scan, if there is one.
func (sc *scanner) begin() bool {
	if sc.requests.next == noScan {
		return false
	}
	sc.current, sc.cursor = sc.requests.next, 0
	sc.requests.next = noScan
	requested := 0
	for _, n := range sc.nodes.all {
		n.inCurrentScan, n.inNextScan = n.inNextScan, false
		if n.inCurrentScan {
			requested++
		}
	}
	if requested > len(sc.nodes.all)/8 {
		sc.current = fullScan // reading all blocks in order is faster than looking most of them up
	}
	return true
}

// stepPartial examines a batch of a partial scan, and returns the last id that it covered.
func (sc *scanner) stepPartial() (last uint64) {
	ids, last := sc.replicas.filter(sc.cursor, sc.lock, func(entry *blockmap.Entry) bool {
		return !marks(entry.Marks).isFine() || slices.ContainsFunc(entry.Replicas, func(replica blockmap.Replica) bool {
			n := sc.replicas.owner(replica)
			return n == nil || n.inCurrentScan
		})
	})
	work := 0
	for _, id := range ids {
		work += sc.examiner.examineID(id)
		if sc.lock.batchDone(work) {
			return id
		}
	}
	return last
}

// stepFull examines a batch of a full scan, and returns the last id that it covered.
// It merges the ids of the namespace with those of the block map.
func (sc *scanner) stepFull() (last uint64) {
	mapped, last := sc.replicas.filter(sc.cursor, sc.lock, func(*blockmap.Entry) bool { return true })
	limit := sc.lock.batchSize() / 4
	logged := sc.source.AppendBlocks(sc.logged[:0], sc.cursor, limit)
	sc.logged = logged
	if len(logged) == limit {
		last = min(last, logged[limit-1].ID)
	}
	for work := 0; ; {
		var s *survey
		switch {
		case len(mapped) > 0 && mapped[0] <= last && (len(logged) == 0 || mapped[0] < logged[0].ID):
			s, mapped = sc.surveyor.load(mapped[0]), mapped[1:]
		case len(logged) > 0 && logged[0].ID <= last:
			if len(mapped) > 0 && mapped[0] == logged[0].ID {
				mapped = mapped[1:]
			}
			s, logged = sc.surveyor.loadAs(logged[0], namespace.Live), logged[1:]
		default:
			return last
		}
		work += sc.examiner.examine(s)
		if sc.lock.batchDone(work) {
			return s.block.ID
		}
	}
}
