package repair

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"dfs/internal/settings"
	"dfs/rpc"
)

// census counts the blocks by their marks.
type census struct {
	blocks                                 [fine + 1]uint64
	misplaced, converting, unknownReplicas uint64
}

func (k *Keeper) census() (c census) {
	for value := range math.MaxUint8 + 1 {
		m, count := marks(value), k.replicas.Marked(uint8(value))
		c.blocks[m.class()] += uint64(count.Blocks)
		if m.class() == unknown {
			c.unknownReplicas += uint64(count.Replicas)
		}
		if m&misplaced != 0 {
			c.misplaced += uint64(count.Blocks)
		}
		if m&converting != 0 {
			c.converting += uint64(count.Blocks)
		}
	}
	return c
}

// Health counts the blocks by their condition, in constant time. The counts
// follow a change in a node's state within one audit.
func (k *Keeper) Health() *rpc.BlockHealth {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.census()
	return &rpc.BlockHealth{
		Blocks:          k.source.BlockCount(),
		UnderReplicated: c.blocks[underReplicated],
		Missing:         c.blocks[missing] + c.blocks[unreported],
		OverReplicated:  c.blocks[overReplicated],
		Misplaced:       c.misplaced,
		CorruptReplicas: uint64(k.replicas.Corrupt()),
		UnknownReplicas: c.unknownReplicas,
		Converting:      c.converting,
		Tasks:           uint64(k.taskCount),
		CopiedBytes:     k.copiedBytes,
		UnbalancedBytes: k.balancer.unbalanced,
	}
}

// Reported tells whether start-up is over and, if not, what it waits for. It is
// over when 99.9% of the blocks have been reported, or when there is nothing left
// to wait for: every datanode has reported, and none lacks a disk.
func (k *Keeper) Reported() (ready bool, progress string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var found uint64
	c, total := k.census(), k.source.BlockCount()
	for _, count := range c.blocks[missing:] {
		found += count
	}
	var pending []string
	for _, n := range k.nodes {
		if !n.reported && n.duty != rpc.Duty_DUTY_DECOMMISSION {
			pending = append(pending, n.name())
		} else if slices.ContainsFunc(n.disks, func(disk *rpc.Disk) bool { return disk.Failure != "" }) {
			pending = append(pending, "a disk of "+n.name())
		}
	}
	if found >= total-total/1000 || len(pending) == 0 && slices.ContainsFunc(k.nodes, func(n *node) bool { return n.reported }) {
		return true, ""
	}
	const named = 5
	if slices.Sort(pending); len(pending) > named {
		pending = append(pending[:named], fmt.Sprintf("and %d more", len(pending)-named))
	}
	return false, fmt.Sprintf("%d of %d blocks are reported; waiting for %s", found, total, cmp.Or(strings.Join(pending, ", "), "datanodes"))
}

// Nodes describes the datanodes, in name order.
func (k *Keeper) Nodes() []*rpc.DatanodeStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.census()
	// A node that has never reported may hold anything that is lacking.
	lacking := c.blocks[unreported] + c.blocks[missing] + c.blocks[underReplicated]
	statuses := make([]*rpc.DatanodeStatus, len(k.nodes))
	for i, n := range k.nodes {
		var toMove uint64
		for _, holder := range n.holders {
			toMove += uint64(k.replicas.Holdings(holder).Needed)
		}
		if !n.reported && n.duty == rpc.Duty_DUTY_DECOMMISSION {
			toMove = max(toMove, lacking)
		}
		statuses[i] = &rpc.DatanodeStatus{
			Node:          n.info,
			State:         n.state(toMove),
			UsedBytes:     uint64(n.used),
			CapacityBytes: uint64(n.capacity),
			FreeBytes:     uint64(n.free),
			Disks:         k.describeDisks(n),
			Load:          n.load,
			BlocksToMove:  toMove,
			Version:       n.version,
			Level:         uint32(n.level),
		}
		if len(n.holders) > 0 {
			statuses[i].LastHeard = n.heard.UnixNano()
		}
	}
	slices.SortFunc(statuses, func(a, b *rpc.DatanodeStatus) int { return cmp.Compare(a.Node.GetName(), b.Node.GetName()) })
	return statuses
}

func (n *node) state(toMove uint64) string {
	done := toMove == 0 && !n.touched && !n.auditing && (n.link == nil || n.link.complete)
	switch {
	case n.duty == rpc.Duty_DUTY_MAINTENANCE && done:
		return "maintenance"
	case n.duty == rpc.Duty_DUTY_MAINTENANCE:
		return "entering-maintenance"
	case n.duty == rpc.Duty_DUTY_DECOMMISSION && done && n.openBlocks == 0:
		return "decommissioned"
	case n.liveness == dead:
		return "dead"
	case n.duty == rpc.Duty_DUTY_DECOMMISSION:
		return "decommissioning"
	case n.liveness == stale:
		return "stale"
	}
	return "live"
}

// Space returns the total and free bytes for files at the default replication.
func (k *Keeper) Space() *rpc.Space {
	k.mu.Lock()
	defer k.mu.Unlock()
	var capacities, rooms []int64
	for _, n := range k.serving {
		capacities, rooms = append(capacities, n.capacity), append(rooms, n.writable())
	}
	replicas := min(settings.Replication.Get(k.source.Settings()), len(k.serving))
	return &rpc.Space{TotalBytes: fileBytes(capacities, replicas), FreeBytes: fileBytes(rooms, replicas)}
}

// fileBytes returns how much fits on nodes of these sizes. A node holds only one
// replica of a byte, so one that is far larger than the rest cannot be filled.
func fileBytes(sizes []int64, replicas int) uint64 {
	slices.Sort(sizes)
	var sum int64
	for _, size := range sizes {
		sum += size
	}
	for replicas > 1 && sizes[len(sizes)-1] > sum/int64(replicas) {
		sum, sizes, replicas = sum-sizes[len(sizes)-1], sizes[:len(sizes)-1], replicas-1
	}
	return uint64(sum / int64(max(replicas, 1)))
}
