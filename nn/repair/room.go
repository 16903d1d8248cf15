package repair

import (
	"slices"
	"time"

	"dfs/rpc"
)

// A write returns before its bytes reach a datanode, and programs ignore errors
// from close. So the leader books room for the uncommitted bytes of each file that
// is being written, and a write that does not fit in it waits for its commit.
//
// Datanodes of one machine may share a disk. So what is booked or written on one
// of them is taken from the free space of them all.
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
	// bookingTime ends the booking of a writer that has died.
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
	lengths    map[uint64]uint64 // committed, of its open blocks that are not empty
	fullGrants int
}

// machineUse is what writers do to the disks of one machine. Each replica counts.
type machineUse struct {
	bookings int
	booked   int64
	written  int64 // committed in this term
}

// bookings is a leader's account of room.
type bookings struct {
	byInode  map[uint64]*booking
	machines map[string]*machineUse
	// measuredAt has, by datanode, its machine's `written` when it last told its free space.
	measuredAt map[string]int64
	swept      time.Time
}

func newBookings() bookings {
	return bookings{byInode: map[uint64]*booking{}, machines: map[string]*machineUse{}, measuredAt: map[string]int64{}}
}

// Book renews the room of a leased file, and returns it. The reply has been through
// Chain. The commit is the request, if it was one.
//
// Bytes that were accepted under a booking may need another block after the nodes
// have filled up. Book then replaces the grant's refusal with the booking's chain.
func (k *Keeper) Book(reply *rpc.Reply, commit *rpc.Commit, writer *rpc.Place) (room uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	b := k.bookings.take(reply.Attr.Inode)
	k.bookings.sweep(k.now)
	written := k.countCommit(b, commit)
	if commit.GetRelease() {
		return 0
	}
	if grant := reply.Grant; grant != nil {
		k.followGrant(b, grant)
	}
	wanted, required := k.chainLengths(reply.Attr.Replication)
	if len(b.chain) == 0 { // the file has no block yet
		b.chain = k.freshChain(wanted, required, 0, writer, nil)
	}
	var offer int64
	if len(b.chain) >= required {
		offer = k.bookings.offer(b.chain, written)
	}
	// The writer may still hold bytes that it accepted under the earlier booking.
	b.bytes, b.renewed = max(b.bytes-written, offer), k.now
	k.bookings.put(reply.Attr.Inode, b)
	return uint64(offer)
}

// countCommit charges a commit's new bytes to their holders, and returns how many they are.
func (k *Keeper) countCommit(b *booking, commit *rpc.Commit) (written int64) {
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
			if n := k.byName[name]; n != nil {
				b.chain = append(b.chain, n)
				k.bookings.machineOf(n).written += growth + commitOverhead
			}
		}
	}
	return written
}

// followGrant moves a booking to the chain of a new block or, if the cluster is
// full, the block to the chain of the booking.
func (k *Keeper) followGrant(b *booking, grant *rpc.Grant) {
	b.setLength(grant.Block, grant.Offset)
	if len(grant.Chain) > 0 {
		b.chain = append(b.chain[:0], k.promises[grant.Block].chain...)
		return
	}
	if grant.Refusal.GetCode() != rpc.Code_NO_SPACE || b.bytes == 0 || b.fullGrants == maxFullGrants {
		return
	}
	chain := slices.DeleteFunc(slices.Clone(b.chain), func(n *node) bool { return n.liveness != live || !n.serves() })
	if len(chain) >= max(int(grant.Required), 1) {
		b.fullGrants++
		grant.Refusal = nil
		k.grantChain(grant, chain, k.survey(grant.Block))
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
		// A replica lies on one disk.
		free := min(n.writable(), emptiestDisk(n)-(machine.written-bs.measuredAt[n.name()]))
		room = min(room, (free-machine.booked-roomMargin)/int64(roomParts+machine.bookings+len(chain)))
		if machine.bookings >= manyBookings && written < smallRoom/4 {
			room = min(room, smallRoom)
		}
	}
	return max(room, 0)
}

// emptiestDisk returns the most free space that a node last reported on a disk that takes replicas.
func emptiestDisk(n *node) (free int64) {
	for _, disk := range n.disks {
		if disk.Removal == rpc.Disk_LISTED && disk.Pace != rpc.Disk_HUNG {
			free = max(free, int64(disk.FreeBytes))
		}
	}
	return free
}

// measured notes that a node has just told its free space.
func (bs *bookings) measured(n *node) { bs.measuredAt[n.name()] = bs.machineOf(n).written }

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
