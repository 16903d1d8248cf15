package repair

import (
	"math"
	"time"

	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// Source is the namespace's state. A Keeper calls it while holding its own lock.
type Source interface {
	Block(id uint64) (namespace.Block, namespace.Liveness)
	// AppendBlocks adds live blocks, in order from that id on, until there are limit in all.
	AppendBlocks(blocks []namespace.Block, from uint64, limit int) []namespace.Block
	BlockCount() uint64
	Settings() settings.Values
}

// TickInterval is the longest that the server should leave between Ticks.
const TickInterval = 100 * time.Millisecond

// Keeper keeps every block at its target. It is safe for concurrent use: each method
// takes the lock, and calls the part whose job the request is.
type Keeper struct {
	source Source
	wake   wake.Signal

	mu         *priorityLock // guards all below, and every node and Stream
	env        *env
	nodes      *registry
	monitor    *livenessMonitor
	reports    *reportHandler
	replicas   *replicaMap
	surveyor   *surveyor
	examiner   *examiner
	scans      *scanRequests
	scanner    *scanner
	dispatcher *dispatcher
	balancer   *balancer
	tasks      *taskTable
	chains     *chainPicker
	bookings   *bookings
	assembler  *assembler
	termState  []termState
}

// termState is a part with state that lasts for one leader's term.
type termState interface {
	// reset forgets that state. It is also called once before the part is first used.
	reset()
}

// Lead starts giving orders. Call it again when the lineage changes.
func (k *Keeper) Lead(position *rpc.Position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !sameTerm(position, k.env.position) {
		k.beginTerm(position)
	}
	k.env.position = position
}

// Follow stops giving orders.
func (k *Keeper) Follow() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.beginTerm(nil)
}

// beginTerm forgets the orders of the last term. A datanode may still carry them out, so
// its copies are not proven again until it has said that it obeys the new leader.
func (k *Keeper) beginTerm(position *rpc.Position) {
	k.env.position = position
	for _, part := range k.termState {
		part.reset()
	}
	k.scans.request(partialScan)
}

// Reset tells the Keeper that any block may have changed, as when an image replaces the namespace.
func (k *Keeper) Reset() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.scans.request(fullScan)
}

// Changed takes the namespace's changes, in order, on leaders and followers alike.
// Call it before replying to the requests that made them.
func (k *Keeper) Changed(changes []namespace.BlockChange) {
	for len(changes) > 0 {
		k.mu.Lock()
		for work := 0; work < fullBatch && len(changes) > 0; changes = changes[1:] {
			work += k.examiner.applyChange(&changes[0])
		}
		k.mu.Unlock()
	}
}

// SetNodes takes the edit log's records of the datanodes and their duties. A node whose
// record has gone is forgotten, with its replicas.
func (k *Keeper) SetNodes(records []*rpc.DatanodeRecord, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.env.advance(now)
	for _, n := range k.nodes.setRecords(records, now) {
		k.monitor.remove(n)
	}
}

// Wake fires when a Tick has work to do.
func (k *Keeper) Wake() <-chan struct{} { return k.wake }

