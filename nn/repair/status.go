package repair

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dfs/rpc"
)

// startupProgress implements Keeper.Reported, given how many of all blocks are reported.
func startupProgress(nodes []*node, reported, total uint64) (ready bool, progress string) {
	var pending []string
	for _, n := range nodes {
		if !n.reported && !n.decommissioning() {
			pending = append(pending, n.name())
		} else if n.disks.anyFailed() {
			pending = append(pending, "a disk of "+n.name())
		}
	}
	if reported >= total-total/1000 || len(pending) == 0 && slices.ContainsFunc(nodes, func(n *node) bool { return n.reported }) {
		return true, ""
	}
	const named = 5
	slices.Sort(pending)
	if len(pending) > named {
		pending = append(pending[:named], fmt.Sprintf("and %d more", len(pending)-named))
	}
	return false, fmt.Sprintf("%d of %d blocks are reported; waiting for %s", reported, total, cmp.Or(strings.Join(pending, ", "), "datanodes"))
}

// describeNodes implements Keeper.Nodes.
func describeNodes(nodes *registry, replicas *replicaMap) []*rpc.DatanodeStatus {
	counts := countBlocks(replicas)
	statuses := make([]*rpc.DatanodeStatus, len(nodes.all))
	for i, n := range nodes.all {
		toMove := replicas.neededOn(n)
		if !n.reported && n.decommissioning() {
			// A node that has never reported may hold any block that lacks copies.
			toMove = max(toMove, counts.unreadable()+counts.byClass[underReplicated])
		}
		statuses[i] = &rpc.DatanodeStatus{
			Node:          n.info,
			State:         n.state(toMove),
			UsedBytes:     uint64(n.disks.used),
			CapacityBytes: uint64(n.disks.capacity),
			FreeBytes:     uint64(n.disks.free),
			Disks:         n.disks.describe(nodes.usualDelay),
			Load:          n.load,
			BlocksToMove:  toMove,
			Version:       n.version,
			Level:         uint32(n.level),
			Silent:        n.stream == nil || n.liveness != live && n.stream.complete,
			WidestBlock:   uint32(n.duty.widestBlock),
		}
		if n.liveness == live {
			statuses[i].Unreachable = n.stream.unreachable
		}
		if len(n.holders) > 0 {
			statuses[i].LastHeard = n.heard.UnixNano()
		}
	}
	slices.SortFunc(statuses, func(a, b *rpc.DatanodeStatus) int { return cmp.Compare(a.Node.GetName(), b.Node.GetName()) })
	return statuses
}

// state is the word that `dfs status` shows for a node with so many blocks to move.
func (n *node) state(toMove uint64) string {
	// The count is true only after the node's full report, and the scan of its blocks.
	done := toMove == 0 && !n.inNextScan && !n.inCurrentScan && (n.stream == nil || n.stream.complete)
	switch {
	case n.inMaintenance() && done:
		return "maintenance"
	case n.inMaintenance():
		return "entering-maintenance"
	case n.decommissioning() && done && n.pending.openBlocks == 0:
		return "decommissioned"
	case n.liveness == dead:
		return "dead"
	case n.decommissioning():
		return "decommissioning"
	case n.liveness == stale:
		return "stale"
	case n.stream.unreachable != "":
		return "unreachable"
	}
	return "live"
}

// spaceOf returns the total and free bytes that some nodes have for files of a replication.
// Writes go on without a node that has no disk left, so it does not count.
func spaceOf(nodes []*node, replication, required int) *rpc.Space {
	shared := rpc.FileSystems{}
	for _, n := range nodes {
		shared.Add(n.disks.list)
	}
	var capacities, free []int64
	for _, n := range nodes {
		if n.disks.capacity == 0 {
			continue
		}
		othersCapacity, othersFree := shared.Surplus(n.disks.list)
		capacities = append(capacities, n.disks.capacity-int64(othersCapacity))
		free = append(free, max(min(n.writable(), n.disks.free-int64(othersFree)), 0))
	}
	replicas := min(replication, len(free))
	if replicas < required {
		free = []int64{0}
	}
	return &rpc.Space{TotalBytes: fileBytes(capacities, replicas), FreeBytes: fileBytes(free, min(replicas, len(free)))}
}

// SetUnreachable notes why a stream's node cannot be reached at its address, or "" if it can.
// Only the status tells of it: writers and readers find out for themselves.
func (k *Keeper) SetUnreachable(stream *Stream, why string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	stream.unreachable = why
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
