package features

import (
	"syscall"
	"testing"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/rpc"
	"dfs/test/cluster"
)

func TestTheTrashAndTheSpaceCommands(t *testing.T) {
	t.Parallel()
	runScripts(t, cluster.Start(t, cluster.Options{Datanodes: 5, Settings: smallBlocks}), "space.txtar")
}

func TestAGreedyUserStaysWithinTheBound(t *testing.T) {
	t.Parallel()
	const quota, replicas = 8 << 20, 2
	const bound = quota * replicas * 21 / 10 // of docs/quotas.md
	c := cluster.Start(t, cluster.Options{Datanodes: 5, Settings: append([]string{"replication=2"}, smallBlocks...)})
	c.Shell("mkdir $M/q; chown 65534 $M/q; dfs quota set /q --bytes 8m; echo undo > $M/q/precious; rm $M/q/precious")
	for _, trick := range []string{
		"for i in {1..10}; do head -c 3M /dev/zero > ck.tmp; mv ck.tmp ck; done",
		"for i in {1..6}; do head -c 3M /dev/zero > ck; done",
		"for i in {1..6}; do mkdir d; head -c 3M /dev/zero > d/$i; rm -r d; done",
		"for i in {1..6}; do head -c 3M /dev/zero > f; put replication 5 f; rm f; done",
		"put replication 5 .; for i in {1..6}; do head -c 2M /dev/zero > r$i; done; put replication 2 .",
		"for i in {1..8}; do head -c 4M /dev/zero > w$i & done; wait",
		"for i in {1..6}; do head -c 2M /dev/zero > k$i; dfs snapshot create . k$i; put replication 5 k$i; put replication 2 k$i; done",
		"for i in {1..8}; do head -c 3M /dev/zero > s; dfs snapshot create . s$i; rm s; done",
	} {
		c.ShellAs(cluster.Nobody, functions+"set +e; cd $M/q; rm -f ./*; ls .snapshot | xargs -rn1 dfs snapshot rm .\n"+trick+"; true")
		c.WaitForHealth()
		c.WaitForStatus("the disks to be within the bound after: "+trick, func(s health.Status) bool { return s.UsedBytes <= bound })
		if used := c.Status().UsedBytes; used < quota {
			t.Errorf("only %d bytes are used after: %s", used, trick)
		}
	}
	c.Shell("dfs trash ls | grep 'Expired early.*quota of /q'; dfs quota rm /q; dfs trash restore /q/precious; grep undo $M/q/precious")
}

func TestTheStatusNamesWhatHoldsSpace(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Racks: 1, Settings: []string{"replication=1", "heartbeat_interval=1s"}})
	c.Shell("mkdir -m 777 $M/d; cd $M/d; printf %300s > kept; dfs snapshot create . one; dfs snapshot create . two; rm kept; dfs trash empty")
	c.ShellAs(cluster.Nobody, "cd $M/d; printf %200s > f; rm f")
	c.Shell("! dfs status | grep 'DELETED DATA'")

	node, err := config.LoadNode(c.Folder("dn1"), rpc.RoleDatanode)
	must(t, err)
	node.Reserve = 1 << 50
	must(t, node.Save(node.Dir))
	c.Signal("dn1", syscall.SIGHUP)
	c.WaitForStatus("the disk to be full", func(s health.Status) bool { return s.FreeBytes == 0 })
	c.Shell(`dfs status > status
grep -E 'the trash of nobody +200B +dfs trash empty --user nobody' status
grep -E '/d/.snapshot/two +300B +dfs snapshot rm /d two, and the same for earlier' status`)
}
