package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Allocator is an FS that can set space aside.
type Allocator interface {
	// Allocate takes space from the file system that holds dir, until free is called
	// or the process ends. It fails with errors.ErrUnsupported where that cannot be done.
	Allocate(dir string, bytes int64) (free func(), err error)
}

// Allocate makes a file without a name, so nothing is left on the disk after a crash.
func (osFS) Allocate(dir string, bytes int64) (free func(), err error) {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Fallocate(int(file.Fd()), 0, 0, bytes); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		_ = file.Truncate(0) // after a close alone, XFS frees the space in the background
		_ = file.Close()
	}, nil
}
