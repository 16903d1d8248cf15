package deploy

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/health"
)

// keep writes a file, with a copy to compare it with on app2.
func (s *site) keep(name string) {
	s.t.Helper()
	s.Host("app1").Shell("head -c 300k /dev/urandom | tee /mnt/dfs/shared/" + name + " | ssh app2 'cat >/srv/" + name + "'")
}

func (s *site) checkKept(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.Host("app2").Shell("dd status=none iflag=direct bs=1M if=/mnt/dfs/shared/" + name + " | cmp - /srv/" + name)
	}
}

// destroy kills namenodes, and deletes their folders.
func (s *site) destroy(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.Host(name).Signal("namenode", syscall.SIGKILL)
		s.Host(name).Shell("rm -r /var/lib/dfs/namenode")
	}
}

func (s *site) waitForCopies() {
	s.t.Helper()
	s.waitForAll()
	s.WaitForStatus("every namenode to have every change", func(status health.Status) bool {
		return !slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.Lag > 0 })
	})
}

func TestTheClusterComesBackFromEachKindOfCopy(t *testing.T) {
	s := newSite(t, smallSite+" cp1 nn4")
	s.keep("first")
	s.waitForCopies()
	s.refuses("nn1", "dfs admin restore /var/lib/dfs/namenode", "in use")
	s.destroy("nn2", "nn3")
	s.follow("From the survivor of a lost quorum")
	s.waitForAll()
	s.checkKept("first")

	s.follow("Add namenodes")
	s.follow("Add a checkpoint node")
	s.keep("second")
	s.follow("Take a backup")
	s.refuses("nn1", "dfs admin backup /srv/dfs.backup", "exists")
	contains(t, s.Host("nn1").Shell("stat -c %a /srv/dfs.backup"), "600")
	s.keep("third")
	s.Host("app1").Shell("ssh nn1 dfs invite user alice | runuser -u alice -- dfs join")
	s.await("cp1", "ls /var/lib/dfs/namenode/edits/dated/*.image")
	s.waitForCopies()
	s.destroy("nn1", "nn2", "nn3")
	s.follow("From the checkpoint node")
	s.AdminOn("cp1")
	s.waitForAll()
	s.checkKept("first", "second", "third")
	s.keep("fourth")
	lost := s.Host("app1").Shell("stat -c %i /mnt/dfs/shared/third")

	s.destroy("cp1")
	s.refuses("nn4", "ssh nn1 head -c -9 /srv/dfs.backup >/srv/cut; dfs admin restore /srv/cut", "cannot rebuild")
	s.Host("nn4").Shell("test ! -e /var/lib/dfs -a ! -e /etc/dfs")
	s.follow("From a backup")
	s.AdminOn("nn4")
	s.WaitForStatus("the datanodes to be back", func(status health.Status) bool {
		return strings.Contains(status.SafeModeReason, "have seen later changes") && status.Missing == 0 && status.UnknownReplicas == 6
	})
	s.checkKept("first", "second")
	s.refuses("app1", "touch /mnt/dfs/shared/early", "Read-only")
	s.follow("Accept the restore")
	s.WaitForStatus("the unknown replicas to go", func(status health.Status) bool { return status.UnknownReplicas == 0 })
	s.keep("fifth")
	s.checkKept("first", "second", "fifth")
	if s.Host("app1").Shell("test ! -e /mnt/dfs/shared/third; stat -c %i /mnt/dfs/shared/fifth") == lost {
		t.Error("a new file has the inode of one that was lost")
	}
	// A certificate that is newer than the backup works, and can be revoked.
	s.Host("app1").Shell("runuser -u alice -- sh -c 'dfs admin repoint nn4 && dfs status'; ssh nn4 dfs admin revoke alice")
	s.refuses("app1", "runuser -u alice -- dfs status", "revoked")
}

func TestAnUpgradeRestartsEveryNodeAndCanBeRolledBack(t *testing.T) {
	s := newSite(t, smallSite)
	app1, nn1 := s.Host("app1"), s.Host("nn1")
	nn1.Shell("dfs admin config trash_retention=0")
	s.keep("deleted")
	s.keep("replaced")
	s.keep("grown")
	s.refuses("nn1", "dfs admin upgrade rollback --yes", "no upgrade is under way")
	s.follow("Upgrade")
	s.refuses("nn1", "dfs admin upgrade start", "has been under way")
	contains(t, nn1.Shell("dfs status"), "dfs admin upgrade finalize")
	app1.Shell("cd /mnt/dfs/shared; rm deleted; echo new >replaced; echo more >>grown; ssh nn1 dfs invite user alice | runuser -u alice -- dfs join")
	nn1.Shell("dfs admin revoke alice; dfs admin checkpoint") // so a restart finds the way back in an image
	s.Host("app2").Shell("cat /mnt/dfs/shared/{replaced,grown} >/dev/null")

	x := s.startExtraction("rolling")
	s.follow("Restart the nodes", func() {
		s.waitForAll()
		x.waitForMore(5)
	})
	t.Logf("restarts: the longest stall was %v", x.finish())

	s.refuses("nn1", "dfs admin upgrade rollback", "--yes")
	s.follow("Roll back")
	s.checkKept("deleted", "replaced", "grown")
	s.await("app1", "test ! -e /mnt/dfs/shared/rolling")
	contains(t, nn1.Shell("dfs admin certificates | grep alice"), "revoked")
	app1.Shell("echo again | tee -a /mnt/dfs/shared/grown | ssh app2 'cat >>/srv/grown'")
	s.checkKept("grown")
	s.WaitForStatus("the space of the lost changes to be freed", func(status health.Status) bool {
		return !status.Upgrading && status.UnknownReplicas == 0 && status.UsedBytes < 3*(status.Bytes+100_000)
	})

	// Another namenode has rolled back alike, and finalizing frees what was kept.
	s.follow("Upgrade")
	leader := s.Host(s.leader())
	leader.Signal("namenode", syscall.SIGKILL)
	s.checkKept("deleted", "replaced", "grown")
	app1.Shell("rm /mnt/dfs/shared/*")
	s.follow("Finalize")
	s.WaitForStatus("the kept blocks to be freed", func(status health.Status) bool { return status.Blocks == 0 })
}
