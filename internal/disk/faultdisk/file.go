package faultdisk

import (
	"io"
	"io/fs"
	"os"
	"syscall"
)

// file implements disk.File.
type file struct {
	fs     *FS
	inode  *inode
	path   string
	access int  // O_RDONLY, O_WRONLY or O_RDWR
	closed bool // guarded by the device's lock
}

// call is FS.call, with the checks that a descriptor makes, and it keeps count of space.
func (f *file) call(op Op, action func() error) error {
	op.Path = f.path
	return f.fs.call(op, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case op.Offset < 0 || op.Length < 0:
			return syscall.EINVAL
		case op.Kind == Read && f.access == os.O_WRONLY, op.Kind.Changes() && f.access == os.O_RDONLY:
			return syscall.EBADF
		}
		before := f.inode.allocated
		err := action()
		f.fs.used += f.inode.allocated - before
		return err
	})
}

func (f *file) ReadAt(buffer []byte, offset int64) (n int, err error) {
	err = f.call(Op{Kind: Read, Offset: offset, Length: int64(len(buffer))}, func() error {
		n = f.inode.read(buffer, offset)
		return nil
	})
	if err == nil && n < len(buffer) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.call(Op{Kind: Write, Offset: offset, Length: int64(len(data))}, func() error {
		if n = f.inode.write(data, offset, f.fs.capacity-f.fs.used); n < len(data) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.call(Op{Kind: Size}, func() error {
		size = f.inode.size
		return nil
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.call(Op{Kind: Truncate, Offset: size}, func() error {
		f.inode.truncate(size)
		return nil
	})
}

func (f *file) Sync() error {
	site := syncSite()
	return f.fs.callOr(Op{Kind: Sync, Path: f.path}, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		if f.fs.heeds(site) {
			f.inode.sync()
		}
		return nil
	}, func() { f.inode.writeBack(newLuck(f.fs.random)) })
}

func (f *file) WriteBehind(_, _ int64) {}

func (f *file) Close() error {
	return f.call(Op{Kind: Close}, func() error {
		f.closed = true
		f.inode.opens--
		f.fs.release(f.inode)
		return nil
	})
}
