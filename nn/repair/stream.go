package repair

import (
	"slices"
	"time"

	"dfs/internal/wake"
	"dfs/nn/blockmap"
	"dfs/rpc"
)

const (
	maxDeletions     = 8192 // under way on one node
	maxVerifications = 256  // waiting to be sent to one node
)

// Stream is one connection of one datanode: its reports come in, and orders go out.
// The Keeper's lock guards it.
type Stream struct {
	node   *node
	holder blockmap.Holder // its id in the block map
	wake   wake.Signal
	ended  error // why it has ended; nil while it is open

	number   uint64        // of the latest report
	complete bool          // its full report, which lists every replica, has ended
	obeys    *rpc.Position // the leader that the node says it takes orders from
	orders   orders

	unreachable string // see Keeper.SetUnreachable
}

// orders is what this leader has asked of a datanode on one stream.
type orders struct {
	unsent   *rpc.Orders
	deleting map[replicaKey]int64 // the copies' lengths, until they are reported gone; nil if none
	tasks    []*task
	// The last time that a deletion, or a task, finished or that none was under way.
	deletionProgress, taskProgress time.Time
}

// replicaKey names a copy on one node. Shard 0 is a whole replica.
type replicaKey struct {
	block uint64
	shard uint8
}

func (key replicaKey) message() *rpc.Replica {
	return &rpc.Replica{Block: key.block, Shard: uint32(key.shard)}
}

// Wake fires when TakeOrders has something, or the stream has ended.
func (st *Stream) Wake() <-chan struct{} { return st.wake }

// end closes the stream and forgets its orders. Its tasks must have been abandoned.
func (st *Stream) end(why error) {
	for _, bytes := range st.orders.deleting {
		st.node.pending.leaving -= bytes
	}
	st.ended, st.orders = why, orders{}
	st.wake.Raise()
}

// outbox returns the orders that go out next, for the caller to add to.
func (st *Stream) outbox() *rpc.Orders {
	if st.orders.unsent == nil {
		st.orders.unsent = &rpc.Orders{}
		st.wake.Raise()
	}
	return st.orders.unsent
}

// takeOrders empties the outbox, and returns its orders as those of a leader.
func (st *Stream) takeOrders(leader *rpc.Position) *rpc.Orders {
	taken := st.orders.unsent
	st.orders.unsent = nil
	if taken != nil {
		taken.Position = leader
	}
	return taken
}

func (st *Stream) orderDeletion(key replicaKey, bytes int64) {
	outbox := st.outbox()
	outbox.Delete = append(outbox.Delete, key.message())
	if st.orders.deleting == nil {
		st.orders.deleting = map[replicaKey]int64{}
	}
	st.orders.deleting[key] = bytes
	st.node.pending.leaving += bytes
}

func (st *Stream) isDeleting(key replicaKey) bool {
	if st.orders.deleting == nil {
		return false // the usual case, without the cost of a map lookup
	}
	_, ok := st.orders.deleting[key]
	return ok
}

// confirmDeletion notes that a copy is gone, and says whether its deletion had been ordered.
func (st *Stream) confirmDeletion(key replicaKey, now time.Time) (ordered bool) {
	bytes, ordered := st.orders.deleting[key]
	if !ordered {
		return false
	}
	delete(st.orders.deleting, key)
	if len(st.orders.deleting) == 0 {
		st.orders.deleting = nil
	}
	st.node.pending.leaving -= bytes
	st.orders.deletionProgress = now
	return true
}

// orderVerification has the node check its copy of a block, if that copy is believed to be good.
func (st *Stream) orderVerification(s *survey, shard uint32) {
	believed := slices.ContainsFunc(s.copies, func(c blockCopy) bool {
		return c.node == st.node && uint32(c.Shard) == shard && c.has(good)
	})
	waiting := st.orders.unsent.GetVerify()
	asked := slices.ContainsFunc(waiting, func(r *rpc.Replica) bool { return r.Block == s.block.ID && r.Shard == shard })
	if !believed || asked || len(waiting) >= maxVerifications {
		return
	}
	order := replicaKey{s.block.ID, uint8(shard)}.message()
	if shard != 0 && int(shard) <= len(s.block.ShardCRCs) {
		order.Length, order.Crc = s.stored.coding.ShardLength(s.block.Length), new(s.block.ShardCRCs[shard-1])
	}
	st.outbox().Verify = append(waiting, order)
}

// stalledFor returns how long deletions, and tasks, have been under way without one
// finishing. It must be called regularly, because it also notes when there are none.
func (st *Stream) stalledFor(now time.Time) (deletions, tasks time.Duration) {
	o := &st.orders
	if len(o.deleting) == 0 {
		o.deletionProgress = now
	}
	if len(o.tasks) == 0 {
		o.taskProgress = now
	}
	return now.Sub(o.deletionProgress), now.Sub(o.taskProgress)
}
