package repair

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// slowFactor is how many times the usual delay a disk must have to count as slow.
const slowFactor = 4

// diskCondition is what follows from a node's disks, apart from their sizes.
type diskCondition struct {
	// roomPace is the pace of its best disk with room, or PROMPT if it has no room.
	roomPace rpc.Disk_Pace
	// worstPace is the pace of its worst disk. Reports do not say which replica is
	// on which disk, so it stands for all of them.
	worstPace rpc.Disk_Pace
	// draining says that a disk which was removed still has replicas.
	draining bool
	// overflow is how many bytes must go to other nodes before that disk can be emptied.
	overflow int64
}

// setDisks takes what a heartbeat says of the disks.
func (n *node) setDisks(disks []*rpc.Disk) {
	n.disks, n.capacity, n.used, n.free = disks, 0, 0, 0
	var toMove, leastOverflow int64
	n.draining = false
	for _, disk := range disks {
		if disk.Failure != "" {
			continue
		}
		n.used += int64(disk.UsedBytes)
		switch disk.Removal {
		case rpc.Disk_LISTED:
			n.capacity += int64(disk.CapacityBytes)
			n.free += int64(disk.FreeBytes)
		case rpc.Disk_DRAINING:
			n.draining = true
			toMove += int64(disk.UsedBytes)
		case rpc.Disk_DRAINED:
		}
		if disk.LacksRoom {
			leastOverflow = 1 // the room may be enough in all, and on no single disk
		}
	}
	n.overflow, n.free = max(toMove-n.free, leastOverflow), max(n.free-toMove, 0)
}

// paceOf says that a disk is slow only if most nodes have a far quicker one. So when
// the whole cluster is busy, no disk is slow.
func (k *Keeper) paceOf(disk *rpc.Disk) rpc.Disk_Pace {
	if disk.Pace == rpc.Disk_PROMPT && k.usualDelay < rpc.SlowDelay && disk.Delay() >= max(rpc.SlowDelay, slowFactor*k.usualDelay) {
		return rpc.Disk_SLOW
	}
	return disk.Pace
}

func (k *Keeper) judgePaces(n *node) {
	room, worst, hasRoom := rpc.Disk_HUNG, rpc.Disk_PROMPT, false
	for _, disk := range n.disks {
		if disk.Failure != "" {
			continue
		}
		pace := k.paceOf(disk)
		worst = max(worst, pace)
		if disk.FreeBytes >= rpc.MaxPacket {
			room, hasRoom = min(room, pace), true
		}
	}
	if !hasRoom {
		room = rpc.Disk_PROMPT
	}
	if (worst == rpc.Disk_HUNG) != (n.worstPace == rpc.Disk_HUNG) {
		k.touch(n) // what its replicas prove has changed
	}
	n.roomPace, n.worstPace = room, worst
}

// compareDisks finds the usual delay: the median, over the live nodes, of that of
// each node's quickest disk.
func (k *Keeper) compareDisks() {
	var delays []time.Duration
	for _, n := range k.serving {
		if delay, ok := n.leastDelay(); ok && n.liveness == live {
			delays = append(delays, delay)
		}
	}
	var usual time.Duration
	if len(delays) > 0 {
		slices.Sort(delays)
		usual = delays[(len(delays)-1)/2]
	}
	if usual != k.usualDelay {
		k.usualDelay = usual
		for _, n := range k.nodes {
			k.judgePaces(n)
		}
	}
}

func (n *node) leastDelay() (least time.Duration, ok bool) {
	for _, disk := range n.disks {
		if disk.Failure == "" && disk.Removal == rpc.Disk_LISTED && (!ok || disk.Delay() < least) {
			least, ok = disk.Delay(), true
		}
	}
	return least, ok
}

// describeDisks returns a node's disks, each with the pace that paceOf gives it.
func (k *Keeper) describeDisks(n *node) []*rpc.Disk {
	if n.worstPace == rpc.Disk_PROMPT {
		return n.disks
	}
	disks := make([]*rpc.Disk, len(n.disks))
	for i, disk := range n.disks {
		disks[i] = proto.CloneOf(disk)
		disks[i].Pace = k.paceOf(disk)
	}
	return disks
}

// addSlowNodes fills up a chain that is too short with nodes whose disks are slow.
func (k *Keeper) addSlowNodes(chain []*node, required int) []*node {
	for _, n := range k.serving {
		if len(chain) >= required {
			break
		}
		if n.roomPace == rpc.Disk_SLOW && n.liveness == live && n.writable() > 0 {
			chain = append(chain, n)
		}
	}
	return chain
}

// hasHungRoom says that a live node would take writes, if its disks answered.
func hasHungRoom(n *node) bool { return n.liveness == live && n.roomPace == rpc.Disk_HUNG }
