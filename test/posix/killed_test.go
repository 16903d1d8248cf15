package posix

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/internal/child"
	"dfs/test/cluster"
)

// userMount is a mount point that one user mounts on, again and again.
type userMount struct {
	*cluster.Cluster
	user cluster.User
	dir  string
}

// newUserMount prepares a folder whose mounts are seen in every mount namespace,
// and a /dev/fuse that anyone may open.
func newUserMount(t *testing.T, c *cluster.Cluster, user cluster.User) userMount {
	c.Shell(fmt.Sprintf(`mkdir shared
		mount -t tmpfs --make-shared tmpfs shared
		mknod -m 666 shared/fuse c 10 229
		install -d -o %d shared/mnt`, user.UID))
	dir := filepath.Join(c.Dir, "shared", "mnt")
	// This frees a stuck mount. The cluster's own cleanup would detach the folder above it first.
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH) })
	return userMount{c, user, dir}
}

func (m userMount) mount() *cluster.Process {
	process := m.Background("mount", m.Command("unshare", "--mount", "--propagation", "unchanged", "bash", "-euc", `
		mount --make-rprivate /dev
		mount --bind shared/fuse /dev/fuse
		exec setpriv --reuid $0 --regid $0 --clear-groups dfs mount $1`, fmt.Sprint(m.user.UID), m.dir))
	process.WaitForLog("msg=serving")
	return process
}

func (m userMount) command(name string, args ...string) *exec.Cmd {
	return m.As(m.user, m.Command(name, args...))
}

// awaitInvalidation waits until a mount, or a child of it, is held up in a write
// to the FUSE device. It returns that process.
func awaitInvalidation(c *cluster.Cluster, mount *cluster.Process) (pid int) {
	c.WaitFor("the mount to wait for a page", func() bool {
		pids := []string{fmt.Sprint(mount.Pid())}
		lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			pids = append(pids, strings.Fields(string(children))...)
		}
		for _, process := range pids {
			threads, _ := filepath.Glob("/proc/" + process + "/task/*")
			for _, thread := range threads {
				var number, fd int
				call, _ := os.ReadFile(thread + "/syscall")
				_, _ = fmt.Sscanf(string(call), "%d %v", &number, &fd)
				file, _ := os.Readlink(fmt.Sprint(thread, "/fd/", fd))
				if (number == unix.SYS_WRITE || number == unix.SYS_WRITEV) && file == "/dev/fuse" {
					pid, _ = strconv.Atoi(process)
					return true
				}
			}
		}
		return false
	})
	return pid
}

// startWaitingRead starts a dd, and waits until it is reading a file.
func startWaitingRead(c *cluster.Cluster, dd *exec.Cmd, path string) *cluster.Process {
	reader := c.Background("reader", dd)
	c.WaitFor("the read to wait", func() bool {
		call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", reader.Pid()))
		input, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", reader.Pid()))
		return strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_READ, " 0x0 ")) && input == path
	})
	return reader
}

func TestAMountEndsWhileItDropsPages(t *testing.T) {
	for name, user := range map[string]cluster.User{"root": {}, "user": cluster.Nobody} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newUserMount(t, cluster.Start(t, cluster.Options{Datanodes: 1}), user)
			mount := m.mount()
			mountAgain := func(invalidator int) {
				mount = m.mount()
				m.WaitFor("the old mount's processes to exit", func() bool { return child.Exited(invalidator) })
				m.ShellAs(user, "ls "+m.dir)
			}
			for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGABRT, syscall.SIGTERM} {
				mountAgain(m.endBehindARead(t, mount, signal))
			}
			mountAgain(m.killBehindAWrite(t, mount))
			if user.UID == 0 {
				mountAgain(m.killAllBehindAWrite(t, mount))
			}
		})
	}
}

