package posix

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

// mountUnder runs `dfs mount` as the argument of another command, and returns the mount point and that command.
func mountUnder(t *testing.T, c *cluster.Cluster, name string, command ...string) (string, *cluster.Process) {
	point := filepath.Join(c.Dir, name)
	process := c.Background(name, c.Command(command[0], append(command[1:], "dfs", "mount", point)...))
	process.WaitForLog("msg=serving")
	t.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
	return point, process
}

// inPidNamespace leaves /proc as it is, so there it belongs to another pid namespace than the mount's.
var inPidNamespace = []string{"unshare", "--pid", "--fork", "--kill-child"}

func TestAMountInItsOwnPidNamespace(t *testing.T) {
	t.Parallel()
	c := startTwoMounts(t, cluster.Options{})
	point, unshare := mountUnder(t, c.Cluster, "contained", inPidNamespace...)
	run := func(name string, test func(*testing.T, folder)) { // with $M on that mount
		c.run(t, name, func(t *testing.T, dir folder) {
			test(t, folder{m: filepath.Join(point, filepath.Base(dir.m)), n: dir.n})
		})
	}
	inside := fmt.Sprintf("nsenter --pid=/proc/%d/ns/pid_for_children", unshare.Pid())

	// This comes first, so that the kernel has names that it cached for a caller inside.
	run("names-cached-inside", func(t *testing.T, dir folder) {
		c.Shell(fmt.Sprintf(`echo old >%[2]s/f; %[3]s cat %[1]s/f; echo newer >%[2]s/g; mv %[2]s/g %[2]s/f; grep -q newer %[1]s/f`, dir.m, dir.n, inside))
	})

	run("growing-file", func(t *testing.T, dir folder) { readGrowingFile(t, folder{m: dir.n, n: dir.m}) })

	run("groups", func(t *testing.T, dir folder) {
		c.shell(t, dir, `install -d -g 777 -m 2770 team
			as() { setpriv --reuid 1234 --regid 1234 "$@"; }
			as --groups 777,778 sh -ec 'cd team; echo x >f; chgrp 778 f; chmod 2755 f; echo y >g; mv g h; rm h'
			test "$(stat -c '%u %g %a' $N/team/f)" = "1234 778 2755"
			if as --clear-groups touch team/no; then exit 1; fi`)
	})

	const deletions = `deletions() { ls -d $M/../.trash/root/*/${M##*/}/$1 | wc -l; }; `
	run("trash", func(t *testing.T, dir folder) {
		c.shell(t, dir, deletions+`mkdir -p {p,q,r}/{a,b}/1/2/3/4/5/6/7 single pattern; touch {p,q,r}/{f,a/f,b/1/2/3/4/5/6/7/f,old} single/{1,2,3} pattern/{1,2,3}
			rm single/1; rm single/2; : >empty; mv empty single/3
			test $(deletions single) = 3
			rm p/old; rm -r p & rm -r q; wait $!
			python3 -Ic 'import shutil; shutil.rmtree("r")'
			test "$(deletions p) $(deletions q) $(deletions r) $(deletions '')" = "2 1 1 7"
			dfs trash restore p; test -f $N/p/b/1/2/3/4/5/6/7/f -a ! -e $N/p/old
			mv ../.trash/root/*/${M##*/}/q .; test -f q/a/f -a -f q/old`)
	})

	// A process inside has a pid that /proc gives to another. It is one deletion only if the mount finds the threads' process.
	run("callers-inside", func(t *testing.T, dir folder) {
		c.shell(t, dir, deletions+`touch a b; `+inside+` python3 -Ic '
import os, threading
for name in "ab":
    thread = threading.Thread(target=os.unlink, args=(name,))
    thread.start()
    thread.join()'
			test $(deletions '') = 1`)
	})
}

func TestSignalsToCallersOutsideThePidNamespace(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Racks: 1})
	point, _ := mountUnder(t, c, "contained", inPidNamespace...)
	// The caller has uncommitted bytes, so that its exit must wait for the cluster too.
	const caller = `
import ctypes, os, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
f = os.open(sys.argv[1] + ".log", os.O_WRONLY | os.O_CREAT)
os.write(f, b"x")
print("ready", flush=True)
signal.sigwait([signal.SIGUSR1])
os.write(f, b"y")
libc = ctypes.CDLL(None, use_errno=True)
if libc.mkdir(sys.argv[1].encode(), 0o755):
    sys.exit(os.strerror(ctypes.get_errno()))`
	blocked := func(name string) *cluster.Process {
		process := c.Background(name, c.Command("python3", "-Ic", caller, point+"/"+name))
		process.WaitForLog("ready")
		c.Pause("nn1")
		process.Signal(syscall.SIGUSR1)
		c.WaitFor("the caller to wait for the mount", func() bool {
			where, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", process.Pid()))
			return strings.Contains(string(where), "request") || strings.Contains(string(where), "fuse")
		})
		return process
	}

	parent := blocked("parent")
	parent.Signal(syscall.SIGCHLD)
	c.Run("sleep", "1.5") // a caller in /proc is given up on after a third of this
	c.Resume("nn1")
	must(t, parent.Wait())

	killed := blocked("killed")
	killed.Signal(syscall.SIGKILL)
	c.WaitFor("the killed caller to end", killed.Exited)
	c.Run("timeout", "-s", "KILL", "60", "umount", "-c", point)
	c.Resume("nn1")
}

// To the mount, this Linux says that it is older than 6.6, and so it is not asked to map files that bypass the page cache.
func TestAMountOnAnOldKernel(t *testing.T) {
	t.Parallel()
	c := startTwoMounts(t, cluster.Options{})
	point, _ := mountUnder(t, c.Cluster, "old", "setarch", "--uname-2.6")

	c.run(t, "mapping-a-grown-file", func(t *testing.T, dir folder) {
		there := filepath.Join(point, filepath.Base(dir.m), "f")
		writer, want := open(t, there, os.O_RDWR|os.O_CREATE|os.O_APPEND), ""
		_, err := unix.Mmap(int(writer.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
		wantErrno(t, "mapping a writable descriptor", err, unix.ENODEV)
		must(t, writer.Close())
		for _, more := range []int{1, 4095, 1, 10000, 3} {
			added := strings.Repeat(fmt.Sprint(more%7+1), more)
			want += added
			c.Shell(fmt.Sprintf("printf %s >>%s/f", added, dir.m))
			reader := open(t, there, os.O_RDONLY) // stays open
			mapped, err := unix.Mmap(int(reader.Fd()), 0, len(want), unix.PROT_READ, unix.MAP_SHARED)
			must(t, err)
			// A copy by the kernel fails where a load would get SIGBUS.
			must(t, os.WriteFile(c.inputs+"/copy", mapped, 0o644))
			must(t, unix.Munmap(mapped))
			wantContents(t, c.inputs+"/copy", want)
		}
	})

	c.run(t, "growing-file", func(t *testing.T, dir folder) {
		readGrowingFile(t, folder{m: dir.m, n: filepath.Join(point, filepath.Base(dir.m))})
	})
}
