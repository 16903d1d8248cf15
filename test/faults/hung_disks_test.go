package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/test/cluster"
)

// useDisks has a running datanode use just these folders.
func (r *rig) useDisks(name string, disks ...string) {
	r.t.Helper()
	r.configure(name, func(node *config.Node) { node.Disks = disks })
	r.waitForDisks(name, disks)
}

func (r *rig) scratch(name string) string { return filepath.Join(r.Dir, "disks", name) }

func diskAt(status health.Status, path string) health.Disk {
	for _, node := range status.Datanodes {
		for _, disk := range node.Disks {
			if disk.Path == path {
				return disk
			}
		}
	}
	return health.Disk{}
}

func (r *rig) waitForDiskState(path string, states ...string) {
	r.t.Helper()
	r.WaitForStatus(path+" to be "+states[0], func(s health.Status) bool { return slices.Contains(states, diskAt(s, path).State) })
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// writeUntil writes small files until a condition holds, and returns their names.
func (r *rig) writeUntil(prefix string, condition func(health.Status) bool) (names []string) {
	r.t.Helper()
	r.WaitForStatus("the writes of "+prefix+" to take effect", func(s health.Status) bool {
		names = append(names, fmt.Sprint(prefix, len(names)))
		r.put(5*kiB, names[len(names)-1])
		return condition(s)
	})
	return names
}

func TestAFrozenDiskCostsOnePauseAndIsTakenBack(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 3})
	r.Stop("dn1")
	frozen, path := r.MoveToDisk(r.Folder("dn1"), cluster.DiskOptions{}), filepath.Join(r.Folder("dn1"), "data")
	r.Restart("dn1")
	r.WaitForState("dn1", "live")
	checkOld := r.put(2*miB, "old")

	// Each file that is open has a block on dn1. Only the first may wait for it.
	writer := r.NewMount()
	var logs []*os.File
	for _, name := range numbered("log", 4) {
		log, err := open(filepath.Join(writer.Dir, name), os.O_WRONLY|os.O_CREATE)
		r.must(err)
		defer log.Close()
		logs = append(logs, log)
	}
	appendToLogs := func() {
		for _, log := range logs {
			_, err := log.Write(make([]byte, 5*kiB))
			r.must(errors.Join(err, log.Sync()))
		}
	}
	appendToLogs()
	frozen.Freeze()
	appendToLogs()
	if timeouts := regexp.MustCompile(`datanode dn1: .*timeout`).FindAllString(writer.Log(), -1); len(timeouts) > 1 {
		t.Fatalf("the mount has waited for dn1 again and again: %q", timeouts)
	}
	r.waitForAdvice("the disk " + path + " of dn1 is hung")
	r.says(r.Shell("curl -s "+r.status().HTTP+"/metrics | grep hung_disks.*dn1"), "} 1")
	r.says(r.Shell("dfs status --json"), `"state": "hung"`)
	checkOld()

	// A new mount has shunned no node, so it would wait for dn1 if the namenode named it.
	fresh := r.NewMount()
	for _, name := range numbered("during", 20) {
		r.must(writeFile(filepath.Join(fresh.Dir, name), make([]byte, 5*kiB)))
	}
	if log := fresh.Log(); slices.Contains(r.holders("during0"), "dn1") || strings.Contains(log, "datanode dn1") {
		t.Fatalf("dn1 was given a block:\n%s", log)
	}

	// The node cannot save a new leader's term, and must stay attached all the same.
	for range 2 {
		r.Restart("nn1")
		r.WaitForState("dn1", "live")
	}
	r.waitForDiskState(path, "hung")

	frozen.Thaw()
	r.waitForDiskState(path, "ok")
	r.WaitForHealth()
	r.says(fmt.Sprint(r.holders("during0")), "dn1")
}