// endBehindARead signals a mount that is dropping a page whose read is unanswered.
func (m userMount) endBehindARead(t *testing.T, mount *cluster.Process, signal syscall.Signal) (invalidator int) {
	m.Shell("head -c 100000 /dev/urandom > $M/f")
	m.Pause("dn1")
	defer m.Resume("dn1")
	reader := startWaitingRead(m.Cluster, m.command("dd", "if="+m.dir+"/f", "of=/dev/null"), m.dir+"/f")
	m.Shell("truncate -s 200000 $M/f")
	watcher := m.Background("watcher", m.command("bash", "-c", "while stat $0 > /dev/null; do sleep 0.1; done", m.dir+"/f"))
	invalidator = awaitInvalidation(m.Cluster, mount)

	mount.Signal(signal)
	if err := mount.Wait(); signal == syscall.SIGTERM {
		must(t, err)
	}
	must(t, watcher.Wait())
	if reader.Wait() == nil {
		t.Errorf("after %v, the reader got no error", signal)
	}
	return invalidator
}

// stopBehindAWrite has a mount write back mapped pages for a namenode that does not
// answer. The kernel sends each page only after the one before, so not all have been sent.
func (m userMount) stopBehindAWrite(mount *cluster.Process) (program *cluster.Process, invalidator int) {
	m.Shell("rm -f $M/mapped; truncate -s 1M $M/mapped; chmod 666 $M/mapped")
	program = m.Background("program", m.command("env", "python3", "-c", `
import mmap, os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
pages = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)
pages[:] = b"x" * len(pages)
print("ready", flush=True)
signal.sigwait([signal.SIGUSR1])
pages.flush()`, m.dir+"/mapped"))
	program.WaitForLog("ready")
	m.Pause("nn1")
	mount.Signal(syscall.SIGTERM)
	return program, awaitInvalidation(m.Cluster, mount)
}

func (m userMount) killBehindAWrite(t *testing.T, mount *cluster.Process) (invalidator int) {
	program, invalidator := m.stopBehindAWrite(mount)
	defer m.Resume("nn1")
	mount.Kill()
	program.Signal(syscall.SIGUSR1)
	if program.Wait() == nil {
		t.Error("msync succeeded on a dead mount")
	}
	return invalidator
}

// killAllBehindAWrite kills all of a mount's processes, as a service manager does.
func (m userMount) killAllBehindAWrite(t *testing.T, mount *cluster.Process) (invalidator int) {
	_, invalidator = m.stopBehindAWrite(mount)
	defer m.Resume("nn1")
	must(t, syscall.Kill(invalidator, syscall.SIGKILL))
	mount.Kill()
	return invalidator
}

func TestPagesAreDroppedAfterTheNotifierIsKilled(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{Datanodes: 1})
	c.Shell(fmt.Sprintf(`for text in one three seventeen; do
			echo $text > $M/f
			test $(< $N/f) = $text
			[ $text != three ] || kill -9 $(cat /proc/%[1]d/task/*/children)
		done
		grep -q fuse-notifier /proc/$(cat /proc/%[1]d/task/*/children | tr -d ' ')/comm`, c.second.Pid()))
}

// The reads wait until they find that the file has been cut. Meanwhile a stat has the mount drop their pages.
func TestAReadThatMeetsACutGetsNoZeros(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{Datanodes: 1})
	c.Shell("mkdir out; for i in {0..7}; do cp in/text $M/$i; done")
	c.Pause("dn1")
	var readers []*cluster.Process
	for i := range 8 {
		path := fmt.Sprint(c.second.Dir, "/", i)
		readers = append(readers, startWaitingRead(c.Cluster, c.Command("dd", "if="+path, fmt.Sprint("of=out/", i)), path))
		c.Shell(fmt.Sprintf("truncate -s 0 $M/%d; stat --cached=never $N/%[1]d > /dev/null 2>&1 &", i))
	}
	for i, reader := range readers {
		must(t, reader.Wait())
		wantContents(t, fmt.Sprint(c.Dir, "/out/", i), "")
	}
}

func TestAppendsPastTheCachedPagesNeedNoNotifier(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{Datanodes: 1})
	c.Shell(fmt.Sprintf(`cp in/text $N/f
		cmp in/text $N/f
		exec 3>> $N/f
		echo 20001 >&3
		notifier=$(cat /proc/%d/task/*/children)
		kill -STOP $notifier
		trap "kill -CONT $notifier" EXIT
		for i in {20002..21000}; do echo $i >&3; done
		kill -CONT $notifier
		seq 21000 | cmp - $N/f`, c.second.Pid()))
}
