package fuseops

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/internal/notifier"
)

// Opcodes of <linux/fuse.h>.
const (
	opForget      = 2
	opReadlink    = 5
	opRead        = 15
	opRelease     = 18
	opGetXattr    = 22
	opListXattr   = 23
	opReadDir     = 28
	opReleaseDir  = 29
	opInterrupt   = 36
	opIoctl       = 39
	opBatchForget = 42
	opReadDirPlus = 44
)

// MaxTransfer is the most data in one read or write of the kernel.
const MaxTransfer = 1 << 20

const (
	// smallMessage holds any request but a long write, so that one which waits ties up little memory.
	smallMessage = 8 << 10
	largeMessage = MaxTransfer + smallMessage
)

var largeMessages = sync.Pool{New: func() any { return new([largeMessage]byte) }}

var errUnmounted = errors.New("unmounted")

// device is the blocking descriptor of a mount's /dev/fuse.
type device struct {
	fd       int
	notifier *notifier.Notifier
	warn     func(error) // that the notifier does not work

	mu     sync.RWMutex // keeps what outlasts the workers off a closed descriptor
	closed bool
}

// message is a request or a reply.
type message struct {
	bytes []byte
	large *[largeMessage]byte // that bytes lie in, if they do
	data  *client.View        // follows the reply to a read
}

func (m message) header() *fuse.InHeader { return as[fuse.InHeader](m.bytes) }

func (m message) forgets() bool {
	return m.header().Opcode == opForget || m.header().Opcode == opBatchForget
}

// awaited says whether a program is held up by the request.
func (m message) awaited() bool {
	return !m.forgets() && m.header().Opcode != opRelease && m.header().Opcode != opReleaseDir
}

func (m message) free() {
	if m.large != nil {
		largeMessages.Put(m.large)
	}
	if m.data != nil {
		m.data.Release()
	}
}

// as returns the kernel's structure at the start of a buffer.
func as[T any](buffer []byte) *T {
	return (*T)(unsafe.Pointer(unsafe.SliceData(buffer[:unsafe.Sizeof(*new(T))])))
}

func bytesOf[T any](structure *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(structure)), unsafe.Sizeof(*structure))
}

// read waits for a request, and moves it to spare if it fits.
func (d *device) read(spare []byte) (message, error) {
	large := largeMessages.Get().(*[largeMessage]byte)
	for {
		n, err := unix.Read(d.fd, large[:])
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ENOENT): // the request was withdrawn
			continue
		case errors.Is(err, unix.ENODEV), errors.Is(err, unix.ECONNABORTED):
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

// send sends a reply or a notice, if it has any bytes, and frees it. The kernel
// refuses one only if what it is about has gone.
func (d *device) send(reply message) {
	defer reply.free()
	if len(reply.bytes) == 0 {
		return
	}
	pieces := [][]byte{reply.bytes}
	if reply.data != nil {
		pieces = append(pieces, reply.data.Slices...)
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	if !d.closed {
		_, _ = unix.Writev(d.fd, pieces)
	}
}

// forget has the kernel drop a node's attributes and, unless offset is negative, a range of its pages.
func (d *device) forget(node uint64, offset, length int64) {
	var notice struct {
		fuse.OutHeader
		fuse.NotifyInvalInodeOut
	}
	notice.OutHeader = fuse.OutHeader{Length: uint32(unsafe.Sizeof(notice)), Status: -int32(fuse.NOTIFY_INVAL_INODE)}
	notice.NotifyInvalInodeOut = fuse.NotifyInvalInodeOut{Ino: node, Off: offset, Length: length}
	if offset >= 0 { // only pages are waited for
		err := d.notifier.Send(bytesOf(&notice))
		if err == nil {
			return
		}
		d.warn(err)
	}
	d.send(message{bytes: bytesOf(&notice)})
}

func (d *device) close() {
	d.notifier.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	_ = unix.Close(d.fd)
}
