package posix

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

// In `flock f command`, the command writes through descriptors that hold no lock.
func TestACommandUnderALostFlockCannotWriteTheFile(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	c.run(t, "flock", func(t *testing.T, dir folder) {
		c.shell(t, dir, caseFunctions+fmt.Sprintf(`printf old > $N/f
			cat > $IN/command <<'END'
			touch $IN/locked
			until test -e $IN/resumed; do sleep 0.05; done
			for change in 'printf a' 'printf b >> $N/f' 'printf c > $N/f' 'truncate -s 1 $N/f'; do
				(eval "$change") 2>&1 >&3 | grep -q 'Input/output error' || { echo "no EIO from $change" >&2; exit 1; }
			done
END
			N=$N IN=$IN flock $N/f bash $IN/command 3>> $N/f & command=$!
			eventually test -e $IN/locked
			dfs admin config lease_timeout=2s
			kill -STOP %[1]d
			flock -w 60 $M/f true || failed=1
			kill -CONT %[1]d
			dfs admin config lease_timeout=1m
			touch $IN/resumed
			wait $command
			test -z "${failed-}"
			test $(< $M/f) = old
			again() { flock $N/f sh -c "printf new >> $N/f"; }
			eventually again
			test $(< $M/f) = oldnew`, c.Pid(c.second.Name)))
	})
}

func TestALostLockIsLoud(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	kinds := map[string]func(*os.File) error{
		"flock": tryFlock,
		"fcntl": func(file *os.File) error { return lockRange(file, unix.F_SETLK, unix.F_WRLCK, 0, 0) },
		"ofd":   func(file *os.File) error { return lockRange(file, unix.F_OFD_SETLK, unix.F_WRLCK, 0, 0) },
	}
	read := func(file *os.File) error {
		_, err := file.ReadAt(make([]byte, 1), 0)
		return err
	}
	write := func(file *os.File) error {
		_, err := file.WriteString("more")
		return err
	}
	// The second mount is the one that stops.
	create := func(name string, flag int) *os.File {
		must(t, os.WriteFile(c.second.Dir+"/"+name, []byte("old"), 0o644))
		return open(t, c.second.Dir+"/"+name, flag)
	}
	holders := map[string]*os.File{}
	for name, lock := range kinds {
		holders[name] = create(name, os.O_RDWR|os.O_APPEND)
		must(t, lock(holders[name]))
	}
	sameProcess := open(t, c.second.Dir+"/fcntl", os.O_RDWR|os.O_APPEND)
	cached, bystander := create("cached", os.O_RDONLY), open(t, c.second.Dir+"/cached", os.O_RDONLY)
	must(t, tryFlock(cached))
	must(t, read(cached))
	unlocked := create("unlocked", os.O_RDWR|os.O_APPEND)
	must(t, lockRange(unlocked, unix.F_SETLK, unix.F_WRLCK, 1, 2))
	must(t, lockRange(unlocked, unix.F_SETLK, unix.F_UNLCK, 1, 2))
	successors := map[string]*os.File{}
	for name := range kinds {
		successors[name] = open(t, c.Mount+"/"+name, os.O_RDWR)
	}

	c.Run("dfs", "admin", "config", "lease_timeout=2s")
	c.Pause(c.second.Name)
	for name, lock := range kinds {
		c.WaitFor("the lock to go", func() bool { return lock(successors[name]) == nil })
	}
	c.Resume(c.second.Name)
	c.Run("dfs", "admin", "config", "lease_timeout=1m")

	for name, holder := range holders {
		wantErrno(t, name+": write", write(holder), unix.EIO)
		wantErrno(t, name+": read", read(holder), unix.EIO)
		wantErrno(t, name+": cut", holder.Truncate(1), unix.EIO)
		wantErrno(t, name+": cut to zero", holder.Truncate(0), unix.EIO)
	}
	wantErrno(t, "a write through the process's other descriptor", write(sameProcess), unix.EIO)
	for range 3 {
		must(t, read(bystander)) // which fills the cache again
		wantContents(t, cached.Name(), "old")
		wantErrno(t, "a read of cached pages", read(cached), unix.EIO)
	}
	must(t, write(unlocked))

	for name, lock := range kinds {
		must(t, holders[name].Close())
		must(t, successors[name].Close())
		wantContents(t, c.Mount+"/"+name, "old")
		again := open(t, c.second.Dir+"/"+name, os.O_RDWR|os.O_APPEND)
		c.WaitFor("the lock to be free", func() bool { return lock(again) == nil })
		must(t, write(again))
		must(t, again.Close())
		wantContents(t, c.Mount+"/"+name, "oldmore")
	}
}
