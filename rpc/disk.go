package rpc

import "time"

// SlowDelay is the least delay at which a disk may count as slow.
const SlowDelay = 300 * time.Millisecond

// Delay returns delay_ms as a duration.
func (x *Disk) Delay() time.Duration { return time.Duration(x.GetDelayMs()) * time.Millisecond }

// FileSystems counts the disks that take replicas on each file system. Several may share one,
// as the datanodes of dfs up do, and then each reports all of its space.
type FileSystems map[string]uint64

// Add counts a datanode's disks.
func (f FileSystems) Add(disks []*Disk) {
	for _, disk := range disks {
		if disk.FileSystem != "" && disk.InService() {
			f[disk.FileSystem]++
		}
	}
}

// Surplus returns how much of the capacity and the free space that some disks
// report is the share of others on the same file systems.
func (f FileSystems) Surplus(disks []*Disk) (capacity, free uint64) {
	for _, disk := range disks {
		if sharers := f[disk.FileSystem]; sharers > 1 && disk.InService() {
			capacity += disk.CapacityBytes - disk.CapacityBytes/sharers
			free += disk.FreeBytes - disk.FreeBytes/sharers
		}
	}
	return capacity, free
}

// InService says that the disk has neither failed nor been removed.
func (x *Disk) InService() bool { return x.GetFailure() == "" && x.GetRemoval() == Disk_LISTED }

// RepairHeadroom returns the bytes that clients must leave free on a datanode which has
// this much space for replicas, so that a full cluster can still repair.
func RepairHeadroom(space uint64) uint64 { return 1<<20 + min(space/100, 1<<30) }
