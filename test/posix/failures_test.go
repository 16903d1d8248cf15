package posix

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/rpc"
	"dfs/test/cluster"
)

var datanodes = []string{"dn1", "dn2", "dn3", "dn4"}

// holders returns the datanodes of a file's first block, in the order in which a reader tries them.
func (c twoMounts) holders(t *testing.T, name string) (nodes []string) {
	t.Helper()
	ref := &rpc.Ref{Path: []byte(strings.TrimPrefix(name, c.Mount))}
	reply, err := c.Client().Do(t.Context(), &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: ref, Access: unix.R_OK}}})
	must(t, err)
	for _, holder := range reply.Layout.Locations[0].Holders {
		nodes = append(nodes, holder.Node.Name)
	}
	return nodes
}

func (c twoMounts) restart(nodes ...string) {
	for _, node := range nodes {
		c.Restart(node)
	}
	for _, node := range nodes {
		c.WaitForState(node, "live")
	}
}

// copiesOf returns the files of a datanode that hold some bytes, and where.
func (c twoMounts) copiesOf(node string, marker []byte) map[string]int64 {
	copies := map[string]int64{}
	_ = filepath.WalkDir(c.Folder(node), func(path string, _ fs.DirEntry, _ error) error {
		stored, _ := os.ReadFile(path) // files come and go during a repair
		if at := bytes.Index(stored, marker); at >= 0 {
			copies[path] = int64(at)
		}
		return nil
	})
	return copies
}

func TestDatanodesFail(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{Settings: []string{"heartbeat_interval=200ms"}})

	c.run(t, "corrupt-replica", func(t *testing.T, dir folder) {
		c.shell(t, dir, "cp $IN/random f")
		c.WaitForHealth()
		data, err := os.ReadFile(c.inputs + "/random")
		must(t, err)
		marker, nodes := data[5000:5032], c.holders(t, dir.m+"/f")
		countGood := func() (good int) {
			for _, node := range datanodes {
				good += min(len(c.copiesOf(node, marker)), 1)
			}
			return good
		}
		for path, at := range c.copiesOf(nodes[0], marker) {
			_, err := open(t, path, os.O_WRONLY).WriteAt([]byte{^marker[0]}, at)
			must(t, err)
		}
		if countGood() != 2 {
			t.Fatal("no replica was damaged")
		}
		c.WaitFor("a reader to find the damage, and its repair", func() bool {
			c.shell(t, dir, "dd if=$N/f iflag=direct bs=1M status=none | cmp - $IN/random")
			return countGood() == 3
		})
	})

	c.run(t, "replication-lowered", func(t *testing.T, dir folder) {
		c.shell(t, dir, "cp $IN/random f; setfattr -n user.dfs.replication -v 2 f")
		stopped := c.holders(t, dir.m+"/f")[0]
		c.Stop(stopped)
		c.shell(t, dir, "for i in {1..10}; do dd if=$N/f iflag=direct bs=1M status=none | cmp - $IN/random; done")
		c.restart(stopped)
	})

	c.run(t, "holders-return", func(t *testing.T, dir folder) {
		c.shell(t, dir, "cp $IN/random f")
		nodes := c.holders(t, dir.m+"/f")
		c.Stop(nodes...)
		reader := c.Background("cmp", c.Command("cmp", dir.n+"/f", c.inputs+"/random"))
		waitInSyscall(c.Cluster, reader, unix.SYS_READ)
		c.restart(nodes...)
		must(t, reader.Wait())
	})

	c.run(t, "none-return", func(t *testing.T, dir folder) {
		c.shell(t, dir, "cp $IN/random f")
		c.Run("dfs", "admin", "config", "io_timeout=1s")
		c.Stop(datanodes...)
		c.shell(t, dir, `(cp $N/f $IN/out 2>&1 || true) | grep 'Input/output error'
			test ! -s $IN/out
			if echo x > g; then exit 1; fi`)
	})
}

