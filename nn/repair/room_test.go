package repair

import (
	"testing"
	"time"

	"dfs/rpc"
)

// newSharedDisk returns three datanodes of one machine, which each report the same free space.
func newSharedDisk(t *testing.T, free uint64) *cluster {
	c := newCluster(t, 1, "a", "a", "a")
	for _, dn := range c.datanodes {
		dn.info.Place.Machine = "here"
	}
	c.leader.nodes.regroup()
	c.setCapacity(free)
	return c
}

func (c *cluster) setCapacity(bytes uint64) {
	for _, dn := range c.datanodes {
		dn.capacity = bytes
	}
	c.run(2 * heartbeat)
}

func (c *cluster) book(inode uint64, grant *rpc.Grant, commit *rpc.Commit) uint64 {
	return c.leader.Book(&rpc.Reply{Attr: &rpc.Attr{Inode: inode, Replication: 3}, Grant: grant}, commit, nil)
}

func TestBookingsFitInASharedDiskAndEnd(t *testing.T) {
	const free, files = 10 << 30, 1000
	c := newSharedDisk(t, free)
	var booked, last uint64
	for inode := range uint64(files) {
		last = c.book(inode, c.grant(3, nil), nil)
		booked += 3 * last
	}
	if booked > free || last < 100<<10 {
		t.Fatalf("%d bytes are booked, and the last file got %d", booked, last)
	}
	c.book(0, nil, &rpc.Commit{Release: true})
	expect(c, "bookings after a release", len(c.leader.bookings.byInode), files-1)
	c.run(bookingTime + time.Second)
	expect(c, "the room once the writers have died", c.book(files, nil, nil), maxRoom)
}

func TestCommitsUseUpRoomBetweenHeartbeats(t *testing.T) {
	c := newSharedDisk(t, 400*mib)
	grant := c.grant(3, nil)
	var length uint64
	for room := c.book(1, grant, nil); room > 0; {
		length += room
		if 3*length > 400*mib {
			t.Fatalf("there was room for three replicas of %d bytes", length)
		}
		update := &rpc.BlockUpdate{Block: grant.Block, Length: length, Holders: names(grant.Chain)}
		room = c.book(1, nil, &rpc.Commit{Blocks: []*rpc.BlockUpdate{update}})
	}
	if 3*length < 300*mib {
		t.Fatalf("there was room for only %d bytes", length)
	}
}

func TestOnlyBookedBytesGetBlocksOnFullNodes(t *testing.T) {
	c := newSharedDisk(t, 400*mib)
	c.book(1, c.grant(3, nil), nil)
	c.setCapacity(1)
	granted := func(inode uint64) (blocks int) {
		for range 2 * maxFullGrants {
			grant := c.grant(3, nil)
			expect(c, "room", c.book(inode, grant, nil), 0)
			if grant.Refusal == nil {
				blocks++
			}
		}
		return blocks
	}
	expect(c, "blocks of the file with a booking", granted(1), maxFullGrants)
	expect(c, "blocks of a new file", granted(2), 0)
}
