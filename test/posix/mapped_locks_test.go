package posix

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

func TestTheLastUnlockOfSharedMemoryCommitsItsStores(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	must(t, os.WriteFile(filepath.Join(c.Mount, "f"), []byte("0"), 0o644))
	open := func(dir string) (mapped []byte, lock func(kind int16)) {
		file, err := os.OpenFile(filepath.Join(dir, "f"), os.O_RDWR, 0)
		must(t, err)
		t.Cleanup(func() { file.Close() })
		mapped, err = unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		must(t, err)
		t.Cleanup(func() { must(t, unix.Munmap(mapped)) })
		return mapped, func(kind int16) { must(t, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: kind})) }
	}
	here, lockHere := open(c.Mount)
	there, lockThere := open(c.NewMount().Dir)

	lockHere(unix.F_RDLCK)
	here[0] = '1'
	must(t, unix.Msync(here, unix.MS_SYNC)) // from now on the file counts as shared memory
	lockHere(unix.F_WRLCK)
	here[0] = '2'
	lockHere(unix.F_UNLCK)

	lockThere(unix.F_WRLCK)
	wantSame(t, "stored", "2", "seen by the lock's next holder", string(there))
}
