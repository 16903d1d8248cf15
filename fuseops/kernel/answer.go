package kernel

import (
	"bytes"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// dispatcher turns a request into a call of the FileSystem, and its result into a reply.
type dispatcher struct {
	files    FileSystem
	changes  *changeCounter
	protocol *fuse.ProtocolServer
	panicked func(cause any) fuse.Status
}

// shortReply holds the reply to any request that answer gives no large buffer.
const shortReply = 384

// answer serves a request, and frees it. go-fuse decodes most requests. It would copy the bytes
// of a read, so reads go around it. It therefore cannot match interrupts to requests either.
func (d *dispatcher) answer(request message) (reply message) {
	defer request.free()
	if !request.onlyLooks() {
		d.changes.begun.Add(1)
		defer d.changes.ended.Add(1)
	}
	switch request.header().Opcode {
	case opRead:
		return d.read(as[fuse.ReadIn](request.bytes))
	case opInterrupt:
		in := as[fuse.InterruptIn](request.bytes)
		if d.files.Interrupt(in.Unique) {
			return message{}
		}
		// Another worker may have read that request, and not yet begun it. After EAGAIN the
		// kernel repeats the interrupt, unless the request is over.
		return replyTo(in.InHeader.Unique, fuse.EAGAIN, 0)
	case opReadlink, opGetXattr, opListXattr, opReadDir, opReadDirPlus, opIoctl:
		reply.large = largeMessages.Get().(*[largeMessage]byte)
		reply.bytes = reply.large[:]
	default:
		reply.bytes = make([]byte, shortReply)
	}
	hideRoot(request.header())
	n, status := d.protocol.HandleRequest([][]byte{request.bytes}, [][]byte{reply.bytes})
	if !status.Ok() {
		reply.free()
		return replyTo(request.header().Unique, status, 0)
	}
	reply.bytes = reply.bytes[:n]
	return reply
}

// maxSlices keeps a reply within the 1,024 pieces that writev takes.
const maxSlices = 1000

func (d *dispatcher) read(in *fuse.ReadIn) (reply message) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = replyTo(in.Unique, d.panicked(cause), 0)
		}
	}()
	slices, loan, status := d.files.LendBytes(in)
	if !status.Ok() {
		return replyTo(in.Unique, status, 0)
	}
	if len(slices) > maxSlices {
		slices = [][]byte{bytes.Join(slices, nil)}
	}
	length := 0
	for _, slice := range slices {
		length += len(slice)
	}
	reply = replyTo(in.Unique, fuse.OK, length)
	reply.data, reply.loan = slices, loan
	return reply
}
