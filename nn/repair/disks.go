package repair

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// slowFactor is how many times the cluster's usual delay a disk must have to count as slow.
const slowFactor = 4

// diskSet is one node's disks, and what follows from them. Failed disks count for nothing.
type diskSet struct {
	list []*rpc.Disk // as of the latest heartbeat

	// Sums over the disks. Between heartbeats, used and free follow the reported replicas.
	capacity, used, free int64

	// writePace is the pace of the best disk with free space, or PROMPT if all are full.
	writePace rpc.Disk_Pace
	// worstPace is the pace of the worst disk. Reports do not say which replica is
	// on which disk, so it applies to all of the node's replicas.
	worstPace rpc.Disk_Pace
	// draining says that a disk which the admin removed still has replicas.
	draining bool
	// overflow is how many bytes must go to other nodes before that disk can be emptied.
	overflow int64
}

// set takes the disks of a heartbeat. The caller then calls updatePaces.
func (d *diskSet) set(disks []*rpc.Disk) {
	*d = diskSet{list: disks, writePace: d.writePace, worstPace: d.worstPace}
	var toMove, leastOverflow int64
	for _, disk := range disks {
		if disk.Failure != "" {
			continue
		}
		d.used += int64(disk.UsedBytes)
		switch disk.Removal {
		case rpc.Disk_LISTED:
			d.capacity += int64(disk.CapacityBytes)
			d.free += int64(disk.FreeBytes)
		case rpc.Disk_DRAINING:
			d.draining = true
			toMove += int64(disk.UsedBytes)
		case rpc.Disk_DRAINED:
		}
		if disk.LacksRoom {
			leastOverflow = 1 // the disks may have enough space together, but no single one has
		}
	}
	d.overflow = max(toMove-d.free, leastOverflow)
	d.free = max(d.free-toMove, 0)
}

// grow accounts for a change in the size of the node's replicas. Deleted bytes count
// as free only when a heartbeat says that they are.
func (d *diskSet) grow(bytes int64) {
	d.used = max(d.used+bytes, 0)
	d.free = max(d.free-max(bytes, 0), 0)
}

// paceOf calls a disk slow only if it is far slower than is usual in the cluster.
// So when the whole cluster is busy, no disk is slow.
func paceOf(disk *rpc.Disk, usualDelay time.Duration) rpc.Disk_Pace {
	if disk.Pace == rpc.Disk_PROMPT && usualDelay < rpc.SlowDelay && disk.Delay() >= max(rpc.SlowDelay, slowFactor*usualDelay) {
		return rpc.Disk_SLOW
	}
	return disk.Pace
}

// updatePaces recomputes writePace and worstPace, and says whether the result of hung changed.
func (d *diskSet) updatePaces(usualDelay time.Duration) (hungChanged bool) {
	best, worst, hasSpace := rpc.Disk_HUNG, rpc.Disk_PROMPT, false
	for _, disk := range d.list {
		if disk.Failure != "" {
			continue
		}
		pace := paceOf(disk, usualDelay)
		worst = max(worst, pace)
		if disk.FreeBytes >= rpc.MaxPacket {
			best, hasSpace = min(best, pace), true
		}
	}
	if !hasSpace {
		best = rpc.Disk_PROMPT
	}
	wasHung := d.hung()
	d.writePace, d.worstPace = best, worst
	return d.hung() != wasHung
}

// hung says that some disk does not answer.
func (d *diskSet) hung() bool { return d.worstPace == rpc.Disk_HUNG }

// delayed says that some disk is slow or hung.
func (d *diskSet) delayed() bool { return d.worstPace != rpc.Disk_PROMPT }

func (d *diskSet) anyFailed() bool {
	return slices.ContainsFunc(d.list, func(disk *rpc.Disk) bool { return disk.Failure != "" })
}

// leastDelay returns the delay of the quickest disk in service, if there is one.
func (d *diskSet) leastDelay() (least time.Duration, ok bool) {
	for _, disk := range d.list {
		if disk.Failure == "" && disk.Removal == rpc.Disk_LISTED && (!ok || disk.Delay() < least) {
			least, ok = disk.Delay(), true
		}
	}
	return least, ok
}

// mostFree returns the most free space that was last reported on one disk that takes replicas.
func (d *diskSet) mostFree() (free int64) {
	for _, disk := range d.list {
		if disk.Removal == rpc.Disk_LISTED && disk.Pace != rpc.Disk_HUNG {
			free = max(free, int64(disk.FreeBytes))
		}
	}
	return free
}

// describe returns the disks, each with the pace that paceOf gives it.
func (d *diskSet) describe(usualDelay time.Duration) []*rpc.Disk {
	if !d.delayed() {
		return d.list
	}
	disks := make([]*rpc.Disk, len(d.list))
	for i, disk := range d.list {
		disks[i] = proto.CloneOf(disk)
		disks[i].Pace = paceOf(disk, usualDelay)
	}
	return disks
}
