package twin

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

type operation struct {
	name   string
	weight int
	run    func(*driver) error
}

// Operations that wait for a disk are rare, so that a million take minutes.
var operations = []operation{
	{"read", 300, (*driver).read},
	{"write", 300, (*driver).write},
	{"mapped read", 120, (*driver).readMapped},
	{"mapped write", 100, (*driver).writeMapped},
	{"stat", 50, (*driver).stat},
	{"seek", 50, (*driver).seek},
	{"truncate", 20, (*driver).truncate},
	{"punch", 20, (*driver).punch},
	{"fallocate", 10, (*driver).allocate},
	{"unmap", 20, (*driver).unmap},
	{"sync", 6, (*driver).sync},
	{"reopen", 4, (*driver).reopen},
}

func (d *driver) read() error {
	offset, length := d.span(maxSize + page)
	if d.random.IntN(2) == 0 {
		d.note("read %d at %d, read-only descriptor", length, offset)
		got, err := read(d.remote.reader, offset, length)
		if err != nil {
			return err
		}
		return d.compareCached(got, offset, length)
	}
	d.note("read %d at %d", length, offset)
	return d.compareRead(d.remote.writer, offset, length)
}

func (d *driver) write() error {
	offset, length := d.span(maxSize)
	d.note("write %d at %d", length, offset)
	data := d.someBytes(length)
	return d.change(offset, length, func(f *file) error { return f.write(data, offset) })
}

// mappedSpan maps the file if need be, and chooses a range within its size.
func (d *driver) mappedSpan() (offset, length int, err error) {
	if d.remote.mapping == nil {
		d.note("mmap")
		err = d.remote.mapShared()
	}
	if size := d.size(); size > 0 {
		offset, length = d.span(size)
	}
	return offset, length, err
}

func (d *driver) readMapped() error {
	offset, length, err := d.mappedSpan()
	if err != nil {
		return err
	}
	d.note("mapped read %d at %d", length, offset)
	got := make([]byte, length)
	if err := copyMapped(got, d.remote.mapping[offset:]); err != nil {
		return err
	}
	return d.compareCached(got, offset, length)
}

func (d *driver) writeMapped() error {
	offset, length, err := d.mappedSpan()
	if err != nil {
		return err
	}
	d.note("mapped write %d at %d", length, offset)
	data := d.someBytes(length)
	return d.change(offset, length, func(f *file) error { return copyMapped(f.mapping[offset:], data) })
}

func (d *driver) unmap() error {
	d.note("munmap")
	return d.remote.unmap()
}

func (d *driver) stat() error {
	d.note("fstat")
	var stat unix.Stat_t
	if err := unix.Fstat(d.remote.writer, &stat); err != nil {
		return err
	}
	size := int(stat.Size)
	if size == d.size() {
		return nil
	}
	wrong := fmt.Errorf("the size is %d, not %d", size, d.size())
	if size < d.doubt.Least || size > d.doubt.Most {
		return wrong
	}
	return d.unlessLost(wrong)
}

// seek checks that a hole has only zeros. File systems may differ in which zeros they call holes.
func (d *driver) seek() error {
	offset, _ := d.span(maxSize + page)
	d.note("SEEK_HOLE from %d, and SEEK_DATA from there", offset)
	size := d.size()
	found, err := unix.Seek(d.remote.writer, int64(offset), unix.SEEK_HOLE)
	hole := int(found)
	switch {
	case errors.Is(err, unix.ENXIO) && offset >= size:
		return nil
	case err != nil:
		return err
	case offset >= size || hole < offset || hole > size:
		return fmt.Errorf("a hole begins at %d, in a file of %d bytes", hole, size)
	}
	data, err := d.nextData(hole)
	if err != nil {
		return err
	}
	if data > size || data <= hole && hole < size {
		return fmt.Errorf("a hole begins at %d and ends at %d, in a file of %d bytes", hole, data, size)
	}
	if at := slices.IndexFunc(d.expected(hole, data-hole), func(b byte) bool { return b != 0 }); at >= 0 {
		return fmt.Errorf("the hole from %d to %d has data at %d", hole, data, hole+at)
	}
	return nil
}

// nextData is SEEK_DATA, and returns the size if there is no more data.
func (d *driver) nextData(offset int) (int, error) {
	found, err := unix.Seek(d.remote.writer, int64(offset), unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return d.size(), nil
	}
	return int(found), err
}

func (d *driver) truncate() error {
	old := d.size()
	size, _ := d.span(maxSize)
	switch n := d.random.IntN(100); {
	case n == 0:
		size = 0
	case n < 30:
		size = d.random.IntN(maxSize + 1)
	}
	d.note("truncate from %d to %d", old, size)
	return d.change(size, max(old-size, 0), func(f *file) error { return unix.Ftruncate(f.writer, int64(size)) })
}

// punch also checks that the whole pages of the range have become a hole.
func (d *driver) punch() error {
	offset, length := d.span(maxSize + page)
	d.note("punch %d at %d", length, offset)
	err := d.change(offset, length, fallocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length))
	start, end := roundUp(offset), min(offset+length, d.size())/page*page
	if err != nil || start >= end {
		return err
	}
	data, err := d.nextData(start)
	if err == nil && data < end {
		return fmt.Errorf("SEEK_DATA finds data at %d", data)
	}
	return err
}

func (d *driver) allocate() error {
	offset, length := d.span(maxSize)
	mode := []uint32{0, unix.FALLOC_FL_KEEP_SIZE}[d.random.IntN(2)]
	d.note("fallocate %d at %d, mode %d", length, offset, mode)
	return d.change(offset, 0, fallocate(mode, offset, length))
}

func fallocate(mode uint32, offset, length int) func(*file) error {
	return func(f *file) error { return unix.Fallocate(f.writer, mode, int64(offset), int64(length)) }
}

// sync also checks, now and then, that the other mount sees what was synced.
func (d *driver) sync() (err error) {
	if d.remote.mapping != nil && d.random.IntN(2) == 0 {
		d.note("msync")
		err = unix.Msync(d.remote.mapping, unix.MS_SYNC)
	} else {
		d.note("fsync")
		err = unix.Fsync(d.remote.writer)
	}
	if err != nil {
		return err
	}
	d.synced()
	if d.random.IntN(4) > 0 {
		return nil
	}
	return d.compareWhole(d.otherMount())
}

func (d *driver) reopen() error {
	if err := d.close(); err != nil {
		return err
	}
	d.mount = d.random.IntN(len(d.plan.Paths))
	return d.open()
}
