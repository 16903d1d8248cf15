package hdfs

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"net"
	"time"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

const (
	// readChunk is how many bytes a checksum covers. Readers take any size, and a larger one than HDFS's is cheaper.
	readChunk = 4096
	// Java asks for all the rest of a block, even if it will read little. So packets start small.
	firstPacket = 64 << 10
	maxPacket   = 256 << 10
	// reopenAfter is how long a connection goes on using a file without its permissions being checked again.
	reopenAfter = 2 * time.Second
	// lastPacketTimeout is how long a gateway that is stopping waits for a reader to take its packet.
	lastPacketTimeout = time.Second
)

// openedFile is the file that a connection last read. A program that reads at random makes a transfer of each read.
type openedFile struct {
	file    *client.File
	account *account
	version uint64 // that the block's token had
	opened  time.Time
}

func (o *openedFile) close() {
	if o.file != nil {
		_ = o.file.Close() // it was only read
	}
	*o = openedFile{}
}

// open returns the block's file, which the connection closes later.
func (t *transfer) open() (*client.File, error) {
	last, ref := &t.lastRead, t.block.ref()
	if last.file != nil && last.account == t.account && last.version == t.ticket.GetVersion() && time.Since(last.opened) < reopenAfter {
		if attr := last.file.Attr(); attr.Inode == ref.Inode && attr.Snapshot == ref.Snapshot {
			return last.file, nil
		}
	}
	last.close()
	f, err := t.Client.OpenAt(t.ctx, ref, client.OpenOptions{})
	if err == nil {
		*last = openedFile{f, t.account, t.ticket.GetVersion(), time.Now()}
	}
	return f, err
}

var errCut = rpc.Errorf(rpc.Code_CONFLICT, "the file has been cut shorter since it was opened")

// read sends a range of a block. The reply, the first packet and the last go together where they can.
func (t *transfer) read(r *wire.ReadBlock) error {
	f, err := t.open()
	if err == nil && max(r.GetOffset(), r.GetLength()) > rpc.MaxFileSize {
		err = rpc.Errorf(rpc.Code_INVALID, "no block has %d bytes at offset %d", r.GetLength(), r.GetOffset())
	}
	if err != nil {
		return t.refuse(err)
	}
	checksums := &wire.Checksums{Type: wire.ChecksumType_CRC32C.Enum(), Chunk: new(uint32(readChunk))}
	reply := &wire.TransferReply{Status: wire.Status_OK.Enum(), Read: &wire.TransferReply_Read{Checksums: checksums, Offset: r.Offset}}
	s := blockSender{transfer: t, file: f, offset: int64(r.GetOffset()), end: int64(r.GetOffset() + r.GetLength())}
	if s.before, err = wire.AppendMessage(nil, reply); err != nil {
		return err
	}
	defer context.AfterFunc(t.stopping, t.setWriteTimeout)()
	for size := int64(firstPacket); ; size = min(2*size, maxPacket) {
		if err := s.sendPacket(size); err != nil || s.offset == s.end {
			return err
		}
		if t.stopping.Err() != nil { // the reader asks the next gateway for the rest
			return io.EOF
		}
	}
}

// blockSender sends a range of a block in packets.
type blockSender struct {
	*transfer
	file        *client.File
	offset, end int64  // within the block
	number      int64  // of the next packet
	before      []byte // what goes out before its data
}

func (s *blockSender) sendPacket(size int64) error {
	size = min(size, s.end-s.offset)
	view, err := s.file.View(s.ctx, int64(s.block.start)+s.offset, int(size))
	if err == nil {
		defer view.Release()
		if view.Len() < int(size) {
			err = errCut
		}
	}
	if err != nil && s.number == 0 {
		return s.refuse(err)
	}
	if err != nil {
		return err
	}
	if size > 0 {
		if s.before, err = wire.AppendPacketStart(s.before, s.nextHeader(false), readChunk, view.Slices...); err != nil {
			return err
		}
	}
	out := append(net.Buffers{s.before}, view.Slices...)
	s.offset, s.before = s.offset+size, s.before[:0]
	if s.offset == s.end {
		last, err := wire.AppendPacketStart(nil, s.nextHeader(true), readChunk)
		if err != nil {
			return err
		}
		out = append(out, last)
	}
	s.setWriteTimeout()
	_, err = out.WriteTo(s.conn)
	s.count(int(size), 0)
	return err
}

// setWriteTimeout lets a reader take the bytes when it needs them, unless that would delay a restart.
// It may be called concurrently, because it looks for the stop only after it has set the long timeout.
func (c *connection) setWriteTimeout() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.idleTimeout()))
	if c.stopping.Err() != nil {
		_ = c.conn.SetWriteDeadline(time.Now().Add(lastPacketTimeout))
	}
}

func (s *blockSender) nextHeader(last bool) *wire.PacketHeader {
	s.number++
	return &wire.PacketHeader{Offset: new(s.offset), Number: new(s.number - 1), Last: &last}
}

// sum answers with a block's checksum. The program combines those of a file's blocks.
func (t *transfer) sum(r *wire.SumBlock) error {
	const compositeKind = 2
	f, err := t.open()
	if err != nil {
		return t.refuse(err)
	}
	length := r.Base.Block.GetLength()
	if length > f.Attr().BlockSize {
		return t.refuse(rpc.Errorf(rpc.Code_INVALID, "no block of the file has %d bytes", length))
	}
	sum := &wire.TransferReply_Sum{
		Chunk: new(uint32(hadoop.BytesPerChecksum)), Chunks: new((length + hadoop.BytesPerChecksum - 1) / hadoop.BytesPerChecksum),
		Type: wire.ChecksumType_CRC32C.Enum(), Options: r.Options,
	}
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(t.stopping, cancel)()
	if r.Options.GetKind() == compositeKind {
		var crc uint32
		crc, err = hadoop.New(t.Client, t.account.Credential).RangeCRC(ctx, f, t.block.start, length)
		sum.Sum = binary.BigEndian.AppendUint32(nil, crc)
	} else {
		sum.Sum, err = hadoop.BlockMD5(ctx, f, t.block.start, length)
	}
	if err != nil {
		return t.refuse(cmp.Or(ctx.Err(), err))
	}
	return t.accept(&wire.TransferReply{Sum: sum})
}