// Tick does a bounded amount of background work. The server calls it on leaders and
// followers alike: again at once if busy, else on Wake or after TickInterval.
// The server must log the edits, and wait until each is applied or has failed, before
// the next Tick. In safe mode nothing is copied, deleted or logged.
func (k *Keeper) Tick(now time.Time, safeMode bool) (edits []*rpc.Edit, busy bool) {
	values := k.source.Settings()
	phases := []func() (more bool){
		func() bool {
			k.env.settings, k.env.safeMode = values, safeMode
			k.env.advance(now)
			k.monitor.check()
			return k.examiner.examineDue(k.mu)
		},
		k.scanner.step,
		k.balancer.step,
		func() (more bool) {
			edits, more = k.dispatcher.step()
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

// Attach starts a datanode's stream, and ends its older one. The caller has checked the
// registration's protocol, cluster and identity. The report that carried the registration
// goes to Report like any other.
func (k *Keeper) Attach(registration *rpc.Registration, now time.Time) (*Stream, error) {
	if registration.GetNode().GetName() == "" {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a datanode must have a name")
	}
	k.mu.lockInBackground()
	defer k.mu.unlockInBackground()
	k.env.advance(now)
	return k.monitor.attach(registration)
}

// Detach ends a stream, which makes its node stale.
func (k *Keeper) Detach(stream *Stream) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if stream.ended == nil {
		k.monitor.endStream(stream.node, rpc.Errorf(rpc.Code_UNAVAILABLE, "the stream of datanode %s has ended", stream.node.name()))
	}
}

// Report takes a stream's next report. After an error the stream must end.
func (k *Keeper) Report(stream *Stream, report *rpc.Report, now time.Time) error {
	k.mu.lockInBackground()
	defer k.mu.unlockInBackground()
	k.env.advance(now)
	return k.reports.handle(stream, report)
}

// TakeOrders returns a stream's waiting orders, or nil. They carry the position that was
// given to Lead, which the server must not raise to a later term. The server must send
// them or end the stream. After an error the stream must end.
func (k *Keeper) TakeOrders(stream *Stream) (*rpc.Orders, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return stream.takeOrders(k.env.position), stream.ended
}

// Suspect has a datanode verify a replica that a reader found corrupt.
func (k *Keeper) Suspect(report *rpc.ReportCorrupt) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.reports.suspect(report.GetBlock(), report.GetShard(), report.GetNode())
}

// Locate returns where a block can be read, best first. Corrupt copies come last.
// If the good ones on live nodes are too few, it adds any that might serve.
func (k *Keeper) Locate(block uint64, reader *rpc.Place) []*rpc.Holder {
	k.mu.Lock()
	defer k.mu.Unlock()
	return locate(k.surveyor.survey(block), reader, k.chains.open, k.env.random)
}

// Chain fills in a grant's chain and required, or its refusal.
func (k *Keeper) Chain(grant *rpc.Grant, writer *rpc.Place, avoid []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.chains.fill(grant, writer, avoid)
}

// Book renews the room of a leased file, and returns it. The reply's grant, if it has
// one, has been through Chain. The commit is the request, if it was one.
//
// Bytes that were accepted under a booking may need another block after the nodes
// have filled up. Book then replaces the grant's refusal with the booking's chain.
func (k *Keeper) Book(reply *rpc.Reply, commit *rpc.Commit, writer *rpc.Place) (room uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.bookings.renew(reply, commit, writer)
}

// Assemble orders an open block to be made from parts of others, on as many datanodes as it
// should have. The channel gets the outcome. It fails with BUSY while repair needs the bandwidth.
func (k *Keeper) Assemble(block uint64, parts []namespace.Extent) (holders []string, outcome <-chan error, err error) {
	k.mu.lockInBackground()
	defer k.mu.unlockInBackground()
	return k.assembler.start(block, parts)
}

// IsProven says that a sealed block has all its copies, as surely as is needed to delete others.
// With coded set, it must also have reached the coding that it is to have.
func (k *Keeper) IsProven(block uint64, coded bool) bool {
	k.mu.lockInBackground()
	defer k.mu.unlockInBackground()
	return k.assembler.isProven(block, coded)
}

// CheckCoding refuses a policy that the cluster has too few datanodes for.
func (k *Keeper) CheckCoding(coding *rpc.Coding) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.nodes.checkCoding(coding)
}

// DiscardUnknown has the replicas deleted of blocks that the namespace never made, as far
// as they are known now. Those on unreachable nodes stay, until it is called again.
func (k *Keeper) DiscardUnknown() {
	for from, done := uint64(0), false; !done; {
		k.mu.lockInBackground()
		last := k.dispatcher.discardUnknown(from)
		k.mu.unlockInBackground()
		from, done = last+1, last == math.MaxUint64
	}
	k.wake.Raise()
}

// Judge tells how safe a block is.
func (k *Keeper) Judge(block uint64) Judgement {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.surveyor.survey(block).judge()
}

// Health counts the blocks by their condition, in constant time. After a change in a
// node's state, the counts are true again when the next scan has ended.
func (k *Keeper) Health() *rpc.BlockHealth {
	k.mu.Lock()
	defer k.mu.Unlock()
	counts := countBlocks(k.replicas)
	return &rpc.BlockHealth{
		Blocks:          k.source.BlockCount(),
		UnderReplicated: counts.byClass[underReplicated],
		Missing:         counts.unreadable(),
		OverReplicated:  counts.byClass[overReplicated],
		Misplaced:       counts.misplaced,
		CorruptReplicas: uint64(k.replicas.Corrupt()),
		UnknownReplicas: counts.unknownReplicas,
		Converting:      counts.converting,
		Tasks:           uint64(k.tasks.running),
		CopiedBytes:     k.tasks.copiedBytes,
		UnbalancedBytes: k.balancer.balance.bytesToMove,
	}
}

// Reported tells whether start-up is over and, if not, what it waits for. It is
// over when 99.9% of the blocks have been reported, or when there is nothing left
// to wait for: every datanode has reported, and none lacks a disk.
func (k *Keeper) Reported() (ready bool, progress string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	counts := countBlocks(k.replicas)
	return startupProgress(k.nodes.all, counts.reported(), k.source.BlockCount())
}

// Nodes describes the datanodes, in name order.
func (k *Keeper) Nodes() []*rpc.DatanodeStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	return describeNodes(k.nodes, k.replicas)
}

// Space returns the total and free bytes for files at the default replication.
func (k *Keeper) Space() *rpc.Space {
	k.mu.Lock()
	defer k.mu.Unlock()
	replication, required := k.chains.lengths(uint32(settings.Replication.Get(k.source.Settings())))
	return spaceOf(k.nodes.serving, replication, required)
}
