package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dfs/rpc"
)

func healthy() *rpc.ClusterStatus {
	status := &rpc.ClusterStatus{Leader: "nn1", Health: &rpc.BlockHealth{Blocks: 10}, Trash: &rpc.Usage{Bytes: 1 << 30}}
	for i := 1; i <= 3; i++ {
		status.Namenodes = append(status.Namenodes, &rpc.NamenodeStatus{Name: fmt.Sprint("nn", i), Live: true, Voter: true})
		status.Datanodes = append(status.Datanodes, &rpc.DatanodeStatus{
			Node: &rpc.Datanode{Name: fmt.Sprint("dn", i)}, State: "live", CapacityBytes: 1 << 40, FreeBytes: 1 << 39,
		})
	}
	return status
}

func TestJudge(t *testing.T) {
	type status = *rpc.ClusterStatus
	in := func(d time.Duration) int64 { return time.Now().Add(d).UnixNano() }
	failed := []*rpc.Disk{{Path: "/d", Failure: "EIO"}}
	for _, test := range []struct {
		spoil        func(status)
		level        Level
		what, advice string
	}{
		{func(s status) { s.Namenodes = s.Namenodes[:1] }, Note, "only one copy", "three namenodes"},
		{func(s status) { s.Namenodes[2].Live = false }, Warning, "nn3 is not answering", "dfs namenode"},
		{func(s status) { s.Datanodes[0].State = "dead" }, Warning, "dn1 is dead", "dfs admin forget"},
		{func(s status) { s.Datanodes[0].State = "maintenance" }, Note, "dn1 is in maintenance", "--end"},
		{func(s status) { s.Datanodes[0].State, s.Datanodes[1].State = "stale", "stale" }, Danger, "nothing can be written", "Start"},
		{func(s status) { s.Datanodes[0].State, s.Health.UnderReplicated = "stale", 1 }, Warning, "missing from 1 block", "after 10m"},
		{func(s status) { s.Datanodes, s.Health.UnderReplicated = s.Datanodes[:1], 2 }, Warning, "from 2 blocks", "add datanodes"},
		{func(s status) { s.Health.UnderReplicated, s.Health.Missing = 5, 2 }, Danger, "2 blocks cannot be read", "dfs fsck"},
		{func(s status) { s.SafeMode, s.Health.Missing = rpc.SafeMode_SAFE_MODE_STARTING, 9 }, Warning, "safe mode", "Start the datanodes"},
		{func(s status) { s.SafeMode = rpc.SafeMode_SAFE_MODE_RESTORED }, Danger, "safe mode", "accept-restore"},
		{func(s status) { s.Datanodes[1].Disks = []*rpc.Disk{{Path: "/d", Failure: "EIO"}} }, Warning, "/d of dn2 has failed", "SIGHUP"},
		{func(s status) { s.Datanodes = s.Datanodes[:1]; s.Datanodes[0].FreeBytes = 1 << 30 }, Warning, "only 1GiB free", "The trash holds 1GiB"},
		{func(s status) {
			s.Datanodes[0].State, s.Datanodes[0].Unreachable = "unreachable", "no route"
		}, Danger, "dn1 is running, but cannot be reached", "dfs invite datanode dn1"},
		{func(s status) {
			s.Datanodes[0].State, s.Datanodes[0].Silent = "decommissioning", true
		}, Warning, "dn1 is not answering, while being decommissioned", "bring it back"},
		{func(s status) {
			s.Datanodes[0].State, s.Datanodes[0].BlocksToMove, s.Datanodes[0].WidestBlock = "decommissioning", 7, 3
		}, Warning, "nowhere to copy to", "need 3 datanodes, and 2 can"},
		{func(s status) {
			s.Datanodes[0].State, s.Datanodes[0].BlocksToMove, s.Datanodes[0].WidestBlock = "decommissioning", 7, 2
		}, Note, "dn1 is being decommissioned", "Keep it running"},
		{func(s status) { s.Health.Missing, s.Health.CorruptReplicas = 1, 1 }, Danger, "1 block cannot", "is down, but replicas are corrupt"},
		{func(s status) { s.Health.Missing = 1 }, Danger, "1 block cannot", "freed after the backup"},
		{func(s status) { s.Health.Missing, s.Datanodes[1].State = 1, "dead" }, Danger, "1 block cannot", "Bring back dn2."},
		{func(s status) { s.Health.Missing, s.Datanodes[2].Disks = 1, failed }, Danger, "1 block cannot", "Bring back the disk /d of dn3."},
		{func(s status) {
			s.Health.Missing, s.Datanodes[2].State, s.Datanodes[2].Silent = 1, "maintenance", true
		}, Danger, "1 block cannot", "Bring back dn3."},
		{func(s status) {
			s.Datanodes[1].State, s.Datanodes[1].Folder = "dead", "/my data/dn2"
		}, Warning, "dn2 is dead", "dfs admin forget dn2. If not, run: dfs datanode '/my data/dn2'"},
		{func(s status) {
			s.Namenodes[1].Live, s.Namenodes[1].Endpoint = false, &rpc.Endpoint{Address: "host2:9820"}
		}, Warning, "nn2 is not answering", "service dfs-namenode on host2"},
		{func(s status) { s.Datanodes[0].Disks, s.Datanodes[1].Disks = failed, failed }, Danger, "disks of dn1, dn2 are out of use", "replace"},
		{func(s status) { s.Datanodes[0].FreeBytes, s.Datanodes[2].FreeBytes = 0, 1<<20 }, Danger, "disks of dn1, dn3 are full", "Delete files"},
		{func(s status) { s.Namenodes[1].CertificateExpires = in(ExpiryWarning / 2) }, Warning, "nn2 is not renewing", "It expires on 20"},
		{func(s status) { s.Datanodes[1].CertificateExpires = in(-time.Hour) }, Warning, "dn2 is refused", "dfs invite datanode dn2"},
	} {
		status := healthy()
		status.Namenodes[0].CertificateExpires = in(2 * ExpiryWarning)
		test.spoil(status)
		report := Judge(status)
		if report.Level != test.level || !strings.Contains(report.Problems[0].What, test.what) || !strings.Contains(report.Problems[0].Advice, test.advice) {
			t.Errorf("want %s %q, got %+v", test.level, test.what, report)
		}
		if strings.HasPrefix(report.Sentence, "Healthy") != (test.level == Note) {
			t.Errorf("%q is the sentence for %q", report.Sentence, test.what)
		}
	}
	if report := Judge(healthy()); report.Level != OK || len(report.Problems) > 0 {
		t.Errorf("a healthy cluster got %+v", report)
	}
}

func TestSpaceOfSharedDisksWhileANodeIsDown(t *testing.T) {
	status := healthy()
	status.Usage, status.Trash = &rpc.Usage{RawBytes: 100}, &rpc.Usage{RawBytes: 200}
	for _, node := range status.Datanodes {
		node.UsedBytes = 100
		node.Disks = []*rpc.Disk{{FileSystem: "one", CapacityBytes: node.CapacityBytes, FreeBytes: node.FreeBytes}}
	}
	status.Datanodes[0].State = "stale"
	if got, want := SpaceOf(status), (Space{Capacity: 1 << 40, Free: 1 << 39, Used: 200, Trash: 133}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
