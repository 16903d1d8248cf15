package repair

import (
	"testing"
	"time"

	"dfs/rpc"
)

func TestRegistryRemovesOnlyNodesThatLostTheirRecord(t *testing.T) {
	e, scans := leaderEnv(), new(scanRequests)
	r := newRegistry(e, scans)
	records := []*rpc.DatanodeRecord{{Node: &rpc.Datanode{Name: "dn1"}}, {Node: &rpc.Datanode{Name: "dn2"}}}
	r.setRecords(records, e.now)
	r.findOrAdd("attached, and not yet logged")
	scans.next = noScan

	removed := r.setRecords(records[:1], e.now)
	same(t, "removed", len(removed) == 1 && removed[0].name() == "dn2", true)
	same(t, "scan", scans.next, fullScan)
	same(t, "awaited", r.awaited, 2)
	r.markReported(r.byName["dn1"])
	r.markReported(r.byName["dn1"])
	same(t, "awaited after one node's reports", r.awaited, 1)
}

func TestMaintenanceEndsByItself(t *testing.T) {
	var d duty
	now := time.Unix(1e9, 0)
	end := now.Add(time.Hour)
	d.setRecord(&rpc.DatanodeRecord{Duty: rpc.Duty_DUTY_MAINTENANCE, Until: end.UnixNano()}, now)
	same(t, "changed at the start", d.update(now), true)
	same(t, "changed before the end", d.update(end.Add(-1)), false)
	same(t, "changed at the end", d.update(end), true)
	same(t, "duty", d.current, rpc.Duty_DUTY_SERVE)
}
