// Package repair is the namenode's knowledge of datanodes and replicas. Its
// Keeper takes in datanodes' reports and the namespace's changes, tells clients
// where to read and write, and orders the copies, deletions and conversions that
// bring every block to its target.
//
// A Keeper has no goroutine, clock or I/O, so a whole cluster can be simulated.
// Every event ends in examine, which counts a block's condition and queues it by
// risk. Only Tick acts, on a fresh look at the log, and it keeps these rules:
//
//   - A replica of a live block is deleted only on proof (see proven) that the
//     block has its target without it. Any other needs the log's word that the
//     block was freed, or the admin's that an unknown block is given up.
//   - Nothing is done to a block until it is sealed.
//   - An unreachable node is not an empty one: nothing is copied for its sake
//     until it is dead, and nothing is deleted on the strength of it.
//   - No call holds the lock for more than a bounded share of work.
package repair

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/nn/placement"
	"dfs/rpc"
)

// Source is the logged state. A Keeper calls it while holding its own lock.
type Source interface {
	Block(id uint64) (namespace.Block, namespace.Liveness)
	// AppendBlocks adds live blocks, in order from that id on, until there are limit in all.
	AppendBlocks(blocks []namespace.Block, from uint64, limit int) []namespace.Block
	BlockCount() uint64
	Settings() settings.Values
}

// TickInterval is the longest that the server should leave between Ticks.
const TickInterval = 100 * time.Millisecond

// Keeper keeps every block at its target. It is safe for concurrent use.
type Keeper struct {
	source Source
	logger *slog.Logger
	wake   wake.Signal

	mu       lock // guards all below, and every node and Stream
	random   *rand.Rand
	started  time.Time
	now      time.Time       // the latest that a caller gave
	settings settings.Values // as of the latest Tick
	safeMode bool            // likewise
	roster
	leadership

	replicas blockmap.Map
	claims   map[uint64]claim
	audit    audit
	queue    queue
	alarms   alarms
	rated    int // nodes considered as targets, which counts as work

	// Scratch space. Whatever takes a new survey ends the use of the last.
	current survey
	set     placement.Set
}

// leadership is what a Keeper forgets when a term ends.
type leadership struct {
	position *rpc.Position // nil on a follower

	promises map[uint64]promise // by block, as are the other maps
	recent   map[uint64]bool    // see unheardCopies
	hot      map[uint64]heat
	encoded  map[uint64]encoding
	backoffs map[uint64]backoff
	working  map[uint64]int // how many tasks are under way

	bookings    bookings
	taskCount   int
	copiedBytes uint64
	discarding  bool
	balancer    balancer
	proposal    proposal
}

// New returns a follower that knows no datanode. It does not call the source.
func New(source Source, logger *slog.Logger, now time.Time) *Keeper {
	k := &Keeper{
		source:   source,
		logger:   logger,
		wake:     wake.New(),
		random:   rand.New(rand.NewPCG(uint64(now.UnixNano()), 0)),
		started:  now,
		now:      now,
		safeMode: true,
		roster:   newRoster(now),
		claims:   map[uint64]claim{},
	}
	k.beginTerm(nil)
	k.requestAudit(everyBlock)
	return k
}

// Lead starts giving orders. Call it again when the lineage changes.
func (k *Keeper) Lead(position *rpc.Position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !sameTerm(position, k.position) {
		k.beginTerm(position)
	}
	k.position = position
}

// Follow stops giving orders.
func (k *Keeper) Follow() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.beginTerm(nil)
}

// beginTerm forgets the orders of the last term. A datanode may yet carry them
// out, but it is not trusted again until it has said that it no longer will.
func (k *Keeper) beginTerm(position *rpc.Position) {
	k.leadership = leadership{
		position: position,
		bookings: newBookings(),
		promises: map[uint64]promise{},
		recent:   map[uint64]bool{},
		hot:      map[uint64]heat{},
		encoded:  map[uint64]encoding{},
		backoffs: map[uint64]backoff{},
		working:  map[uint64]int{},
	}
	for _, n := range k.nodes {
		n.commitments = commitments{}
		if !n.serves() {
			k.touch(n)
		}
		if n.link != nil {
			n.link.orders = orders{}
		}
	}
	k.requestAudit(unsettledBlocks)
}

func sameTerm(a, b *rpc.Position) bool {
	return a != nil && b != nil && a.Lineage == b.Lineage && a.Term == b.Term
}

// Reset tells that an image has replaced the state.
func (k *Keeper) Reset() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.requestAudit(everyBlock)
}

// Changed takes the namespace's changes, in order, on leaders and followers alike.
// Call it before replying to the requests that made them.
func (k *Keeper) Changed(changes []namespace.BlockChange) {
	for len(changes) > 0 {
		k.mu.Lock()
		for work := 0; work < share && len(changes) > 0; changes = changes[1:] {
			work += k.applyChange(&changes[0])
		}
		k.mu.Unlock()
	}
}

func (k *Keeper) applyChange(change *namespace.BlockChange) (work int) {
	fate := namespace.Live
	if change.Freed {
		fate = namespace.Freed
	}
	if change.Freed || change.Block.State != namespace.Open {
		k.releasePromise(change.Block.ID)
	}
	delete(k.backoffs, change.Block.ID)
	s := k.load(change.Block, fate)
	if !change.Freed {
		k.addClaims(s, change.Holders)
		k.noteRecent(change.Block.ID)
	}
	return k.examine(s)
}

// Wake fires when a Tick has work to do.
func (k *Keeper) Wake() <-chan struct{} { return k.wake }

// Tick does a bounded share of the work. The server calls it on leaders and
// followers alike: again at once if busy, else on Wake or after TickInterval.
// It must log the edits, and wait until each is applied or has failed, before
// the next Tick. In safe mode nothing is copied, deleted or logged.
func (k *Keeper) Tick(now time.Time, safeMode bool) (edits []*rpc.Edit, busy bool) {
	values := k.source.Settings()
	phases := []func() (more bool){
		func() bool {
			k.settings, k.safeMode = values, safeMode
			k.advance(now)
			k.watchNodes()
			return k.ringAlarms()
		},
		k.stepAudit,
		k.stepBalancer,
		func() bool {
			more := k.drainQueue()
			edits = k.takeProposal()
			return more
		},
	}
	for _, phase := range phases {
		k.mu.lockInBackground()
		busy = phase() || busy
		k.mu.unlockInBackground()
	}
	return edits, busy
}

func (k *Keeper) advance(now time.Time) {
	if now.After(k.now) {
		k.now = now
	}
}

// mayAct says that orders may be given.
func (k *Keeper) mayAct() bool { return k.position != nil && !k.safeMode }
