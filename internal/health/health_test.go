package health

import (
	"fmt"
	"strings"
	"testing"

	"dfs/rpc"
)

func healthy() *rpc.ClusterStatus {
	status := &rpc.ClusterStatus{Leader: "nn1", Health: &rpc.BlockHealth{Blocks: 10}, Trash: &rpc.Usage{Bytes: 1 << 30}}
	for i := 1; i <= 3; i++ {
		status.Namenodes = append(status.Namenodes, &rpc.NamenodeStatus{Name: fmt.Sprint("nn", i), Live: true, Voter: true})
		status.Datanodes = append(status.Datanodes, &rpc.DatanodeStatus{
			Node: &rpc.Datanode{Name: fmt.Sprint("dn", i)}, State: "live", CapacityBytes: 1000, FreeBytes: 500,
		})
	}
	return status
}

func TestJudge(t *testing.T) {
	type status = *rpc.ClusterStatus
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
		{func(s status) { s.Datanodes = s.Datanodes[:1]; s.Datanodes[0].FreeBytes = 1 }, Warning, "only 1B free", "The trash holds 1GiB"},
	} {
		status := healthy()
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
