package twin

import (
	"errors"
	"io"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// file is one of the twins, while it is open.
type file struct {
	// Reads through a read-only descriptor use the kernel's cached pages, and others do not.
	writer, reader int
	mapping        []byte // of maxSize bytes, or nil
}

func openFile(path string) (f *file, err error) {
	f = &file{}
	if f.writer, err = unix.Open(path, unix.O_RDWR|unix.O_CREAT, 0o644); err != nil {
		return nil, err
	}
	if f.reader, err = unix.Open(path, unix.O_RDONLY, 0); err != nil {
		return nil, errors.Join(err, unix.Close(f.writer))
	}
	return f, nil
}

func (f *file) close() error {
	return errors.Join(f.unmap(), unix.Close(f.writer), unix.Close(f.reader))
}

func (f *file) mapShared() (err error) {
	f.mapping, err = unix.Mmap(f.writer, 0, maxSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return err
}

func (f *file) unmap() error {
	mapping := f.mapping
	if mapping == nil {
		return nil
	}
	f.mapping = nil
	return unix.Munmap(mapping)
}

func (f *file) write(data []byte, offset int) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(f.writer, data, int64(offset))
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrShortWrite
		}
		data, offset = data[n:], offset+n
	}
	return nil
}

// read returns fewer bytes only at the end of the file.
func read(fd, offset, length int) ([]byte, error) {
	data, done := make([]byte, length), 0
	for done < length {
		n, err := unix.Pread(fd, data[done:], int64(offset+done))
		if n <= 0 {
			return data[:done], err
		}
		done += n
	}
	return data, nil
}

// copyMapped is copy to or from a mapping. It returns EFAULT in place of SIGBUS.
func copyMapped(to, from []byte) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = unix.EFAULT
		}
	}()
	copy(to, from)
	return nil
}
