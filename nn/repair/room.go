package repair

import (
	"slices"
	"time"

	"dfs/rpc"
)

const (
	// maxRoom is more than a client leaves uncommitted in one file.
	maxRoom = 64 << 20
	// smallRoom is the most for a file that writes little, on a machine that has
	// manyBookings. It leaves the space to the files that write much.
	smallRoom    = 1 << 20
	manyBookings = 64
	// roomMargin is never booked. It is for what the leader does not count: the
	// datanodes' logs, copies, and other programs.
	roomMargin = 64 << 20
	// A file gets one part in roomParts of the unbooked space, and less for each
	// booking that exists. So no number of files uses it up.
	roomParts = 16
	// commitOverhead is what a commit takes on a disk beside its bytes.
	commitOverhead = 8 << 10
	// bookingTime is how long a booking lasts if it is not renewed, as when its writer has died.
	bookingTime = time.Minute
	// maxFullGrants is how many blocks on full nodes a file gets between two commits.
	maxFullGrants = 8
)

// booking is the room of one file.
type booking struct {
	chain      []*node
	machines   []*machineUse // of the chain, while the booking is in the account
	bytes      int64         // on each node
	renewed    time.Time
	lengths    map[uint64]uint64 // the committed lengths of its open blocks, if not zero
	fullGrants int               // see maxFullGrants
}

// machineUse is what writers do to the disks of one machine. Each replica counts.
type machineUse struct {
	bookings int
	booked   int64
	written  int64 // committed in this term
}

// bookings is a leader's account of the disk space that it has promised to writers.
//
// A write returns before its bytes reach a datanode, and programs ignore errors from
// close. So the leader books room for the uncommitted bytes of each file that is being
// written, and a write that does not fit in that room waits for its commit.
//
// Datanodes of one machine may share a disk. So what is booked or written on one of
// them is taken from the free space of them all.
type bookings struct {
	env    *env
	nodes  *registry
	chains *chainPicker
	open   *openChains

	byInode  map[uint64]*booking
	machines map[string]*machineUse
	// measuredAt has, for each datanode, its machine's `written` when it last reported its free space.
	measuredAt map[string]int64
	swept      time.Time
}

func (bs *bookings) reset() {
	bs.byInode, bs.machines, bs.measuredAt = map[uint64]*booking{}, map[string]*machineUse{}, map[string]int64{}
	bs.swept = time.Time{}
}

// renew implements Keeper.Book.
func (bs *bookings) renew(reply *rpc.Reply, commit *rpc.Commit, writer *rpc.Place) (room uint64) {
	b := bs.take(reply.Attr.Inode)
	bs.sweep(bs.env.now)
	written := bs.countCommit(b, commit)
	if commit.GetRelease() {
		return 0
	}
	if grant := reply.Grant; grant != nil {
		bs.followGrant(b, grant)
	}
	wanted, required := bs.chains.lengths(reply.Attr.Replication)
	if len(b.chain) == 0 { // the file has no block yet
		b.chain = bs.chains.newChain(wanted, required, 0, writer, nil)
	}
	var offer int64
	if len(b.chain) >= required {
		offer = bs.offer(b.chain, written)
	}
	// The writer may still hold bytes that it accepted under the earlier booking.
	b.bytes, b.renewed = max(b.bytes-written, offer), bs.env.now
	bs.put(reply.Attr.Inode, b)
	return uint64(offer)
}

// countCommit charges a commit's new bytes to their holders, and returns how many they are.
func (bs *bookings) countCommit(b *booking, commit *rpc.Commit) (written int64) {
	for _, update := range commit.GetBlocks() {
		growth := int64(update.Length - min(b.lengths[update.Block], update.Length))
		delete(b.lengths, update.Block)
		if update.Next == rpc.BlockUpdate_STAY_OPEN {
			b.setLength(update.Block, update.Length)
		}
		if growth == 0 || len(update.Holders) == 0 {
			continue
		}
		written, b.fullGrants = written+growth, 0
		b.chain = b.chain[:0]
		for _, name := range update.Holders[:min(len(update.Holders), maxHolders)] {
			if n := bs.nodes.byName[name]; n != nil {
				b.chain = append(b.chain, n)
				bs.machineOf(n).written += growth + commitOverhead
			}
		}
	}
	return written
}

// followGrant moves a booking to the chain of the file's new block. If that block was
// refused because the cluster is full, it gives the block the booking's chain instead.
func (bs *bookings) followGrant(b *booking, grant *rpc.Grant) {
	b.setLength(grant.Block, grant.Offset)
	if len(grant.Chain) > 0 {
		b.chain = append(b.chain[:0], bs.open.nodes(grant.Block)...)
		return
	}
	if grant.Refusal.GetCode() != rpc.Code_NO_SPACE || b.bytes == 0 || b.fullGrants == maxFullGrants {
		return
	}
	chain := slices.DeleteFunc(slices.Clone(b.chain), func(n *node) bool { return n.liveness != live || !n.serves() })
	if len(chain) >= max(int(grant.Required), 1) {
		b.fullGrants++
		bs.chains.override(grant, chain)
	}
}

func (b *booking) setLength(block, length uint64) {
	if length == 0 {
		return
	}
	if b.lengths == nil {
		b.lengths = map[uint64]uint64{}
	}
	b.lengths[block] = length
}

// offer returns the room that a chain can give to a file which has just committed some bytes.
func (bs *bookings) offer(chain []*node, written int64) int64 {
	room := int64(maxRoom)
	for _, n := range chain {
		machine := bs.machineOf(n)
		// A replica must fit on one disk.
		free := min(n.writable(), n.disks.mostFree()-(machine.written-bs.measuredAt[n.name()]))
		room = min(room, (free-machine.booked-roomMargin)/int64(roomParts+machine.bookings+len(chain)))
		if machine.bookings >= manyBookings && written < smallRoom/4 {
			room = min(room, smallRoom)
		}
	}
	return max(room, 0)
}

// noteMeasured notes that a node has just reported its free space.
func (bs *bookings) noteMeasured(n *node) { bs.measuredAt[n.name()] = bs.machineOf(n).written }

func (bs *bookings) machineOf(n *node) *machineUse {
	name := n.info.GetPlace().GetMachine()
	if bs.machines[name] == nil {
		bs.machines[name] = new(machineUse)
	}
	return bs.machines[name]
}

// take removes a file's booking from the account. It returns an empty one if there is none.
func (bs *bookings) take(inode uint64) *booking {
	b := bs.byInode[inode]
	if b == nil {
		return new(booking)
	}
	delete(bs.byInode, inode)
	for _, machine := range b.machines {
		machine.bookings--
		machine.booked -= b.bytes
	}
	return b
}

func (bs *bookings) put(inode uint64, b *booking) {
	bs.byInode[inode] = b
	b.machines = b.machines[:0]
	for _, n := range b.chain {
		machine := bs.machineOf(n)
		machine.bookings++
		machine.booked += b.bytes
		b.machines = append(b.machines, machine)
	}
}

// sweep drops the bookings that have not been renewed.
func (bs *bookings) sweep(now time.Time) {
	if now.Sub(bs.swept) < bookingTime/2 {
		return
	}
	bs.swept = now
	for inode, b := range bs.byInode {
		if now.Sub(b.renewed) > bookingTime {
			bs.take(inode)
		}
	}
}