func TestTheOtherDisksServeBesideAHungOneWhoseReplicasAreCopied(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	frozen, sound := r.NewDisk(r.scratch("a"), cluster.DiskOptions{}), r.NewDisk(r.scratch("b"), cluster.DiskOptions{})
	r.useDisks("dn1", frozen.Dir, sound.Dir)
	check := r.put(300*kiB, numbered("kept", 6)...)
	r.put(300*kiB, numbered("doomed", 6)...)
	r.WaitForHealth()

	// It is a deletion that finds the disk frozen.
	frozen.Freeze()
	r.Shell("rm $M/doomed*; dfs trash empty --all-users")
	r.waitForDiskState(frozen.Dir, "hung")
	r.WaitForStatus("both disks to delete", func(s health.Status) bool { return datanode(s, "dn1").UsedBytes == 6*300*kiB })
	r.put(5*kiB, "new")
	r.says(fmt.Sprint(r.holders("new")), "dn1")

	r.set("dead_after=1s")
	r.WaitForStatus("the sound disk to have everything", func(s health.Status) bool { return diskAt(s, sound.Dir).Replicas == 7 })
	r.set("dead_after=10m")
	frozen.Thaw()
	r.waitForDiskState(frozen.Dir, "ok")
	r.WaitFor("the deletions to reach the disk", func() bool { return len(largeReplicas(frozen.Dir)) <= 3 })
	r.Kill("dn2")
	check()
}

func TestASlowDiskIsNamedAndAvoided(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 4})
	slow := r.NewDisk(r.scratch("a"), cluster.DiskOptions{})
	r.useDisks("dn1", slow.Dir)
	slow.Slow(2 * time.Second)
	r.writeUntil("early", func(s health.Status) bool { return diskAt(s, slow.Dir).State == "slow" })
	r.says(r.Shell("dfs status"), "the disk "+slow.Dir+" of dn1 is slow")
	slow.Thaw()
	r.waitForDiskState(slow.Dir, "ok")
	held := diskAt(r.status(), slow.Dir).Replicas
	r.WaitForHealth()
	fresh := r.NewMount() // the first may still shun dn1
	r.WaitForStatus("the disk to get blocks again", func(s health.Status) bool {
		r.must(writeFile(filepath.Join(fresh.Dir, fmt.Sprint("late", s.Files)), make([]byte, 5*kiB)))
		return diskAt(s, slow.Dir).Replicas > held
	})
}

func TestWritesWaitWhileEveryDiskIsFrozen(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	frozen := r.NewDisk(r.scratch("shared"), cluster.DiskOptions{})
	r.useDisks("dn1", frozen.Dir+"/1")
	r.useDisks("dn2", frozen.Dir+"/2")
	check := r.put(5*kiB, "old")

	frozen.Freeze()
	written := make(chan error, 2)
	write := func(name string) { written <- writeFile(filepath.Join(r.Mount, name), []byte(name)) }
	go write("before")
	r.waitForAdvice("nothing can be written")
	go write("after")
	check()

	frozen.Thaw()
	r.must(<-written)
	r.must(<-written)
	r.expect("before", []byte("before"))
	r.expect("after", []byte("after"))
}

func TestADatanodeStartsBesideAFrozenDisk(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1"}})
	frozen := r.NewDisk(r.scratch("a"), cluster.DiskOptions{})
	r.useDisks("dn1", frozen.Dir)
	check := r.put(5*kiB, "old")
	r.useDisks("dn1", frozen.Dir, r.scratch("b"))
	r.Kill("dn1") // so that the next start has a pack to seal
	frozen.Freeze()
	r.Restart("dn1")
	r.waitForDiskState(frozen.Dir, "hung")
	r.put(5*kiB, "new")
	frozen.Thaw()
	r.waitForDiskState(frozen.Dir, "ok")
	check()
}

func TestADiskWithLargeSectorsWorks(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1", "block_size=8MiB"}})
	large := r.NewDisk(r.scratch("xfs"), cluster.DiskOptions{FileSystem: cluster.XFS, SectorSize: 16 * kiB})
	disks := []string{large.Dir + "/a", large.Dir + "/b"}
	r.useDisks("dn1", disks...)
	r.set("io_timeout=20s")
	var checks []func()
	for _, size := range []int{3*miB + 4*kiB, 300*kiB + 1, 5 * kiB, miB + 12*kiB} {
		checks = append(checks, r.put(size, fmt.Sprint("f", size)))
	}
	r.Restart("dn1") // now it is a read that finds out
	for _, check := range checks {
		check()
	}
	r.Shell("head -c 700001 /dev/urandom > part; for i in 1 2 3; do cat part >> $M/log; done; cat part part part | cmp - $M/log")
	r.waitForDisks("dn1", disks)
}
