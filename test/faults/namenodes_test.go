package faults

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"dfs/internal/health"
	"dfs/test/cluster"
)

func TestRestartingEveryMachineCopiesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{})
	check := r.put(3*miB, "a", "b")
	r.WaitForHealth()
	r.KillAll()
	r.Restart("nn1")
	r.waitForAdvice("safe mode")
	for _, name := range datanodes[:4] {
		r.Restart(name)
		r.WaitForState(name, "live")
	}
	r.Run("dfs", "admin", "safemode", "wait")
	r.WaitForHealth()
	check()
	if copied := r.copied(); copied > 0 {
		t.Fatalf("%d bytes were copied", copied)
	}
}

func TestSafeModeByHandAndForAFullDisk(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1"}})
	check := r.put(miB, "kept")
	r.put(kiB, "spare")
	r.Run("dfs", "admin", "safemode", "enter")
	r.says(r.Run("dfs", "admin", "safemode"), "an admin has entered safe mode")
	r.fails(writeFile(filepath.Join(r.Mount, "new"), []byte("x")), syscall.EROFS)
	check()
	r.Run("dfs", "admin", "safemode", "leave")

	folder := r.Folder("nn1")
	r.Stop("nn1")
	r.must(os.Rename(folder, folder+".moved"))
	r.mountDisk(folder, 256*miB)
	r.Run("cp", "-a", folder+".moved/.", folder)
	r.Restart("nn1")
	r.WaitForHealth()
	r.fill(folder)
	r.waitForAdvice("Free some space on the namenode's disk")
	r.fails(writeFile(filepath.Join(r.Mount, "new"), []byte("x")), syscall.ENOSPC)
	r.Restart("nn1")
	r.must(os.Remove(filepath.Join(r.Mount, "spare")))
	check()

	r.must(resize(folder, 256*miB))
	r.WaitForHealth()
	r.put(kiB, "new")()
}

// swapLog restarts the only namenode with another edit log, or none, and keeps the one that it had.
func (r *rig) swapLog(keepAs, use string, flags ...string) *cluster.Process {
	r.t.Helper()
	r.Stop("nn1")
	log := filepath.Join(r.Folder("nn1"), "edits")
	r.must(os.Rename(log, filepath.Join(r.Dir, keepAs)))
	if use != "" {
		r.must(os.Rename(filepath.Join(r.Dir, use), log))
	}
	return r.Spawn("nn1", append([]string{"namenode", r.Folder("nn1")}, flags...)...)
}

func TestAnEmptyNamenodeDeletesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	check := r.put(2*miB+1, "f")
	empty := r.swapLog("true", "", "--create")
	for _, name := range datanodes[:2] {
		empty.WaitForLog("datanode " + name + " holds blocks of cluster")
	}
	r.swapLog("empty", "true").WaitForLog("msg=serving")
	r.WaitForHealth()
	check()
}

func TestAnOldNamenodeDeletesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2", "trash_retention=0"}})
	checkOld := r.put(miB+1, "old")
	r.Stop("nn1")
	r.Shell("cp -a $DATA/nn1/edits old; cp -a old older")
	r.Restart("nn1")
	checkNew := r.put(2*miB, "new")
	const all = 2 * (3*miB + 1)

	// The newer log turns up again.
	r.swapLog("newer", "old")
	r.waitForAdvice("dfs admin safemode accept-restore")
	r.fails(writeFile(filepath.Join(r.Mount, "refused"), []byte("x")), syscall.EROFS)
	if result := r.Try("dfs", "admin", "safemode", "leave"); result.Status == 0 {
		t.Fatal("safe mode was left without accepting the restore")
	}
	checkOld()
	r.swapLog("old", "newer")
	r.WaitForHealth()
	checkNew()

	// It does not.
	r.swapLog("newer", "older")
	r.waitForAdvice("dfs admin safemode accept-restore")
	r.Run("dfs", "admin", "safemode", "accept-restore")
	checkLater := r.put(kiB, "later")
	r.WaitForStatus("the unknown replicas to be kept", func(s health.Status) bool { return s.UnknownReplicas == 4 && s.UsedBytes == all+2*kiB })
	r.Run("dfs", "admin", "safemode", "discard-unknown")
	r.WaitForStatus("the unknown replicas to go", func(s health.Status) bool { return s.UsedBytes == all+2*kiB-4*miB })
	checkOld()
	checkLater()
}

func TestADamagedLogIsFetchedFromTheLeader(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Namenodes: 3, Datanodes: 1, Settings: []string{"replication=1"}})
	r.WaitForStatus("three voters", inStep)
	check := r.put(kiB, "a", "b", "c")
	r.Kill("nn1")
	r.Shell("dd if=/dev/urandom of=$(ls $DATA/nn1/edits/segment-* | head -1) bs=4k seek=2 count=1 conv=notrunc")
	r.says(r.Restart("nn1").Log(), "the edit log is damaged")
	r.WaitForStatus("nn1 to catch up", inStep)
	r.put(2*kiB, "d")
	check()
}
