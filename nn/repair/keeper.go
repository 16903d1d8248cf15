// Package repair is the namenode's knowledge of datanodes and replicas.
package repair

import (
	"log/slog"
	"time"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// Source is the logged state. A Keeper calls it while holding its own lock.
type Source interface {
	Block(id uint64) (namespace.Block, namespace.Fate)
	// Blocks returns up to limit live blocks, in order, from that id on.
	Blocks(from uint64, limit int) []namespace.Block
	BlockCount() uint64
	Settings() settings.Values
}

// TickInterval is the longest that the server should leave between Ticks.
const TickInterval = 100 * time.Millisecond

// Keeper keeps every block at its target. It is safe for concurrent use.
type Keeper struct{}

// New returns a follower that knows no datanode. It does not call the source.
func New(source Source, logger *slog.Logger, now time.Time) *Keeper { return &Keeper{} }

// SetNodes takes the logged registry: the known datanodes and their duties.
func (k *Keeper) SetNodes(records []*rpc.DatanodeRecord, now time.Time) {}

// Link is one stream of one datanode.
type Link struct{}

// Wake fires when TakeOrders has something, or the link has ended.
func (l *Link) Wake() <-chan struct{} { return nil }

// Attach starts a stream, and ends the node's older one. The caller has checked
// the registration's protocol, cluster and identity. The report that carried it
// goes to Report like any other.
func (k *Keeper) Attach(registration *rpc.Registration, now time.Time) (*Link, error) {
	return &Link{}, nil
}

// Report takes a link's next report. After an error the stream must end.
func (k *Keeper) Report(link *Link, report *rpc.Report, now time.Time) error { return nil }

// Detach ends a stream, which makes its node stale.
func (k *Keeper) Detach(link *Link) {}

// TakeOrders returns a link's waiting orders, or nil, with the position that
// was given to Lead, which the server must not raise to a later term. After an
// error the stream must end. Orders that were taken must be sent, or the stream ended.
func (k *Keeper) TakeOrders(link *Link) (*rpc.Orders, error) { return nil, nil }

// Changed takes the namespace's changes, in order, on leaders and followers alike.
// Call it before replying to the requests that made them.
func (k *Keeper) Changed(changes []namespace.BlockChange) {}

// Lead starts giving orders. Call it again when the lineage changes.
func (k *Keeper) Lead(position *rpc.Position) {}

// Follow stops giving orders.
func (k *Keeper) Follow() {}

// Reset tells that an image has replaced the state.
func (k *Keeper) Reset() {}

// Wake fires when a Tick has work to do.
func (k *Keeper) Wake() <-chan struct{} { return nil }

// Tick does a bounded share of the work. The server calls it on leaders and
// followers alike: again at once if busy, else on Wake or after TickInterval.
// It must log the edits, and wait until each is applied or has failed, before
// the next Tick. In safe mode there are no orders and no edits.
func (k *Keeper) Tick(now time.Time, safeMode bool) (edits []*rpc.Edit, busy bool) { return nil, false }

// Reported tells whether start-up is over and, if not, what it waits for.
func (k *Keeper) Reported() (ready bool, progress string) { return true, "" }

// Locate returns where a block can be read, best first.
func (k *Keeper) Locate(block uint64, reader *rpc.Place) []*rpc.Holder { return nil }

// Chain fills in a grant's chain and required, or its refusal.
func (k *Keeper) Chain(grant *rpc.Grant, writer *rpc.Place, avoid []string) {}

// Suspect has a holder check a replica that a reader found corrupt.
func (k *Keeper) Suspect(report *rpc.ReportCorrupt) {}

// Judgement is what fsck says of a block.
type Judgement struct {
	Verdict rpc.FileHealth_Verdict
	// Live and Wanted count replicas or, for a coded block, distinct shards.
	Live, Wanted int
	// Problem may be set for a healthy block too, as a warning.
	Problem string
	// Holders are the good copies on nodes that are not dead.
	Holders []*rpc.Holder
}

// Judge tells how safe a block is.
func (k *Keeper) Judge(block uint64) Judgement { return Judgement{} }

// CheckCoding refuses a policy that the cluster has too few datanodes for.
func (k *Keeper) CheckCoding(coding *rpc.Coding) error { return nil }

// Health counts the blocks by their condition.
func (k *Keeper) Health() *rpc.BlockHealth { return &rpc.BlockHealth{} }

// Nodes describes the datanodes, in name order.
func (k *Keeper) Nodes() []*rpc.DatanodeStatus { return nil }

// Space returns the total and free bytes for files at the default replication.
func (k *Keeper) Space() *rpc.Space { return &rpc.Space{} }

// DiscardUnknown gives up the replicas, known now, of blocks that the log never made.
func (k *Keeper) DiscardUnknown() {}
