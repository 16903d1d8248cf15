package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/test/cluster"
)

func TestDisksFailAndAreReplacedAndAddedWhileRunning(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	pid, disks := r.Pid("dn1"), r.newDisks("dn1", 2, 2048*miB)
	check := r.put(6*miB, "f")
	holdsEverything := func(s health.Status) bool { return datanode(s, "dn1").UsedBytes == 6*miB }

	r.must(syscall.Unmount(disks[0], syscall.MNT_DETACH))
	r.waitForAdvice("the disk " + disks[0] + " of dn1 has failed")
	r.WaitForStatus("the other disk to take over", holdsEverything)

	// A new disk is not taken for the old one without the admin's word.
	r.mountDisk(disks[0], 2048*miB)
	r.Signal("dn1", syscall.SIGHUP)
	r.waitForAdvice("it is empty, and was not before")
	r.Shell(fmt.Sprintf("touch %s/adopt; kill -HUP $(cat $DATA/dn1/pid)", disks[0]))
	r.waitForDisks("dn1", disks)

	added := []string{filepath.Join(r.Dir, "disks", "new")}
	r.mountDisk(added[0], 2048*miB)
	r.configure("dn1", func(node *config.Node) { node.Disks = added })
	r.waitForDisks("dn1", added)
	r.WaitForStatus("the added disk to take over", holdsEverything)
	r.Kill("dn2")
	check()
	if r.Pid("dn1") != pid {
		t.Fatal("dn1 has restarted")
	}
}

func TestAFullClusterReadsAndDeletes(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	// Full disks give some zeros back when idle, which must not lift them above the warning.
	const size, reserve = 512 * miB, 444 * miB // with the headroom, 36 MiB are usable
	disks := map[string][]string{}
	for _, name := range datanodes[:2] {
		r.configure(name, func(node *config.Node) { node.Reserve = reserve })
		disks[name] = r.newDisks(name, 1, size)
	}
	check := r.put(3*miB, "kept")
	var err error
	for i := 0; err == nil; i++ { // small replicas, which share files
		err = writeFile(filepath.Join(r.Mount, fmt.Sprint("filler", i)), make([]byte, 200*kiB))
	}
	r.fails(err, syscall.ENOSPC)
	r.waitForAdvice("Delete files")
	check()
	for name, disk := range disks {
		r.waitForDisks(name, disk)
		var space syscall.Statfs_t
		r.must(syscall.Statfs(disk[0], &space))
		if free := int64(space.Bfree) * space.Bsize; free < reserve {
			t.Fatalf("%s has left %d bytes for others, not %d", name, free, reserve)
		}
	}

	r.Shell("rm $M/filler*")
	r.waitForAdvice("The trash holds")
	r.Shell("dfs snapshot ls; dfs trash empty --all-users")
	r.WaitForStatus("the space to come back", func(s health.Status) bool { return s.FreeBytes > 2*20*miB })
	r.put(16*miB, "new")()
	check()
}

// damage spoils the 4 KiB at an offset of the only large replica on a datanode.
func (r *rig) damage(name string, offset int64) {
	r.t.Helper()
	paths := largeReplicas(filepath.Join(r.Folder(name), "data"))
	if len(paths) != 1 {
		r.t.Fatalf("%s holds %v", name, paths)
	}
	file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteAt(make([]byte, 4*kiB), offset)
	r.must(errors.Join(err, file.Close()))
}

func TestTheScrubberRepairsWhatNobodyReads(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	check := r.put(miB, "f")
	r.damage("dn1", 40*kiB)
	r.Run("dfs", "admin", "config", "scrub_interval=1s")
	r.WaitFor("a repair", func() bool { return r.copied() > 0 })
	r.WaitForHealth()
	r.Run("dfs", "admin", "config", "scrub_interval=default")
	r.Kill("dn2")
	check()
}

func TestCopiesDamagedInDifferentPlacesMakeAWholeOne(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	check := r.put(miB, "f")
	r.damage("dn1", 40*kiB)
	r.damage("dn2", 80*kiB)
	check()
	r.WaitFor("both to be repaired", func() bool { return r.copied() >= 2*miB })
	r.WaitForHealth()
	r.Kill("dn2")
	check()
}

func TestFsckNamesWhatIsLostAndSalvagesTheRest(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1"}})
	want := randomBytes(seeded(1), miB)
	r.must(writeFile(filepath.Join(r.Mount, "lost"), want))
	r.put(kiB, "sound")
	r.damage("dn1", 40*kiB)
	_, err := readFile(r.NewMount().Dir, "lost")
	r.fails(err, syscall.EIO)
	r.waitForAdvice("1 block cannot be read")

	result := r.Try("dfs", "fsck")
	r.says(fmt.Sprint("status ", result.Status, result.Stdout), "status 2", "/lost")
	r.says(r.Run("dfs", "fsck", "/sound", "--blocks"), "dn1")
	result = r.Try("dfs", "fsck", "/lost", "--salvage", "saved")
	got, err := readFile(r.Dir, "saved")
	r.must(err)
	if clear(want[40*kiB : 44*kiB]); result.Status != 2 || !bytes.Equal(got, want) {
		t.Fatalf("the salvage gave %+v: %v", result, versions{want}.check(got))
	}
	r.Shell("rm $M/lost; dfs trash empty")
	r.WaitForHealth()
}

func TestAnEmptyDatanodeIsFilledWhileReadsGoOn(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 5})
	const size, newcomer = 64 * miB, "dn5"
	for _, name := range datanodes[:5] {
		r.newDisks(name, 1, size)
	}
	r.Stop(newcomer)
	r.WaitForState(newcomer, "stale")
	check := r.put(10*miB, "a", "b", "c", "d")
	r.WaitForHealth()

	var reading sync.WaitGroup
	var balanced atomic.Bool
	defer reading.Wait()
	defer balanced.Store(true)
	reading.Go(func() {
		for !balanced.Load() {
			check()
		}
	})
	r.Restart(newcomer)
	r.WaitForState(newcomer, "live")
	r.Run("dfs", "admin", "balance", "--wait")
	r.WaitForHealth()
	r.WaitForStatus("every node to be within 10 points of the mean", func(s health.Status) bool {
		mean := float64(s.UsedBytes) / float64(s.CapacityBytes)
		return s.UsedBytes == 3*40*miB && s.Misplaced == 0 && !slices.ContainsFunc(s.Datanodes, func(node health.Datanode) bool {
			fill := float64(node.UsedBytes) / size
			return fill < mean-0.1 || fill > mean+0.1
		})
	})
}
