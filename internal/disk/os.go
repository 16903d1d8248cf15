package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// OS is the real file system. Its files are also syscall.Conns, for sendfile.
var OS FS = osFS{}

type osFS struct{}

func (osFS) OpenFile(path string, flag int) (File, error) {
	if flag&os.O_CREATE != 0 {
		flag |= unix.O_NOFOLLOW // root may be writing in another user's folder
	}
	// os.OpenFile would spend four more system calls on offering the file to epoll.
	for {
		fd, err := unix.Open(path, flag|unix.O_CLOEXEC, 0o600)
		if err == nil {
			return osFile{os.NewFile(uintptr(fd), path)}, nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &os.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func (osFS) Mkdir(path string) error      { return os.Mkdir(path, 0o700) }
func (osFS) Remove(path string) error     { return os.Remove(path) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

func (osFS) List(dir string) ([]string, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	names, err := file.Readdirnames(0)
	return names, errors.Join(err, file.Close())
}

func (osFS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (osFS) Space(path string) (total, free int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return int64(stat.Blocks) * stat.Frsize, int64(stat.Bavail) * stat.Frsize, nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Sync() error { return f.call("fdatasync", unix.Fdatasync) }

func (f osFile) WriteBehind(offset, length int64) {
	// Without a WAIT flag this consumes no write error, so Sync still reports it.
	_ = f.call("sync_file_range", func(fd int) error {
		return unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
	})
}

// call runs a system call while the descriptor cannot be closed.
func (f osFile) call(op string, call func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
	})
	if err = errors.Join(closed, err); err != nil {
		return &os.PathError{Op: op, Path: f.Name(), Err: err}
	}
	return nil
}
