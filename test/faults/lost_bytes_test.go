package faults

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/internal/health"
	"dfs/test/cluster"
)

// pauseUntilExpired pauses a mount, and waits for its session to end. No other client may have one.
func (r *rig) pauseUntilExpired(away *cluster.Mount) {
	r.Pause(away.Name)
	r.set("lease_timeout=1s")
	r.WaitForStatus("the lease to expire", func(s health.Status) bool { return s.Clients == 0 })
	r.set("lease_timeout=1m")
}

func TestADescriptorNeverReadsOldBytesInPlaceOfItsLostOnes(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 2, Settings: []string{"replication=2"}})
	away := r.NewMount()
	r.must(unix.Setxattr(away.Dir, "user.dfs.overwrite", []byte("on"), 0))
	path := filepath.Join(away.Dir, "f")
	writer, err := open(path, os.O_RDWR|os.O_CREATE)
	r.must(err)
	defer writer.Close()
	bystander, err := open(path, os.O_RDWR)
	r.must(err)
	defer bystander.Close()
	_, err = writer.WriteString("old")
	r.must(err)
	r.must(writer.Sync())

	r.Pause("dn1") // so that nothing more can be committed
	_, err = writer.WriteAt([]byte("new, and longer"), 0)
	r.must(err)
	r.pauseUntilExpired(away)
	r.Resume("dn1")
	r.Resume(away.Name)
	r.fails(writer.Sync(), syscall.EIO)

	fd, got := int(writer.Fd()), make([]byte, 3)
	for _, offset := range []int64{0, 10} {
		_, err = writer.ReadAt(got, offset)
		r.fails(err, syscall.EIO)
	}
	_, err = unix.Seek(fd, 0, unix.SEEK_HOLE)
	r.fails(err, syscall.EIO)
	mapping, err := unix.Mmap(fd, 0, len(got), unix.PROT_READ, unix.MAP_SHARED)
	r.must(err)
	r.fails(unix.Madvise(mapping, unix.MADV_POPULATE_READ), syscall.EFAULT) // in place of SIGBUS
	r.must(unix.Munmap(mapping))

	_, err = bystander.ReadAt(got, 0)
	r.must(err)
	if string(got) != "old" {
		t.Errorf("another descriptor reads %q", got)
	}
}

func TestADescriptorStillReadsAfterAWriteFindsNoRoom(t *testing.T) {
	t.Parallel()
	r, _ := startOnSmallDisks(t, 3, 16*miB)
	file, err := open(filepath.Join(r.Mount, "f"), os.O_RDWR|os.O_CREATE)
	r.must(err)
	defer file.Close()
	data, size := randomBytes(seeded(1), 32*miB), 0
	for err == nil {
		var written int
		written, err = file.Write(data[size:][:100*kiB])
		size += written
	}
	r.fails(err, syscall.ENOSPC)
	got := make([]byte, size)
	_, err = file.ReadAt(got, 0)
	r.must(err)
	if size == 0 || !bytes.Equal(got, data[:size]) {
		t.Errorf("the %d bytes that were accepted do not read back", size)
	}
}

func TestADescriptorNeverReadsOldBytesInPlaceOfALostStore(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1", "io_timeout=2s"}})
	r.Shell("printf old > $M/f")
	holder, err := open(filepath.Join(r.NewMount().Dir, "f"), os.O_WRONLY)
	r.must(err)
	defer holder.Close()
	_, err = holder.WriteAt([]byte("er"), 3) // it keeps the lease while it is open
	r.must(err)
	r.must(holder.Sync())

	file, err := open(filepath.Join(r.Mount, "f"), os.O_RDWR)
	r.must(err)
	defer file.Close()
	mapping, err := unix.Mmap(int(file.Fd()), 0, 3, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	r.must(err)
	copy(mapping, "new")
	if unix.Msync(mapping, unix.MS_SYNC) == nil {
		t.Error("msync has succeeded under another mount's lease")
	}
	r.must(unix.Munmap(mapping))
	_, err = file.ReadAt(make([]byte, 3), 0)
	r.fails(err, syscall.EIO)
}
