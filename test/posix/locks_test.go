package posix

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

func lockRange(file *os.File, command int, kind int16, start, length int64) error {
	return unix.FcntlFlock(file.Fd(), command, &unix.Flock_t{Type: kind, Start: start, Len: length})
}

func tryFlock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// waitInSyscall waits until a process sleeps in a system call.
func waitInSyscall(c *cluster.Cluster, process *cluster.Process, number int) {
	c.WaitFor("the program to wait", func() bool {
		state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", process.Pid()))
		return strings.HasPrefix(string(state), fmt.Sprint(number, " "))
	})
}

func TestLocks(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	openBoth := func(t *testing.T, dir folder) (here, there *os.File) {
		return open(t, dir.m+"/f", os.O_RDWR|os.O_CREATE), open(t, dir.n+"/f", os.O_RDWR)
	}

	c.run(t, "ranges", func(t *testing.T, dir folder) {
		here, there := openBoth(t, dir)
		must(t, lockRange(here, unix.F_SETLK, unix.F_WRLCK, 10, 10))
		must(t, lockRange(there, unix.F_SETLK, unix.F_WRLCK, 20, 0))
		must(t, tryFlock(there))
		wantErrno(t, "overlapping lock", lockRange(there, unix.F_SETLK, unix.F_RDLCK, 19, 1), unix.EAGAIN)
		found := unix.Flock_t{Type: unix.F_RDLCK}
		must(t, unix.FcntlFlock(there.Fd(), unix.F_GETLK, &found))
		if found.Type != unix.F_WRLCK || found.Start != 10 || found.Len != 10 {
			t.Fatalf("F_GETLK found %+v", found)
		}
		must(t, lockRange(here, unix.F_SETLK, unix.F_UNLCK, 15, 5))
		must(t, lockRange(there, unix.F_SETLK, unix.F_RDLCK, 19, 1))
	})

	c.run(t, "any-close-unlocks", func(t *testing.T, dir folder) {
		here, there := openBoth(t, dir)
		must(t, lockRange(here, unix.F_SETLK, unix.F_WRLCK, 0, 0))
		must(t, open(t, dir.m+"/f", os.O_RDONLY).Close())
		must(t, lockRange(there, unix.F_SETLK, unix.F_WRLCK, 0, 0))
	})

	for name, command := range map[string]int{"process": unix.F_SETLK, "description": unix.F_OFD_SETLK} {
		c.run(t, "reader's-close-unlocks-"+name, func(t *testing.T, dir folder) {
			_, there := openBoth(t, dir)
			reader := open(t, dir.m+"/f", os.O_RDONLY)
			must(t, lockRange(reader, command, unix.F_RDLCK, 0, 0))
			wantErrno(t, "lock", lockRange(there, unix.F_SETLK, unix.F_WRLCK, 0, 0), unix.EAGAIN)
			must(t, reader.Close())
			c.WaitFor("the lock to go", func() bool { return lockRange(there, unix.F_SETLK, unix.F_WRLCK, 0, 0) == nil })
		})
	}

	c.run(t, "guard-a-counter", func(t *testing.T, dir folder) {
		c.shell(t, dir, `echo 0 > count
			count() { for i in {1..15}; do flock $1/lock sh -c "n=\$(cat $1/count); echo \$((n + 1)) > $1/count"; done; }
			count $M & count $N; wait $!`)
		wantContents(t, dir.m+"/count", "30\n")
	})

	c.run(t, "holder-and-waiter-die", func(t *testing.T, dir folder) {
		here, _ := openBoth(t, dir)
		holder := c.Background("holder", c.Script("exec 9< "+dir.n+"/f; flock 9; echo locked; exec sleep 600"))
		holder.WaitForLog("locked")
		waiter := c.Background("waiter", c.Command("flock", dir.m+"/f", "true"))
		waitInSyscall(c.Cluster, waiter, unix.SYS_FLOCK)
		waiter.Kill()
		holder.Kill()
		c.WaitFor("the lock to go", func() bool { return tryFlock(here) == nil })
	})

	c.run(t, "namenode-restarts", func(t *testing.T, dir folder) {
		here, there := openBoth(t, dir)
		must(t, tryFlock(here))
		must(t, lockRange(here, unix.F_SETLK, unix.F_WRLCK, 0, 0))
		c.Restart("nn1")
		wantErrno(t, "flock", tryFlock(there), unix.EAGAIN)
		wantErrno(t, "fcntl", lockRange(there, unix.F_SETLK, unix.F_RDLCK, 5, 1), unix.EAGAIN)
		must(t, here.Close())
		must(t, unix.Flock(int(there.Fd()), unix.LOCK_EX))
		must(t, lockRange(there, unix.F_SETLK, unix.F_RDLCK, 5, 1))
	})

	c.run(t, "mount-dies", func(t *testing.T, dir folder) {
		here, there := openBoth(t, dir)
		must(t, tryFlock(there))
		c.Run("dfs", "admin", "config", "lease_timeout=2s")
		c.Kill(c.second.Name)
		c.WaitFor("the lock to go", func() bool { return tryFlock(here) == nil })
	})
}
