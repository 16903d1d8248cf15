package kernel

import (
	"sync"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// Opcodes of <linux/fuse.h>.
const (
	opLookup      = 1
	opForget      = 2
	opGetAttr     = 3
	opReadlink    = 5
	opSymlink     = 6
	opMknod       = 8
	opMkdir       = 9
	opUnlink      = 10
	opRmdir       = 11
	opRename      = 12
	opLink        = 13
	opRead        = 15
	opRelease     = 18
	opGetXattr    = 22
	opListXattr   = 23
	opOpenDir     = 27
	opReadDir     = 28
	opReleaseDir  = 29
	opCreate      = 35
	opInterrupt   = 36
	opIoctl       = 39
	opBatchForget = 42
	opReadDirPlus = 44
	opRename2     = 45
	opStatx       = 52
)

const (
	// smallMessage holds any request but a long write, so that one which waits ties up little memory.
	smallMessage = 8 << 10
	largeMessage = MaxTransfer + smallMessage
)

var largeMessages = sync.Pool{New: func() any { return new([largeMessage]byte) }}

// message is a request or a reply.
type message struct {
	bytes []byte
	large *[largeMessage]byte // the pooled buffer that holds bytes, or nil
	data  [][]byte            // follows the reply to a read
	loan  Loan                // of data
}

func (m message) header() *fuse.InHeader { return as[fuse.InHeader](m.bytes) }

func (m message) isForget() bool {
	return m.header().Opcode == opForget || m.header().Opcode == opBatchForget
}

// isAwaited says whether a program is held up by the request.
func (m message) isAwaited() bool {
	return !m.isForget() && m.header().Opcode != opRelease && m.header().Opcode != opReleaseDir
}

func (m message) free() {
	if m.large != nil {
		largeMessages.Put(m.large)
	}
	if m.loan != nil {
		m.loan.Release()
	}
}

// as returns the kernel's structure at the start of a buffer.
func as[T any](buffer []byte) *T {
	return (*T)(unsafe.Pointer(unsafe.SliceData(buffer[:unsafe.Sizeof(*new(T))])))
}

func bytesOf[T any](structure *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(structure)), unsafe.Sizeof(*structure))
}

// replyTo returns the header of a reply, which length bytes must follow.
func replyTo(request uint64, status fuse.Status, length int) message {
	header := &fuse.OutHeader{Unique: request, Status: -int32(status)}
	header.Length = uint32(unsafe.Sizeof(*header)) + uint32(length)
	return message{bytes: bytesOf(header)}
}
