package faults

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/internal/health"
	"dfs/test/cluster"
)

// startOnDisks returns a cluster in which each namenode has a disk of its own, for its
// folder and for its standard error. Leases are short, so that a freeze outlasts them.
func startOnDisks(t *testing.T, count int) (*rig, map[string]*cluster.Disk) {
	r := start(t, cluster.Options{Namenodes: count, Datanodes: 1, Settings: []string{"replication=1", "lease_timeout=4s"}})
	disks := map[string]*cluster.Disk{}
	r.WaitForStatus("every namenode to vote", func(s health.Status) bool { return followers(s) == count-1 })
	r.Stop(namenodes[:count]...)
	for _, name := range namenodes[:count] {
		disks[name] = r.MoveToDisk(r.Folder(name), cluster.DiskOptions{})
	}
	for _, name := range namenodes[:count] {
		r.Background(name, r.Script(fmt.Sprintf("exec dfs namenode %s 2>%[1]s/stderr", r.Folder(name))))
	}
	back := false
	defer func() {
		if !back { // these are not among the cluster's logs
			t.Log(r.TryShell("tail -v $DATA/nn*/stderr").Stdout)
		}
	}()
	r.WaitForStatus("the namenodes to be back", func(s health.Status) bool { return followers(s) == count-1 && !s.SafeMode })
	back = true
	return r, disks
}

// appender is a program that holds flock on a file, and appends ten lines a second. It is a
// process of its own: if the test held the file, starting any command would wait to flush it.
type appender struct {
	rig  *rig
	file string // its name in the cluster, and that of its stop file in Dir
	*cluster.Process
}

// appenderScript prints each line once it is synced, until its stop file exists.
const appenderScript = `
import fcntl, itertools, os, sys, time
mount, name = sys.argv[1:]
file = os.open(mount + "/" + name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
fcntl.flock(file, fcntl.LOCK_EX)
longest = 0
for number in itertools.count():
    if os.path.exists(name):
        break
    began, line = time.monotonic(), b"line %d\n" % number
    os.write(file, line)
    os.fsync(file)
    os.write(1, line)
    longest = max(longest, time.monotonic() - began)
    time.sleep(0.1)
os.close(file)
open(name, "w").write("%d lines; the longest pause was %.1f s" % (number, longest))
`

func (r *rig) startAppending(mount, file string) appender {
	a := appender{r, file, r.Background(file, r.Command("python3", "-c", appenderScript, mount, file))}
	a.waitForLines(3)
	return a
}

func (a appender) waitForLines(more int) {
	a.rig.t.Helper()
	a.WaitForLog(fmt.Sprintln("line", strings.Count(a.Log(), "\n")+more))
}

// finish checks that the lock is still held, and that every line was kept.
func (a appender) finish() {
	r := a.rig
	r.t.Helper()
	a.waitForLines(3)
	const held = 7
	if result := r.Try("flock", "--nonblock", "--conflict-exit-code", fmt.Sprint(held), filepath.Join(r.NewMount().Dir, a.file), "true"); result.Status != held {
		r.t.Fatalf("another client's try for the lock of %s gave %+v", a.file, result)
	}
	r.Run("touch", a.file)
	r.must(a.Wait())
	r.expect(a.file, []byte(a.Log()))
	r.t.Log(a.file, r.Run("cat", a.file))
}

func namenode(status health.Status, name string) health.Namenode {
	return status.Namenodes[slices.IndexFunc(status.Namenodes, func(node health.Namenode) bool { return node.Name == name })]
}

// get returns the status code of a page.
func (r *rig) get(url string) int {
	r.t.Helper()
	response, err := (&http.Client{Timeout: cluster.Patience}).Get(url)
	r.must(err)
	r.must(response.Body.Close())
	return response.StatusCode
}

func TestAFrozenLeaderSendsItsClientsAway(t *testing.T) {
	t.Parallel()
	r, disks := startOnDisks(t, 3)
	status := r.status()
	frozen, pages := status.Leader, namenode(status, status.Leader).HTTP
	program := r.startAppending(r.Mount, "appended")
	r.UseProgram(cluster.Release(t, "1758d52"))
	withOldMount := r.startAppending(r.NewMount().Dir, "through-release")
	r.UseProgram(cluster.Binary(t))

	disks[frozen].Freeze()
	change := r.Spawn("config", "admin", "config", "dead_after=9m")
	program.waitForLines(50) // for longer than lease_timeout
	withOldMount.waitForLines(3)
	r.must(change.Wait())
	r.says(r.Run("dfs", "admin", "config"), "9m")
	r.WaitForStatus("the datanode to follow a new leader", func(s health.Status) bool {
		return s.Leader != frozen && namenode(s, frozen).State == "down" && datanode(s, "dn1").State == "live"
	})
	token := strings.TrimSpace(r.Run("dfs", "token"))
	if code := r.get(pages + "/webhdfs/v1/appended?op=GETFILESTATUS&delegation=" + token); code != http.StatusOK {
		t.Errorf("the frozen namenode's web server answers %d", code)
	}
	if code := r.get(pages + "/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("the frozen namenode's /readyz answers %d", code)
	}
	r.put(kiB, "new")()

	disks[frozen].Thaw()
	r.WaitForStatus(frozen+" to follow", func(s health.Status) bool { return followers(s) == 2 })
	program.finish()
	withOldMount.finish()
	r.says(r.Shell("cat "+disks[frozen].Dir+"/stderr"), "check its disk")
}

func TestASlowLeaderHandsOverAndAFrozenFollowerStopsNothing(t *testing.T) {
	t.Parallel()
	r, disks := startOnDisks(t, 3)
	slow := r.status().Leader
	program := r.startAppending(r.Mount, "appended")
	disks[slow].Slow(1500 * time.Millisecond)
	r.WaitForStatus("another leader", func(s health.Status) bool { return s.Leader != slow })

	disks[slow].Freeze()
	program.waitForLines(10)
	r.WaitForStatus(slow+" to be named", func(s health.Status) bool { return namenode(s, slow).State == "down" })
	program.waitForLines(3)
	disks[slow].Thaw()
	r.WaitForStatus(slow+" to follow", func(s health.Status) bool { return followers(s) == 2 })
	program.finish()
}

func TestNothingExpiresWhileTheOnlyNamenodeIsFrozen(t *testing.T) {
	t.Parallel()
	r, disks := startOnDisks(t, 1)
	program := r.startAppending(r.Mount, "appended")
	r.must(r.dfs.Mkdir(ctx, "/dir", 0o755))
	disks["nn1"].Freeze()
	// So many changes wait that the namenode stops reading this client's messages.
	var changes errgroup.Group
	for range 300 {
		changes.Go(func() error { return r.dfs.SetXattr(ctx, "/dir", "user.large", make([]byte, 60*kiB)) })
	}
	time.Sleep(7 * time.Second) // longer than lease_timeout
	r.says(r.Run("dfs", "fs", "-ls", "/"), "appended")
	disks["nn1"].Thaw()
	r.must(changes.Wait())
	program.finish()
	if log := r.Shell("cat $DATA/nn1/stderr"); strings.Contains(log, "a client has vanished") {
		t.Errorf("a session has expired:\n%s", log)
	}
}
