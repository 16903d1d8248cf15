package fuseops

import (
	"bytes"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// shortReply holds the reply to any request that answer gives no large buffer.
const shortReply = 384

// answer serves a request, and frees it. go-fuse decodes it and calls the file
// system, except for a read, whose bytes it would copy. So it does not know all that
// is being served, and cannot be left the interrupts either.
func (s *server) answer(request message) (reply message) {
	defer request.free()
	switch request.header().Opcode {
	case opRead:
		return s.read(as[fuse.ReadIn](request.bytes))
	case opInterrupt:
		in := as[fuse.InterruptIn](request.bytes)
		if s.fs.requests.interrupt(in.Unique) {
			return message{}
		}
		return replyTo(in.InHeader.Unique, fuse.EAGAIN, 0) // the kernel repeats it, unless the request is over
	case opReadlink, opGetXattr, opListXattr, opReadDir, opReadDirPlus, opIoctl:
		reply.large = largeMessages.Get().(*[largeMessage]byte)
		reply.bytes = reply.large[:]
	default:
		reply.bytes = make([]byte, shortReply)
	}
	n, status := s.protocol.HandleRequest([][]byte{request.bytes}, [][]byte{reply.bytes})
	if !status.Ok() {
		reply.free()
		return replyTo(request.header().Unique, status, 0)
	}
	reply.bytes = reply.bytes[:n]
	return reply
}

// replyTo returns the header of a reply, which length bytes must follow.
func replyTo(request uint64, status fuse.Status, length int) message {
	header := &fuse.OutHeader{Unique: request, Status: -int32(status)}
	header.Length = uint32(unsafe.Sizeof(*header)) + uint32(length)
	return message{bytes: bytesOf(header)}
}

// maxSlices keeps a reply within the 1,024 pieces that writev takes.
const maxSlices = 1000

func (s *server) read(in *fuse.ReadIn) (reply message) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = replyTo(in.Unique, s.fs.panicked(cause), 0)
		}
	}()
	view, status := s.fs.read(in)
	if !status.Ok() {
		return replyTo(in.Unique, status, 0)
	}
	if len(view.Slices) > maxSlices {
		view.Slices = [][]byte{bytes.Join(view.Slices, nil)}
	}
	reply = replyTo(in.Unique, fuse.OK, view.Len())
	reply.data = view
	return reply
}
