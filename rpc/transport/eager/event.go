package eager

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Event is a descriptor becoming ready, or breaking. One goroutine at a time may sleep on it.
//
// Unless the descriptor is watched, a sleeper waits in Go's poller for an epoll instance that
// holds only this descriptor. So the event can be muted while another goroutine polls.
type Event struct {
	of   *Descriptor
	mask uint32

	Poller Poller // of Await
	slept  bool   // in the last Await

	mu       sync.Mutex // guards the rest
	epoll    *os.File   // nil until somebody sleeps
	raw      syscall.RawConn
	armed    bool // not muted
	sleeping bool
	deadline time.Time
}

// Ready says whether a system call would succeed, or fail, without waiting. It
// allocates nothing, as pollers call it a million times a second.
func (e *Event) Ready() bool {
	// If the number goes to another file meanwhile, a look at that does no harm.
	return e.of.closed.Load() || ready(e.of.fd, e.mask)
}

// Readable says whether a read of any descriptor would succeed, or fail, without waiting.
func Readable(fd int) bool { return ready(fd, unix.POLLIN) }

func ready(fd int, mask uint32) bool {
	watched, noWait := unix.PollFd{Fd: int32(fd), Events: int16(mask)}, unix.Timespec{}
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return errno == 0 && n > 0
}

// Await waits for the event, in stages.
func (e *Event) Await() error {
	defer e.Poller.Learn(time.Now())
	if e.Poller.Lingers() {
		e.Mute()
		if e.slept {
			// This thread has just been running Go's poller. Another thread must take
			// that over, or nothing would watch the process's other sockets.
			runtime.Gosched()
		}
		e.slept = false
		if e.Poller.Poll(e.Ready) || e.Linger() {
			return nil
		}
	}
	e.slept = true
	return e.Sleep()
}

// Linger waits a few milliseconds for the event, on the caller's own thread, and
// says whether it came. Neither a deadline nor Close cuts that short.
func (e *Event) Linger() bool {
	defer holders.Add(-1)
	if !joinHolders() {
		return false
	}
	return e.block()
}

func (e *Event) block() bool {
	timeout := unix.NsecToTimespec(int64(lingering))
	n, err := e.of.Try(func(fd int) (int, error) {
		return unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: int16(e.mask)}}, &timeout, nil)
	})
	return n > 0 || err != nil
}

// Sleep waits for the event without polling, and unmutes it. It may return early.
func (e *Event) Sleep() error {
	if e.of.watched {
		return e.sleepWatched()
	}
	switch err := e.beginSleep(); {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		// There is no descriptor left for an epoll instance. That must not end the connection.
		e.block()
		return nil
	case err != nil:
		return err
	}
	// Asking the instance, and not the descriptor, also resets it for the next event.
	err := e.raw.Read(func(epoll uintptr) bool {
		var events [1]unix.EpollEvent
		n, _ := unix.EpollWait(int(epoll), events[:], 0)
		return n != 0
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sleeping = false
	if e.of.closed.Load() {
		return os.ErrClosed
	}
	return err
}

func (e *Event) sleepWatched() error {
	wait := e.of.raw.Read
	if e.mask == unix.EPOLLOUT {
		wait = e.of.raw.Write
	}
	err := wait(func(uintptr) bool { return e.Ready() })
	if e.of.closed.Load() {
		return os.ErrClosed
	}
	return err
}

func (e *Event) beginSleep() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.of.closed.Load() {
		return os.ErrClosed
	}
	if e.epoll == nil {
		if err := e.makeEpoll(); err != nil {
			return err
		}
	}
	e.sleeping = true
	return errors.Join(e.arm(true), e.epoll.SetReadDeadline(e.deadline))
}

func (e *Event) makeEpoll() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true) // so that NewFile has it watched
	epoll := os.NewFile(uintptr(fd), "epoll")
	if err == nil {
		e.raw, err = epoll.SyscallConn()
	}
	if err == nil {
		err = e.control(unix.EPOLL_CTL_ADD, 0)
	}
	if err != nil {
		return errors.Join(err, epoll.Close())
	}
	e.epoll = epoll
	return nil
}

func (e *Event) control(op int, mask uint32) (err error) {
	closed := e.raw.Control(func(epoll uintptr) {
		_, err = e.of.Try(func(fd int) (int, error) {
			return 0, os.NewSyscallError("epoll_ctl", unix.EpollCtl(int(epoll), op, fd, &unix.EpollEvent{Events: mask}))
		})
	})
	return errors.Join(closed, err)
}

// arm needs mu. It fails only once the descriptor is closed.
func (e *Event) arm(armed bool) error {
	if e.epoll == nil || e.armed == armed {
		return nil
	}
	e.armed = armed
	if armed {
		return e.control(unix.EPOLL_CTL_MOD, e.mask)
	}
	return e.control(unix.EPOLL_CTL_MOD, 0)
}

// Mute keeps the event from waking anybody, unless the descriptor breaks.
func (e *Event) Mute() {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = e.arm(false)
}

// Unmute undoes Mute. If the descriptor is ready, the sleeper wakes.
func (e *Event) Unmute() {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = e.arm(true)
}

// SetDeadline ends sleeps, and the one under way, at a time. Zero is never.
func (e *Event) SetDeadline(deadline time.Time) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.deadline = deadline
	switch {
	case e.of.closed.Load():
		return os.ErrClosed
	case e.of.watched && e.mask == unix.EPOLLOUT:
		return e.of.file.SetWriteDeadline(deadline)
	case e.of.watched:
		return e.of.file.SetReadDeadline(deadline)
	case e.sleeping:
		return e.epoll.SetReadDeadline(deadline)
	}
	return nil
}

func (e *Event) overdue() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.deadline.IsZero() && time.Until(e.deadline) <= 0
}

// close ends any sleep. The descriptor is already marked closed, so none begins after it.
func (e *Event) close() {
	e.mu.Lock()
	epoll := e.epoll
	e.mu.Unlock()
	if epoll != nil {
		_ = epoll.Close()
	}
}
