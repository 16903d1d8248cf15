package faults

import (
	"slices"
	"syscall"
	"testing"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/rpc"
	"dfs/test/cluster"
)

// pull waits until the status says that a disk can be pulled, and unmounts it. That
// fails if the datanode still has a file open.
func (r *rig) pull(name, disk string) {
	r.t.Helper()
	r.waitForAdvice("the disk " + disk + " of " + name + " is drained, and can be pulled")
	if drained := datanode(r.status(), name).DrainedDisks; !slices.Contains(drained, disk) {
		r.t.Fatalf("the JSON has the drained disks %v", drained)
	}
	r.must(syscall.Unmount(disk, 0))
}

func TestARemovedDiskIsDrainedFirst(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1"}})
	disks := r.newDisks("dn1", 3, 2048*miB)
	checkLarge, checkSmall := r.put(9*miB, "large"), r.put(5*kiB, numbered("small", 30)...)
	check := func() {
		t.Helper()
		r.WaitForState("dn1", "live")
		if missing := r.status().Missing; missing > 0 {
			t.Fatalf("%d blocks are missing", missing)
		}
		checkLarge()
		checkSmall()
	}

	r.set("repair_bandwidth=16KiB")
	r.configure("dn1", func(node *config.Node) { node.Disks = disks[1:] })
	r.waitForAdvice("the disk " + disks[0] + " of dn1 is being drained, with ")
	if result := r.Try("dfs", "fsck"); result.Status != 1 {
		t.Fatalf("fsck lets the disk be pulled: %+v", result)
	}
	check()
	r.Shell("echo one >> $M/log; echo two >> $M/log")
	r.Restart("dn1")
	check()
	r.set("repair_bandwidth=0")
	r.pull("dn1", disks[0])
	r.Run("dfs", "fsck")
	check()

	// While the node is stopped, one disk is removed, and another is unmounted and removed.
	r.useDisks("dn1", disks[1], disks[2], r.scratch("missing"))
	r.Stop("dn1")
	r.Shell("rm -r " + r.scratch("missing"))
	node, err := config.LoadNode(r.Folder("dn1"), rpc.RoleDatanode)
	r.must(err)
	node.Disks = disks[2:]
	r.must(node.Save(node.Dir))
	r.Restart("dn1")
	r.pull("dn1", disks[1])
	check()
	r.expect("log", []byte("one\ntwo\n"))
	if left := datanode(r.status(), "dn1").Disks; len(left) != 1 {
		t.Fatalf("dn1 has the disks %+v", left)
	}
}

func TestADrainThatDoesNotFitGoesToOtherDatanodes(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=1"}})
	r.Stop("dn2")
	r.WaitForState("dn2", "stale")
	old := r.newDisks("dn1", 1, 2048*miB)[0]
	check := r.put(24*miB, "f")

	// The reserve leaves the new disk 8 MiB, and too small a fill for the balancer to notice.
	small := r.scratch("small")
	r.mountDisk(small, 2048*miB)
	r.configure("dn1", func(node *config.Node) { node.Disks, node.Reserve = []string{small}, (2048-64-8)*miB })
	r.waitForAdvice("no room for them on the node's other disks")
	check()
	r.Restart("dn2")
	r.pull("dn1", old)
	check()
}

func TestAFailedDiskCanBeRemoved(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1})
	disks := r.newDisks("dn1", 2, 2048*miB)
	r.must(syscall.Unmount(disks[0], syscall.MNT_DETACH))
	r.waitForDiskState(disks[0], "failed")
	r.useDisks("dn1", disks[1])
	r.WaitForStatus("the failed disk to go", func(s health.Status) bool { return len(datanode(s, "dn1").Disks) == 1 })
}
