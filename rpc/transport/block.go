package transport

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"syscall"

	"dfs/rpc"

	"google.golang.org/protobuf/proto"

	"dfs/rpc/transport/eager"
)

// The block protocol. A connection carries one exchange after another:
//
//	read:  request ->                     <- packet ... last packet
//	write: request, packet ... last ->    <- an ack for each packet that asks for one
//	batch: request, with the bytes ->     <- acks, as rpc/batch.proto says
//
// The datanode may send an ack with an error in place of anything. If the error
// is its own, it then closes the connection. A read gets exactly the range that
// it asks for. ranges.go has the exchange that reads many ranges.
//
// A frame starts with twelve bytes: the protocol's version, the kind, flags, a
// zero, then the offset and the length as little-endian uint32s. A request or an
// ack goes on with that many bytes of protobuf; a packet, with its checksums and
// then that many bytes of data.
const (
	headerLength = 12

	kindRequest = 1
	kindPacket  = 2
	kindAck     = 3

	flagSync = 1
	flagLast = 2
)

// MaxRequest bounds the protobuf of a request or an ack. It holds the longest chain.
const MaxRequest = 256 << 10

// BlockConn frames the block protocol. One goroutine may send while another receives.
type BlockConn struct {
	net.Conn
	socket   *eager.Conn // under any TLS
	in       *bufio.Reader
	received []byte // the last frame's protobuf or checksums
	queued   []byte // goes out with the next send
}

// NewBlockConn wraps a connection from Dial or Admit.
func NewBlockConn(conn net.Conn) *BlockConn {
	socket := eager.Under(conn)
	if socket != nil {
		socket.Reading, socket.Readable.Poller.Moment = eager.Awaiting, eager.ForReply
	}
	// The buffer takes in a small exchange with one system call. Large data bypasses it.
	return &BlockConn{Conn: conn, socket: socket, in: bufio.NewReaderSize(conn, 20<<10)}
}

type header struct {
	kind, flags    byte
	offset, length uint32
}

func (c *BlockConn) queueHeader(h header) {
	c.queued = append(c.queued, rpc.Protocol, h.kind, h.flags, 0)
	c.queued = binary.LittleEndian.AppendUint32(c.queued, h.offset)
	c.queued = binary.LittleEndian.AppendUint32(c.queued, h.length)
}

func (c *BlockConn) queueMessage(kind byte, message proto.Message) (err error) {
	c.queueHeader(header{kind: kind, length: uint32(proto.Size(message))})
	c.queued, err = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(c.queued, message)
	return err
}

func (c *BlockConn) queuePacketHead(p *rpc.Packet, length int) {
	h := header{kind: kindPacket, offset: uint32(p.Offset), length: uint32(length)}
	if p.Sync {
		h.flags |= flagSync
	}
	if p.Last {
		h.flags |= flagLast
	}
	c.queueHeader(h)
	c.queued = append(c.queued, p.Sums...)
}

// QueueRequest puts a request before the next packet, or the next Flush.
func (c *BlockConn) QueueRequest(request *rpc.BlockRequest) error {
	return c.queueMessage(kindRequest, request)
}

// Flush sends what is queued.
func (c *BlockConn) Flush() error {
	_, err := c.Write(c.queued)
	c.queued = c.queued[:0]
	return err
}

// ExpectRequests is for the datanode's end, where a wait is for the caller's next request.
func (c *BlockConn) ExpectRequests() { c.socket.Readable.Poller.Moment = eager.ForRequest }

// SendAck sends an ack.
func (c *BlockConn) SendAck(ack *rpc.BlockAck) error {
	if err := c.queueMessage(kindAck, ack); err != nil {
		return err
	}
	return c.Flush()
}

// SendPacket sends a packet.
func (c *BlockConn) SendPacket(p *rpc.Packet) error {
	c.queuePacketHead(p, len(p.Data))
	if len(p.Data) <= 4*rpc.ChunkSize || c.socket == nil {
		c.queued = append(c.queued, p.Data...)
		return c.Flush()
	}
	head := c.queued
	c.queued = c.queued[:0]
	if c.CanSendFile() {
		return c.socket.WriteBoth(head, p.Data)
	}
	return c.socket.Gather(func() error {
		_, err := (&net.Buffers{head, p.Data}).WriteTo(c.Conn)
		return err
	})
}