func TestAWaitingProgramCanBeKilled(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	survivor := c.Background("survivor", c.Command("python3", "-c", `
import ctypes, os, signal
for caught in signal.SIGURG, signal.SIGCHLD:
    signal.signal(caught, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("ready", flush=True)
signal.sigwait([signal.SIGUSR1])
raise SystemExit(ctypes.CDLL(None).mkdirat(-100, (os.environ["M"] + "/made").encode(), 0o755))`))
	writer := c.Background("writer", c.Command("python3", "-c", `
import os, time
f = os.open(os.environ["M"] + "/f", os.O_WRONLY | os.O_CREAT)
while os.write(f, b"x"):
    print("ready", flush=True)
    time.sleep(0.01)`))
	survivor.WaitForLog("ready")
	writer.WaitForLog("ready")
	c.Pause("nn1")

	survivor.Signal(syscall.SIGUSR1)
	waitInSyscall(c.Cluster, survivor, unix.SYS_MKDIRAT)
	survivor.Signal(syscall.SIGURG)
	survivor.Signal(syscall.SIGCHLD)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		waiter := c.Background("waiter", c.Command("stat", c.second.Dir+"/missing"))
		waitInSyscall(c.Cluster, waiter, unix.SYS_STATX)
		waiter.Signal(signal)
		if waiter.Wait() == nil {
			t.Errorf("the program outlived %v", signal)
		}
	}
	writer.Kill() // its exit closes a file that has uncommitted bytes

	c.Resume("nn1")
	if err := survivor.Wait(); err != nil {
		t.Errorf("harmless signals failed a call: %v", err)
	}
}

// An interrupt can be read before its request is served, or after. Neither may fail the call.
func TestAStormOfHarmlessSignalsFailsNoCall(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	c.Run("python3", "-c", `
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
root = os.environ["M"]
def work(name):
    signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
    os.mkdir(name)
    for i in range(100):
        f = os.open(f"{name}/{i}", os.O_RDWR | os.O_CREAT | os.O_EXCL)
        assert os.write(f, b"x" * 100) == 100 and os.pread(f, 200, 0) == b"x" * 100
        os.close(f)
    signal.setitimer(signal.ITIMER_REAL, 0)
for child in range(4):
    if os.fork() == 0:
        work(f"{root}/{child}")
        os._exit(0)
assert not any(os.wait()[1] for _ in range(4))`)
}

// A program repeats a write that fails with EINTR, so one that has taken some bytes must not.
func TestAnInterruptedAppendSaysHowFarItGot(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	writer := c.Background("writer", c.Command("python3", "-c", `
import ctypes, os, signal, threading
signal.signal(signal.SIGTERM, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
name, data = os.environ["M"] + "/f", bytes(700_001)
f = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
total, stalled, main = os.write(f, data), threading.Event(), threading.get_ident()
print("ready", flush=True)
signal.sigwait([signal.SIGUSR1])
def pester():
    while not stalled.wait(0.05):
        signal.pthread_kill(main, signal.SIGTERM)
pesterer = threading.Thread(target=pester)
pesterer.start()
while not stalled.is_set():
    written = ctypes.CDLL(None).write(f, data, len(data))
    total += max(written, 0)
    if written < len(data):
        stalled.set()
pesterer.join()
print("stalled", flush=True)
os.close(f)
assert os.stat(name).st_size == total, (os.stat(name).st_size, total)`))
	writer.WaitForLog("ready")
	c.Pause("nn1")
	writer.Signal(syscall.SIGUSR1)
	writer.WaitForLog("stalled")
	c.Resume("nn1")
	must(t, writer.Wait())
}

// A synchronous write can give no count before its commit. It must not give EINTR either, because its bytes stay.
func TestAnInterruptedSynchronousAppendIsNotRepeated(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{Datanodes: len(datanodes)})
	writer := c.Background("writer", c.Command("python3", "-c", `
import ctypes, errno, os, signal, threading
signal.signal(signal.SIGTERM, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
name = os.environ["M"] + "/f"
f = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_DSYNC)
print("ready", flush=True)
signal.sigwait([signal.SIGUSR1])
stalled, main = threading.Event(), threading.get_ident()
def pester():
    while not stalled.wait(0.05):
        signal.pthread_kill(main, signal.SIGTERM)
pesterer = threading.Thread(target=pester)
pesterer.start()
written = ctypes.CDLL(None, use_errno=True).write(f, b"x", 1)
failure = ctypes.get_errno()
stalled.set()
pesterer.join()
print("stalled", flush=True)
os.close(f)
assert written < 0, "the write returned before its commit"
assert failure != errno.EINTR or os.stat(name).st_size == 0, "a write that got EINTR is in the file"`))
	writer.WaitForLog("ready")
	for _, node := range datanodes {
		c.Pause(node)
	}
	writer.Signal(syscall.SIGUSR1)
	writer.WaitForLog("stalled")
	for _, node := range datanodes {
		c.Resume(node)
	}
	must(t, writer.Wait())
}
