package posix

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

var seeds = flag.Int("seeds", 12, "how many runs of random system calls to make")

var randomNames = []string{"a", "b", "c", "sub/a", "sub/b"}

// driver makes each system call on a mount and on the model, and compares them.
// It does only what has one right outcome: see settle and handOver.
type driver struct {
	*testing.T
	model
	random  *rand.Rand
	mounts  [2]string
	history []string
}

func TestRandomCallsAgreeWithTheModel(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	for seed := range *seeds {
		c.run(t, fmt.Sprint(seed), func(t *testing.T, dir folder) {
			must(t, os.Mkdir(dir.m+"/sub", 0o755))
			d := &driver{T: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), mounts: [2]string{dir.m, dir.n}}
			d.names = map[string]*inode{}
			defer func() {
				if t.Failed() {
					t.Log(strings.Join(d.history[max(len(d.history)-80, 0):], "\n"))
				}
				d.closeWhere(func(*descriptor) bool { return true })
			}()
			steps := []func(){d.stepOpen, d.stepOpen, d.stepWrite, d.stepWrite, d.stepWrite, d.stepRead, d.stepRead,
				d.stepTruncate, d.stepClose, d.stepName, d.stepInspect}
			for range 500 {
				pick(d, steps...)()
			}
			d.closeWhere(func(*descriptor) bool { return true })
			d.checkTrash(c.Mount)
		})
	}
}

func pick[T any](d *driver, choices ...T) T { return choices[d.random.IntN(len(choices))] }

func (d *driver) path(mount int, name string) string { return d.mounts[mount] + "/" + name }

func (d *driver) expect(got, want error, format string, args ...any) {
	d.Helper()
	call := fmt.Sprintf(format, args...)
	d.history = append(d.history, fmt.Sprint(call, " = ", got))
	if !errors.Is(got, want) {
		d.Fatalf("%s: got %v, want %v", call, got, want)
	}
}

func (d *driver) closeWhere(chosen func(*descriptor) bool) {
	for _, open := range slices.Clone(d.descriptors) {
		if chosen(open) {
			d.close(open)
			d.expect(unix.Close(open.fd), nil, "close(%d)", open.fd)
		}
	}
}

// settle commits a file's bytes, after which every open must see them.
func (d *driver) settle(file *inode) {
	for _, open := range d.descriptors {
		if open.inode == file && open.writes() {
			d.expect(unix.Fsync(open.fd), nil, "fsync(%d)", open.fd)
		}
	}
}

// handOver lets a mount write a file without waiting. The other keeps only
// descriptors that have not written since this one last did.
func (d *driver) handOver(mount int, file *inode) {
	idle := !slices.ContainsFunc(d.descriptors, func(open *descriptor) bool {
		return open.inode == file && open.mount != mount && open.touched
	})
	if !idle {
		d.closeWhere(func(open *descriptor) bool { return open.inode == file && open.mount != mount && open.writes() })
	}
}

// touch notes that a mount may now hold a file until its last writing descriptor closes.
func (d *driver) touch(mount int, file *inode) {
	for _, open := range d.descriptors {
		if open.inode == file && open.mount == mount && open.writes() {
			open.touched = true
		}
	}
}

func (d *driver) stepOpen() {
	mount, name := d.random.IntN(2), pick(d, randomNames...)
	flags := pick(d, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR, unix.O_RDWR)
	if flags != unix.O_RDONLY {
		flags |= pick(d, 0, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL) | pick(d, 0, 0, 0, unix.O_APPEND, unix.O_TRUNC)
	}
	file := d.names[name]
	d.settle(file)
	if flags&unix.O_TRUNC != 0 {
		d.handOver(mount, file)
	}
	opened, want := d.open(mount, name, flags)
	fd, got := unix.Open(d.path(mount, name), flags|unix.O_CLOEXEC, 0o644)
	if opened != nil {
		opened.fd = fd
		held := slices.ContainsFunc(d.descriptors, func(open *descriptor) bool {
			return open.inode == file && open.mount == mount && open.touched
		})
		if file == nil || held || flags&unix.O_TRUNC != 0 {
			d.touch(mount, opened.inode)
		}
	}
	d.expect(got, want, "%d: open(%s, %#o) -> %d", mount, name, flags, fd)
}

// someDescriptor returns nil if none is open.
func (d *driver) someDescriptor() *descriptor {
	if len(d.descriptors) == 0 {
		return nil
	}
	return pick(d, d.descriptors...)
}

func (d *driver) someOffset(file *inode) int {
	size := len(file.data)
	return pick(d, size, size, size, 0, d.random.IntN(size+1), d.random.IntN(size+1), size+d.random.IntN(9000))
}

