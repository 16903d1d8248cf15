package repair

import (
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	maxDeletions     = 8192 // under way on one node
	maxVerifications = 256  // waiting to be sent to one node
	// orderPatience is how long a node may go without finishing any of its orders,
	// beyond the time that the bandwidth limit explains.
	orderPatience = 10 * time.Minute
)

type replicaKey struct {
	block uint64
	shard uint8
}

func (key replicaKey) message() *rpc.Replica {
	return &rpc.Replica{Block: key.block, Shard: uint32(key.shard)}
}

// orders is what this leader has asked of a datanode on one stream.
type orders struct {
	unsent   *rpc.Orders
	deleting map[replicaKey]int64 // their lengths, until they are reported gone; nil if none
	tasks    []*task
	// When a deletion, and a task, last finished or none was under way.
	deleted, finished time.Time
}

func (o *orders) isDeleting(key replicaKey) bool {
	if o.deleting == nil {
		return false // the usual case, without the cost of a call
	}
	_, ok := o.deleting[key]
	return ok
}

// outbox returns the orders that go out next.
func (l *Stream) outbox() *rpc.Orders {
	if l.unsent == nil {
		l.unsent = &rpc.Orders{}
		l.wake.Raise()
	}
	return l.unsent
}

// TakeOrders returns a link's waiting orders, or nil, with the position that
// was given to Lead, which the server must not raise to a later term. After an
// error the stream must end. Orders that were taken must be sent, or the stream ended.
func (k *Keeper) TakeOrders(link *Stream) (*rpc.Orders, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	taken := link.unsent
	if link.unsent = nil; taken != nil {
		taken.Position = k.position
	}
	return taken, link.ended
}

// deleteWhere orders the chosen copies of a block deleted, on the nodes that take
// orders. The caller has the proof.
func (k *Keeper) deleteWhere(s *survey, chosen func(*holding) bool) result {
	outcome := impossible
	for i := range s.holdings {
		h := &s.holdings[i]
		if !h.has(staying|reported|obedient) || !chosen(h) {
			continue
		}
		link := h.node.link
		if len(link.deleting) >= maxDeletions {
			outcome = delayed
			continue
		}
		if k.needsSeal(s) {
			return proposed
		}
		key, outbox := replicaKey{s.block.ID, h.Shard}, link.outbox()
		outbox.Delete = append(outbox.Delete, key.message())
		if link.deleting == nil {
			link.deleting = map[replicaKey]int64{}
		}
		link.deleting[key] = int64(h.Length)
		h.node.leaving += int64(h.Length)
		h.traits &^= staying
		if outcome == impossible {
			outcome = started
		}
	}
	return outcome
}

func (k *Keeper) confirmDeletion(link *Stream, key replicaKey) {
	if bytes, ok := link.deleting[key]; ok {
		if delete(link.deleting, key); len(link.deleting) == 0 {
			link.deleting = nil
		}
		link.node.leaving -= bytes
		link.deleted = k.now
		k.capacityFreed()
	}
}

// chaseOrders ends the stream of a live node that has stopped answering orders.
// An order cannot safely be repeated, but a new stream starts from the truth.
func (k *Keeper) chaseOrders(n *node) {
	link := n.link
	if len(link.deleting) == 0 {
		link.deleted = k.now
	}
	if len(link.tasks) == 0 {
		link.finished = k.now
	}
	taskPatience := orderPatience
	if bandwidth := settings.RepairBandwidth.Get(k.settings); bandwidth > 0 {
		taskPatience += time.Duration(min(16*n.inbound/bandwidth, 1<<30)) * time.Second
	}
	if k.now.Sub(link.deleted) > orderPatience || k.now.Sub(link.finished) > taskPatience {
		k.endLink(n, rpc.Errorf(rpc.Code_UNAVAILABLE, "datanode %s has not carried out its orders: check its disks", n.name()))
	}
}

// Suspect has a holder check a replica that a reader found corrupt.
func (k *Keeper) Suspect(report *rpc.ReportCorrupt) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.suspect(report.GetBlock(), report.GetShard(), report.GetNode())
}

func (k *Keeper) suspect(block uint64, shard uint32, name string) {
	n := k.byName[name]
	if n == nil || n.link == nil || k.position == nil {
		return
	}
	s := k.survey(block)
	believed := slices.ContainsFunc(s.holdings, func(h holding) bool {
		return h.node == n && uint32(h.Shard) == shard && h.has(good)
	})
	waiting := n.link.unsent.GetVerify()
	asked := slices.ContainsFunc(waiting, func(r *rpc.Replica) bool { return r.Block == block && r.Shard == shard })
	if believed && !asked && len(waiting) < maxVerifications {
		order := replicaKey{block, uint8(shard)}.message()
		if shard != 0 && int(shard) <= len(s.block.ShardCRCs) {
			order.Length, order.Crc = s.stored.coding.ShardLength(s.block.Length), new(s.block.ShardCRCs[shard-1])
		}
		n.link.outbox().Verify = append(waiting, order)
	}
}
