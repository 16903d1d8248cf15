package eager

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Descriptor is a non-blocking socket. After Enable, Go's own poller does not watch it. That
// poller would wake a thread for every message, even for one that another goroutine has
// polled for, and on a Unix socket also each time that the peer reads.
type Descriptor struct {
	file    *os.File // keeps the number from being reused during a system call
	raw     syscall.RawConn
	fd      int
	watched bool // by Go's poller
	closed  atomic.Bool

	Readable, Writable Event
}

// adopt takes over a socket, and closes it on an error.
func adopt(fd int) (*Descriptor, error) {
	watched := !current.Load().lingers
	err := unix.SetNonblock(fd, watched) // NewFile has Go's poller watch a descriptor that does not block
	d := &Descriptor{file: os.NewFile(uintptr(fd), "socket"), fd: fd, watched: watched}
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err == nil {
		d.raw, err = d.file.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(err, d.file.Close())
	}
	d.Readable.of, d.Readable.mask = d, unix.EPOLLIN
	d.Writable.of, d.Writable.mask = d, unix.EPOLLOUT
	return d, nil
}

// Try makes a system call that does not block, again if a signal interrupts it.
// Once the descriptor is closed it fails with os.ErrClosed.
func (d *Descriptor) Try(call func(fd int) (int, error)) (n int, err error) {
	if d.raw.Control(func(fd uintptr) {
		for n, err = call(int(fd)); errors.Is(err, unix.EINTR); {
			n, err = call(int(fd))
		}
	}) != nil {
		return 0, os.ErrClosed
	}
	return max(n, 0), err
}

// Close closes the descriptor, and then ends every sleep.
func (d *Descriptor) Close() error {
	d.closed.Store(true)
	defer d.Readable.close()
	defer d.Writable.close()
	return d.file.Close()
}
