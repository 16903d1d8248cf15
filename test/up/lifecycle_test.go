package up_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"

	"dfs/internal/health"
	"dfs/test/cluster"
)

var everyProcess = []string{"", "nn1", "dn1", "dn2", "dn3", "dn4", "mount"} // "" is dfs up itself

func mounted(dir string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir))
	return len(mounts) > 0
}

func expectAllStopped(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, name := range everyProcess {
		if c.Running(name) {
			t.Errorf("%s is still running", c.Folder(name))
		}
	}
	if mounted(c.Mount) {
		t.Error("the mount is still there")
	}
}

// holdOpen leaves a writer with bytes that it has not closed or synced.
func holdOpen(c *cluster.Cluster) {
	script := `import os, time; os.write(os.open(os.environ["M"] + "/open", os.O_WRONLY | os.O_CREAT), b"unclosed"); print("written", flush=True); time.sleep(600)`
	c.Background("writer", c.Command("python3", "-c", script)).WaitForLog("written")
}

func expectOutput(t *testing.T, c *cluster.Cluster, script, want string) {
	t.Helper()
	if got := c.Shell(script); got != want {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func TestWelcomeSuggestsCommandsThatWork(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	c.Mount = filepath.Join(c.Dir, "it's a", "$mount")
	up := c.Background("up", c.Script(`DFS_CLUSTER=/nowhere exec dfs up "$M" --data $DATA`))
	up.WaitForLog("Ctrl-C")
	_, tail, _ := strings.Cut(up.Log(), "another terminal:\n")
	commands, _, _ := strings.Cut(tail, "\n\n")
	if output := c.Shell("export DFS_CLUSTER=/nowhere\n" + commands); !strings.Contains(output, "/dn") || !strings.Contains(output, "Files      1,") {
		t.Errorf("%s\nprinted:\n%s", commands, output)
	}
}

func TestSignalsCommitThenStopEverything(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			c := cluster.New(t, cluster.Options{})
			up := c.Up()
			holdOpen(c)
			if err := syscall.Kill(-up.Pid(), signal); err != nil { // to the group, as a terminal does
				t.Fatal(err)
			}
			up.Signal(signal) // and again, as timeout(1) does
			if err := up.Wait(); signal == syscall.SIGKILL {
				c.WaitFor("the orphans to stop", func() bool { return !c.Running("") })
			} else if err != nil {
				t.Errorf("dfs up: %v", err)
			}
			if strings.Contains(up.Log(), "level=WARN") {
				t.Error("a clean stop logged warnings")
			}
			expectAllStopped(t, c)
			c.Up()
			expectOutput(t, c, `cat $M/open`, "unclosed")
		})
	}
}

func TestUpWaitsForTheChildrenOfAKilledOne(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	first := c.Up()
	c.Shell(`echo kept > $M/f`)
	first.Kill()
	c.Up()
	expectOutput(t, c, `cat $M/f`, "kept\n")
}

func TestDeadChildIsReportedAndCanBeBroughtBack(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	up := c.Up()
	c.Shell(`echo kept > $M/f`)
	for _, name := range []string{"dn1", "nn1"} {
		c.Kill(name)
		up.WaitForLog(name + " has stopped (signal: killed); bring it back with: dfs ")
		if c.Running(name) {
			t.Errorf("%s was not left dead", name)
		}
		c.Restart(name)
		c.WaitForState("dn1", "live")
	}
	expectOutput(t, c, `echo more >> $M/f; cat $M/f`, "kept\nmore\n")

	c.Kill("mount")
	up.WaitForLog("the mount has stopped")
	c.Pause("dn2")
	c.Down()
	expectAllStopped(t, c)

	c.Up()
	c.Restart("mount")
	holdOpen(c)
	c.Down()
	expectAllStopped(t, c)
	c.Up()
	expectOutput(t, c, `cat $M/open`, "unclosed")
}

func TestUpKeepsANodeThatIsRunning(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	c.Down()
	byHand := c.Restart("dn2")
	expectRefusal(t, c, c.Script(`dfs up $M --data $DATA --set replication=33`), "max_replication")
	c.Up().WaitForLog("dn2 is running already")
	if c.WaitForState("dn2", "live"); c.Pid("dn2") != byHand.Pid() {
		t.Error("dn2 was replaced")
	}
}

func TestUpSaysWhatItWaitsFor(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=1"}})
	c.Shell(`echo kept > $M/f`)
	holder := blocksOf(t, c, "f")[0].nodes[0]
	c.Down()
	c.Restart(holder)
	c.Pause(holder)
	up := c.Spawn("up", "up", c.Mount, "--data", c.Data)
	if up.WaitForLog("waiting for safe mode to end"); mounted(c.Mount) {
		t.Error("it mounted before the cluster could serve")
	}
	c.Resume(holder)
	up.WaitForLog("Ctrl-C")
	expectOutput(t, c, `cat $M/f; dfs admin config replication`, "kept\n1\n")
}

