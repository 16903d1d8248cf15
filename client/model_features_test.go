package client_test

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"dfs/client"
	"dfs/rpc"
)

// This file has the model's snapshots, quota, coding and failovers.

const noQuota = math.MaxInt

func (m *model) featureStep() {
	switch roll := m.random.IntN(22); {
	case roll < 5:
		m.takeSnapshot()
	case roll < 8:
		m.withSnapshot(m.deleteSnapshot)
	case roll < 10:
		m.withSnapshot(m.restoreSnapshot)
	case roll < 14:
		m.closeAll() // a writer hears of a new quota only at its next commit
		m.setQuota([]int{len(m.data), len(m.data) + m.length(), noQuota, noQuota}[m.random.IntN(4)])
		m.handOver()
	case roll < 20:
		m.setCoding([]string{"rs-3-2", "rs-3-2", "none"}[m.random.IntN(3)])
	default:
		m.cluster.failOver()
	}
}

// exceedsQuota checks the outcome of making the file at least so long.
func (m *model) exceedsQuota(size int, err error) bool {
	m.t.Helper()
	if size > m.quota {
		fails(m.t, err, rpc.Code_QUOTA)
		return true
	}
	check(m.t, err)
	return false
}

func (m *model) setQuota(quota int) {
	value := fmt.Sprint(quota)
	m.quota, m.hadQuota = quota, m.hadQuota || quota != noQuota
	if quota == noQuota {
		value = "none"
	}
	check(m.t, m.client.SetXattr(ctx, modelDir, "user.dfs.quota.bytes", []byte(value)))
	if usage := must(m.client.Usage(ctx, modelDir)); int(usage.Bytes) != len(m.data) || usage.Files != 1 {
		m.t.Fatalf("the usage is %v, want one file of %d bytes", usage, len(m.data))
	}
}

// setCoding lets half of the conversions end, and leaves the others to meet the next steps.
func (m *model) setCoding(policy string) {
	check(m.t, m.client.SetXattr(ctx, modelFile, "user.dfs.ec", []byte(policy)))
	if m.random.IntN(2) == 0 {
		m.handOver()
		eventually(m.t, "the conversion", m.cluster.isSettled)
	}
}

// takeSnapshot leaves the descriptors open, so that they rewrite what it holds.
func (m *model) takeSnapshot() {
	for _, d := range m.open {
		check(m.t, d.Sync())
	}
	name := fmt.Sprint(m.random.Uint64())
	check(m.t, m.client.CreateSnapshot(ctx, modelDir, name))
	m.snapshots[name] = contents{slices.Clone(m.data), slices.Clone(m.held)}
}

func (m *model) withSnapshot(use func(name string)) {
	if names := slices.Sorted(maps.Keys(m.snapshots)); len(names) > 0 {
		use(names[m.random.IntN(len(names))])
	}
}

func (m *model) deleteSnapshot(name string) {
	m.cluster.expect(client.SnapshotPath(modelDir, name)+"/file", m.snapshots[name].data)
	check(m.t, m.client.DeleteSnapshot(ctx, modelDir, name))
	delete(m.snapshots, name)
}

func (m *model) restoreSnapshot(name string) {
	m.closeAll()
	m.checkTrash()
	m.setQuota(noQuota)
	must(m.client.RestoreSnapshot(ctx, modelDir, name))
	m.data, m.held = slices.Clone(m.snapshots[name].data), slices.Clone(m.snapshots[name].held)
	if saved := must(m.client.Usage(ctx, client.SnapshotPath(modelDir, name))).QuotaBytes; saved != nil {
		m.quota = int(*saved)
	}
	m.emptyTrash() // of what the restore displaced
	m.handOver()
}

// deleteEverything removes the file first, so that only snapshots hold what they are checked for.
func (m *model) deleteEverything() {
	check(m.t, m.client.Remove(ctx, modelFile))
	m.emptyTrash()
	for len(m.snapshots) > 0 {
		m.withSnapshot(m.deleteSnapshot)
	}
}