// CanSendFile says whether SendFile works, which it does not under TLS.
func (c *BlockConn) CanSendFile() bool { return c.Conn == net.Conn(c.socket) }

// SendFile sends a packet whose data is not in p.Data, but in a file.
func (c *BlockConn) SendFile(p *rpc.Packet, file syscall.Conn, fileOffset int64, length int) error {
	c.queuePacketHead(p, length)
	if err := c.Flush(); err != nil {
		return err
	}
	return c.socket.SendFile(file, fileOffset, length)
}

func (c *BlockConn) receiveHeader() (header, error) {
	raw, err := c.in.Peek(headerLength)
	if err != nil {
		return header{}, err
	}
	if err := rpc.CheckProtocol("the peer", uint32(raw[0])); err != nil {
		return header{}, err
	}
	h := header{raw[1], raw[2], binary.LittleEndian.Uint32(raw[4:]), binary.LittleEndian.Uint32(raw[8:])}
	_, err = c.in.Discard(headerLength)
	return h, err
}

func (c *BlockConn) receiveBytes(n int) ([]byte, error) {
	c.received = slices.Grow(c.received[:0], n)[:n]
	_, err := io.ReadFull(c.in, c.received)
	return c.received, err
}

func (c *BlockConn) receiveMessage(h header, kind byte, message proto.Message) error {
	if h.kind != kind || h.length > MaxRequest {
		return unexpected(h)
	}
	body, err := c.receiveBytes(int(h.length))
	if err != nil {
		return err
	}
	return proto.Unmarshal(body, message)
}

func unexpected(h header) error {
	return rpc.Errorf(rpc.Code_INVALID, "unexpected frame of kind %d and %d bytes", h.kind, h.length)
}

// ReceiveRequest waits for the next exchange. It returns io.EOF if the peer hung up.
func (c *BlockConn) ReceiveRequest() (*rpc.BlockRequest, error) {
	h, err := c.receiveHeader()
	if err != nil {
		return nil, err
	}
	request := new(rpc.BlockRequest)
	return request, c.receiveMessage(h, kindRequest, request)
}

// ReceiveAck waits for an ack.
func (c *BlockConn) ReceiveAck() (*rpc.BlockAck, error) {
	h, err := c.receiveHeader()
	if err != nil {
		return nil, err
	}
	ack := new(rpc.BlockAck)
	return ack, c.receiveMessage(h, kindAck, ack)
}

// ReceivePacket reads a packet, with its data at the start of buffer. It does
// not verify it. The packet's Sums last until the next receive.
func (c *BlockConn) ReceivePacket(buffer []byte) (rpc.Packet, error) {
	h, err := c.receiveHeader()
	if err != nil {
		return rpc.Packet{}, err
	}
	if h.kind != kindPacket {
		var ack rpc.BlockAck
		if err := c.receiveMessage(h, kindAck, &ack); err != nil {
			return rpc.Packet{}, err
		}
		if ack.Error != nil {
			return rpc.Packet{}, ack.Error
		}
		return rpc.Packet{}, unexpected(h)
	}
	if uint64(h.length) > uint64(min(len(buffer), rpc.MaxPacket)) {
		return rpc.Packet{}, unexpected(h)
	}
	p := rpc.Packet{Offset: uint64(h.offset), Data: buffer[:h.length], Sync: h.flags&flagSync != 0, Last: h.flags&flagLast != 0}
	if p.Sums, err = c.receiveBytes(rpc.SumSize * rpc.PieceCount(p.Offset, len(p.Data))); err != nil {
		return rpc.Packet{}, err
	}
	_, err = io.ReadFull(c.in, p.Data)
	return p, err
}

// AwaitPacket waits for the next frame to begin, so that a silent writer ties up no buffer.
func (c *BlockConn) AwaitPacket() error {
	_, err := c.in.Peek(headerLength)
	return err
}