func TestCopyRunsBesideTheOriginalFromALongPath(t *testing.T) {
	c, twin := cluster.Start(t, cluster.Options{}), cluster.New(t, cluster.Options{})
	c.Shell(`echo shared > $M/f`)
	c.Down()
	twin.Data = filepath.Join(twin.Dir, strings.Repeat("long name ", 20), strings.Repeat("é", 100))
	twin.Shell(`mkdir -p "$DATA"; cp -a ` + c.Data + `/. "$DATA"`)
	c.Up()
	expectRefusal(t, twin, twin.Command("dfs", "datanode", twin.Folder("dn1")), "moved or copied")
	twin.Up()
	expectOutput(t, twin, `echo copy >> $M/f; cat $M/f`, "shared\ncopy\n")
	expectOutput(t, c, `echo original >> $M/f; cat $M/f`, "shared\noriginal\n")

	// A path in a mount means that mount's cluster, whatever the default is.
	c.Run("dfs", "snapshot", "create", twin.Mount, "twin")
	expectOutput(t, twin, `ls $M/.snapshot`, "twin\n")
	expectOutput(t, c, `ls $M/.snapshot`, "")
	expectRefusal(t, c, c.Command("dfs", "snapshot", "rm", twin.Mount, "twin", "--cluster", c.ClientFile()), "another cluster")
}

func TestThreeNamenodesOutliveTheLeader(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Namenodes: 3})
	c.Shell(`echo before > $M/f`)
	status := c.Status()
	if status.Health.Level != health.OK && strings.Contains(status.Health.Problems[0].What, "one copy") {
		t.Errorf("got %+v", status.Health)
	}
	c.Kill(status.Leader)
	c.Shell(`echo after >> $M/f`)
	c.Restart(status.Leader)
	c.Down()
	moved := filepath.Join(c.Dir, "moved")
	if err := os.Rename(c.Data, moved); err != nil {
		t.Fatal(err)
	}
	c.Data = moved
	c.Up()
	expectOutput(t, c, `cat $M/f`, "before\nafter\n")
}

func TestHangupReloadsTheDisks(t *testing.T) {
	c := cluster.New(t, cluster.Options{Datanodes: 1})
	up := c.Up()
	c.Shell(`echo 'disk = "typo"' >> $DATA/dn1/node.toml`)
	c.Signal("dn1", syscall.SIGHUP)
	up.WaitForLog("keeping the old settings")

	c.Shell(`mkdir second; sed -i "/^disk/d" $DATA/dn1/node.toml; echo "disks = ['data', '$PWD/second']" >> $DATA/dn1/node.toml`)
	c.Signal("dn1", syscall.SIGHUP)
	c.WaitForStatus("a second disk", func(s health.Status) bool {
		disks := s.Datanodes[0].Disks
		return len(disks) == 2 && disks[0].Failure+disks[1].Failure == ""
	})
}

func TestMountHelperNeedsNoEnvironment(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	helper, dir := filepath.Join(filepath.Dir(cluster.Binary(t)), "mount.dfs"), filepath.Join(c.Dir, "fstab")
	c.Shell(`echo hello > $M/f`)
	if result := c.Try("env", "-i", helper, c.ClientFile(), dir, "-o", "rw,bogus"); result.Status != 32 || !strings.Contains(result.Stderr, `"bogus"`) {
		t.Errorf("a bad option: got %+v", result)
	}
	c.Run("env", "-i", helper, c.ClientFile(), dir, "-n", "-o", "ro,_netdev,nofail,noatime,memory=64m")
	expectOutput(t, c, `cat fstab/f`, "hello\n")
	if err := os.Mkdir(filepath.Join(dir, "d"), 0o755); !errors.Is(err, syscall.EROFS) {
		t.Errorf("mkdir on a read-only mount: got %v", err)
	}
	if result := c.Try("env", "-i", helper, c.ClientFile(), dir); result.Status != 32 || !strings.Contains(result.Stderr, "busy") {
		t.Errorf("a second time: got %+v", result)
	}
	c.Run("umount", dir)
}

func TestNodesOutliveAHangup(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Racks: 1, Settings: []string{"io_timeout=5s"}})
	c.Signal("nn1", syscall.SIGHUP)
	c.Signal("dn1", syscall.SIGHUP)
	c.Shell("echo kept > $M/f; grep kept $M/f")
}