func (d *driver) stepWrite() {
	open := d.someDescriptor()
	if open == nil {
		return
	}
	offset := d.someOffset(open.inode)
	if open.refused && offset == len(open.inode.data) && offset == open.lastEnd {
		return // it might be taken for the refused copy going on
	}
	data := make([]byte, 1+d.random.IntN(pick(d, 10, 5000, 100000)))
	for i := range data {
		data[i] = byte(1 + d.random.IntN(255))
	}
	if old := open.inode.data[min(offset, len(open.inode.data)):]; len(old) > 0 && d.random.IntN(4) == 0 {
		data = slices.Clone(old[:min(len(old), len(data))])
	}
	if open.writes() {
		d.handOver(open.mount, open.inode)
		d.touch(open.mount, open.inode)
	}
	want := d.write(open, data, offset)
	if want != nil || offset == open.lastEnd {
		open.lastEnd = offset + len(data)
	}
	_, got := unix.Pwrite(open.fd, data, int64(offset))
	d.expect(got, want, "pwrite(%d, %d bytes, %d)", open.fd, len(data), offset)
}

func (d *driver) stepRead() {
	open := d.someDescriptor()
	if open == nil || !open.reads() || open.behind {
		return
	}
	data, offset := open.inode.data, d.random.IntN(len(open.inode.data)+1)
	buffer := make([]byte, 1+d.random.IntN(200000))
	n, err := unix.Pread(open.fd, buffer, int64(offset))
	d.expect(err, nil, "pread(%d, %d bytes, %d)", open.fd, len(buffer), offset)
	if want := data[offset:min(offset+len(buffer), len(data))]; !bytes.Equal(buffer[:n], want) {
		d.Fatalf("read %d bytes that are not the model's %d", n, len(want))
	}
}

func (d *driver) stepTruncate() {
	open := d.someDescriptor()
	if open == nil || !open.writes() || open.inode.links == 0 {
		return
	}
	size := d.someOffset(open.inode)
	d.handOver(open.mount, open.inode)
	d.touch(open.mount, open.inode)
	if size == 0 {
		d.settle(open.inode)
	}
	d.expect(unix.Ftruncate(open.fd, int64(size)), d.ftruncate(open, size), "ftruncate(%d, %d)", open.fd, size)
}

func (d *driver) stepClose() {
	chosen := d.someDescriptor()
	d.closeWhere(func(open *descriptor) bool { return open == chosen })
}

func (d *driver) stepName() {
	mount, from, to := d.random.IntN(2), pick(d, randomNames...), pick(d, randomNames...)
	d.inspect(mount, from) // a name may lag the other mount's change until it is opened
	switch d.random.IntN(3) {
	case 0:
		d.expect(unix.Unlink(d.path(mount, from)), d.unlink(from), "%d: unlink(%s)", mount, from)
	case 1:
		d.expect(unix.Link(d.path(mount, from), d.path(mount, to)), d.link(from, to), "%d: link(%s, %s)", mount, from, to)
	default:
		flags := pick[uint](d, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)
		if flags == unix.RENAME_EXCHANGE {
			d.inspect(mount, to)
		}
		got := unix.Renameat2(unix.AT_FDCWD, d.path(mount, from), unix.AT_FDCWD, d.path(mount, to), flags)
		d.expect(got, d.rename(from, to, flags), "%d: rename(%s, %s, %d)", mount, from, to, flags)
	}
}

func (d *driver) stepInspect() { d.inspect(d.random.IntN(2), pick(d, randomNames...)) }

// inspect checks what a fresh open of a name finds.
func (d *driver) inspect(mount int, name string) {
	file := d.names[name]
	d.settle(file)
	got, err := os.ReadFile(d.path(mount, name))
	if file == nil {
		d.expect(err, unix.ENOENT, "%d: cat %s", mount, name)
		return
	}
	d.expect(err, nil, "%d: cat %s", mount, name)
	var stat unix.Statx_t
	must(d.T, unix.Statx(unix.AT_FDCWD, d.path(mount, name), unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &stat))
	if !bytes.Equal(got, file.data) || int(stat.Size) != len(file.data) || int(stat.Nlink) != file.links {
		d.Fatalf("%s has %s, size %d and %d links; want %s and %d links", name, digest(got), stat.Size, stat.Nlink, digest(file.data), file.links)
	}
}

func digest(data []byte) string {
	return fmt.Sprintf("%d bytes %08x", len(data), crc32.ChecksumIEEE(data))
}

func (d *driver) checkTrash(root string) {
	var got, want []string
	deletions, err := filepath.Glob(root + "/.trash/*/*/" + filepath.Base(d.mounts[0]))
	must(d.T, err)
	for _, deletion := range deletions {
		must(d.T, filepath.WalkDir(deletion, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(path)
			got = append(got, digest(data))
			return err
		}))
	}
	for _, file := range d.trash {
		want = append(want, digest(file.data))
	}
	slices.Sort(got)
	slices.Sort(want)
	wantSame(d.T, "model's trash", strings.Join(want, "\n"), "trash", strings.Join(got, "\n"))
}
