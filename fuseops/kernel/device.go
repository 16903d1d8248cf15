package kernel

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/fuseops/kernel/notifier"
	"dfs/rpc/transport/eager"
)

var errUnmounted = errors.New("unmounted")

// Device is a mount's connection to the kernel.
type Device struct {
	mapsDirectFiles bool // set before any request is served

	fd       int
	notifier *notifier.Notifier
	warn     func(error)
	changes  changeCounter

	mu     sync.RWMutex // guards closed, so that no write reaches a closed descriptor
	closed bool
}

// NewDevice takes over a blocking descriptor of /dev/fuse, which Serve closes. The connection
// is the mount's device number, as MAJOR:MINOR. Warn is told if package notifier does not work.
func NewDevice(fd int, connection string, warn func(error)) *Device {
	return &Device{fd: fd, notifier: notifier.New(fd, connection), warn: warn}
}

// hasRequest says whether read would return without waiting.
func (d *Device) hasRequest() bool { return eager.Readable(d.fd) }

// read waits for a request, and moves it to spare if it fits.
func (d *Device) read(spare []byte) (message, error) {
	large := largeMessages.Get().(*[largeMessage]byte)
	for {
		n, err := unix.Read(d.fd, large[:])
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ENOENT): // the request was withdrawn
			continue
		case errors.Is(err, unix.ENODEV), errors.Is(err, unix.ECONNABORTED), n == 0 && err == nil:
			return message{}, errUnmounted
		case err != nil:
			return message{}, err
		case n > len(spare):
			return message{bytes: large[:n], large: large}, nil
		}
		defer largeMessages.Put(large)
		return message{bytes: spare[:copy(spare, large[:n])]}, nil
	}
}

// send sends a reply or a notification, if it has any bytes, and frees it. The kernel
// refuses one only if what it is about has gone.
func (d *Device) send(reply message) {
	defer reply.free()
	if len(reply.bytes) == 0 {
		return
	}
	pieces := append([][]byte{reply.bytes}, reply.data...)
	d.mu.RLock()
	defer d.mu.RUnlock()
	if !d.closed {
		_, _ = unix.Writev(d.fd, pieces)
	}
}

// Invalidate has the kernel drop a node's attributes and, unless offset is negative, a range of its pages.
func (d *Device) Invalidate(node uint64, offset, length int64) {
	var notification struct {
		fuse.OutHeader
		fuse.NotifyInvalInodeOut
	}
	notification.OutHeader = fuse.OutHeader{Length: uint32(unsafe.Sizeof(notification)), Status: -int32(fuse.NOTIFY_INVAL_INODE)}
	notification.NotifyInvalInodeOut = fuse.NotifyInvalInodeOut{Ino: node, Off: offset, Length: length}
	if offset >= 0 { // the kernel may wait for a read of these pages: see package notifier
		err := d.notifier.Send(bytesOf(&notification))
		if err == nil {
			return
		}
		d.warn(err)
	}
	d.send(message{bytes: bytesOf(&notification)})
}

func (d *Device) close() {
	d.notifier.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	_ = unix.Close(d.fd)
}
