package faults

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/health"
	"dfs/test/cluster"
)

func TestAWriteOutlivesADatanodeWithNoSpare(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 3})
	file, err := open(filepath.Join(r.Mount, "f"), os.O_WRONLY|os.O_CREATE)
	r.must(err)
	defer file.Close()
	var want []byte
	write := func() {
		data := randomBytes(seeded(uint64(len(want))), 1300*kiB+1)
		_, err := file.Write(data)
		r.must(err)
		r.must(file.Sync())
		want = append(want, data...)
		r.expect("f", want)
	}
	write()
	r.Kill("dn1")
	write()
	r.Restart("dn1")
	r.Pause("dn2")
	write()
	r.Resume("dn2")
	r.must(file.Close())

	r.WaitForState("dn2", "live")
	r.WaitForHealth()
	r.Kill("dn2", "dn3")
	r.expect("f", want)
}

func TestRepairKeepsToALimitThatChangesLive(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{})
	check := r.put(12*miB, "f")
	r.WaitForHealth()
	first, before := r.holders("f"), r.copied()
	r.Run("dfs", "admin", "config", "repair_bandwidth=1k", "dead_after=1s")
	r.Kill(first[0])
	r.WaitForStatus("a copy to begin", func(s health.Status) bool { return s.Copying > 0 })
	r.waitForAdvice(first[0] + " is dead")
	if result := r.Try("dfs", "fsck"); result.Status != 1 || r.copied() > before+3*miB { // each node's first packet is not held back
		t.Fatalf("with %d bytes copied at 1 KiB/s, fsck gave %+v", r.copied()-before, result)
	}
	r.Run("dfs", "admin", "config", "repair_bandwidth=0")
	r.WaitForHealth()
	r.Run("dfs", "fsck")

	r.Restart(first[0])
	r.WaitForStatus("the surplus replica to go", func(s health.Status) bool {
		return datanode(s, first[0]).State == "live" && s.UsedBytes == 3*12*miB
	})
	check()
}

func TestForgettingALostDatanodeStartsItsRepair(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{})
	check := r.put(kiB, "f")
	r.WaitForHealth()
	holders := r.holders("f")
	r.Kill(holders[0])
	r.waitForAdvice(holders[0] + " is not answering")
	r.Run("dfs", "admin", "forget", holders[0])
	r.WaitForHealth()
	r.Kill(holders[1:]...)
	check()
}

func TestBlocksMoveToANewRack(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 4, Racks: 2})
	r.Stop("dn2", "dn4")
	r.WaitForState("dn2", "stale")
	r.WaitForState("dn4", "stale")
	r.set("replication=2")
	check := r.put(2*miB, "f")
	r.Restart("dn2")
	r.WaitForStatus("both blocks to have a replica on the other rack", func(s health.Status) bool {
		return datanode(s, "dn2").UsedBytes == 2*miB && s.UsedBytes == 4*miB && s.Misplaced == 0
	})
	r.Kill("dn1", "dn3")
	check()
}

func TestDecommissionEndsOnlyWhenTheDataIsSafe(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{})
	check := r.put(300*kiB, "f")
	r.WaitForHealth()
	holders := r.holders("f")
	spare := slices.DeleteFunc(slices.Clone(datanodes[:4]), func(name string) bool { return slices.Contains(holders, name) })[0]
	r.Stop(spare)
	r.WaitForState(spare, "stale")

	r.Run("dfs", "admin", "decommission", holders[0])
	r.Run("dfs", "admin", "decommission", holders[0], "--cancel")
	r.WaitForState(holders[0], "live")
	waiting := r.Spawn("decommission", "admin", "decommission", holders[0], "--wait")
	r.WaitForStatus("a block with nowhere to go", func(s health.Status) bool {
		node := datanode(s, holders[0])
		return node.State == "decommissioning" && node.BlocksToMove == 1
	})
	if result := r.Try("dfs", "admin", "forget", holders[0]); result.Status == 0 || waiting.Exited() {
		t.Fatalf("%s was let go with a block that has no other home: %+v, %s", holders[0], result, waiting.Log())
	}
	r.Restart(spare)
	r.must(waiting.Wait())
	r.Stop(holders[0])
	r.Run("dfs", "admin", "forget", holders[0])
	r.WaitForHealth()
	r.Kill(holders[1:]...)
	check()
}

func TestMaintenanceCopiesOnlyWhatWouldBeUnreadable(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{})
	checkMany := r.put(4*miB, "many")
	r.WaitForHealth()
	r.set("replication=1")
	checkOnly := r.put(10*kiB, "only")
	name, before := r.holders("only")[0], r.copied()
	r.Run("dfs", "admin", "maintenance", name, "--for", "30m", "--wait")
	r.Stop(name)
	r.set("dead_after=5s")
	time.Sleep(6 * time.Second) // in which nothing is to happen
	checkMany()
	checkOnly()
	if copied := r.copied() - before; copied != 10*kiB {
		t.Fatalf("%d bytes were copied, and only one file of 10 KiB had to be", copied)
	}
	r.Restart(name)
	r.Run("dfs", "admin", "maintenance", name, "--end")
	r.WaitForState(name, "live")
	r.WaitForHealth()
}

func TestAHotFileGainsAndLosesReplicas(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Settings: []string{"hot_readers=3", "replication=1"}})
	check := r.put(10*kiB, "f")
	readers := []*client.Client{r.Client(), r.Client(), r.Client(), r.Client()}
	r.WaitFor("more replicas", func() bool {
		for _, reader := range readers {
			_, err := reader.ReadFile(ctx, "/f")
			r.must(err)
		}
		return len(r.holders("f")) > 1
	})
	r.WaitFor("the extra replicas to go", func() bool { return len(r.holders("f")) == 1 })
	check()
}

func TestAVanishedMountLosesOnlyItsUncommittedBytes(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	away := r.NewMount()
	files := map[string]*os.File{}
	for _, name := range []string{"clean", "dirty"} {
		file, err := open(filepath.Join(away.Dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
		r.must(err)
		defer file.Close()
		_, err = file.WriteString("synced\n")
		r.must(err)
		r.must(file.Sync())
		files[name] = file
	}
	r.Pause("dn1") // so that nothing more can be committed
	_, err := files["dirty"].WriteString("lost\n")
	r.must(err)
	r.pauseUntilExpired(away)
	r.Resume("dn1")
	r.Resume(away.Name)

	r.Shell("echo other >> $M/dirty")
	r.fails(files["dirty"].Sync(), syscall.EIO)
	_, err = files["clean"].WriteString("more\n")
	r.must(err)
	r.must(files["clean"].Close())
	r.expect("clean", []byte("synced\nmore\n"))
	r.expect("dirty", []byte("synced\nother\n"))
}
