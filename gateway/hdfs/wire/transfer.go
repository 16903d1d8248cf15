package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

// A transfer starts with the version in two bytes, an Op, and the request. Requests, replies and acks
// come after their length as a varint. A block's bytes move in packets, each of which has:
//
//	4 bytes   the length of the checksums and the data, plus 4
//	2 bytes   the length of the header
//	          a PacketHeader
//	          a checksum of 4 bytes for each chunk of the data
//	          the data
const (
	TransferVersion = 28
	// MaxPacket is Hadoop's own bound on a packet's data.
	MaxPacket = 16 << 20

	maxMessage = 16 << 10
	maxHeader  = 256
	maxSums    = MaxPacket / 512 * sumSize
	sumSize    = 4
)

// Op is a kind of transfer.
type Op byte

// The transfers that clients ask for.
const (
	OpWrite    Op = 80
	OpRead     Op = 81
	OpSum      Op = 85
	OpTransfer Op = 86
)

// The numbers in packets and acks that belong to no data.
const (
	Heartbeat = -1
	OutOfBand = -2
)

// ErrChecksum is the failure of a packet whose data does not match its checksums.
var ErrChecksum = errors.New("a packet does not match its checksums")

// ReadOp reads the start of a transfer.
func ReadOp(r io.Reader) (Op, error) {
	var start [3]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return 0, err
	}
	if version := binary.BigEndian.Uint16(start[:]); version != TransferVersion {
		return 0, fmt.Errorf("version %d of the data transfer protocol is not %d", version, TransferVersion)
	}
	return Op(start[2]), nil
}

// ReadMessage reads a request, a reply or an ack.
func ReadMessage(r *bufio.Reader, message proto.Message) error {
	options := protodelim.UnmarshalOptions{MaxSize: maxMessage}
	options.DiscardUnknown = true
	return options.UnmarshalFrom(r, message)
}

var tables = map[ChecksumType]*crc32.Table{ChecksumType_CRC32: crc32.IEEETable, ChecksumType_CRC32C: crc32.MakeTable(crc32.Castagnoli)}

// pieceSize is the most data that a PacketReader holds.
const pieceSize = 128 << 10

// PacketReader reads packets, and verifies their data a piece at a time.
type PacketReader struct {
	in    *bufio.Reader
	table *crc32.Table // nil if packets have no checksums
	chunk int

	left       int    // how much of the packet's data is unread
	sums       []byte // of that data
	sumsBuffer []byte
	piece      []byte
}

// NewPacketReader refuses checksums that it cannot verify.
func NewPacketReader(in *bufio.Reader, checksums *Checksums) (*PacketReader, error) {
	p := &PacketReader{in: in, table: tables[checksums.GetType()], chunk: int(checksums.GetChunk())}
	if p.table == nil && checksums.GetType() != ChecksumType_NONE {
		return nil, fmt.Errorf("checksums of type %d are not known", checksums.GetType())
	}
	if p.chunk < 1 || p.chunk > pieceSize {
		return nil, fmt.Errorf("dfs.bytes-per-checksum is %d, and must be from 1 to %d", p.chunk, pieceSize)
	}
	return p, nil
}

// Next reads a packet up to its data. The data of the packet before must have been read.
func (p *PacketReader) Next() (*PacketHeader, error) {
	start, err := p.in.Peek(6)
	if err != nil {
		return nil, err
	}
	payload, headerSize := int64(binary.BigEndian.Uint32(start))-4, int(binary.BigEndian.Uint16(start[4:]))
	if headerSize > maxHeader {
		return nil, fmt.Errorf("a packet has a header of %d bytes", headerSize)
	}
	if start, err = p.in.Peek(6 + headerSize); err != nil {
		return nil, err
	}
	header := new(PacketHeader)
	if err := parse(start[6:], header); err != nil {
		return nil, err
	}
	_, _ = p.in.Discard(len(start)) // they are in the buffer
	length, sums := int(header.GetLength()), 0
	if p.table != nil {
		sums = (length + p.chunk - 1) / p.chunk * sumSize
	}
	if length < 0 || length > MaxPacket || sums > maxSums || payload != int64(sums+length) || header.GetOffset() < 0 {
		return nil, fmt.Errorf("a packet cannot have %d bytes of data at offset %d, and %d with their checksums", length, header.GetOffset(), payload)
	}
	p.sumsBuffer = slices.Grow(p.sumsBuffer[:0], sums)
	p.left, p.sums = length, p.sumsBuffer[:sums]
	_, err = io.ReadFull(p.in, p.sums)
	return header, err
}

// Data returns the next piece of the packet's data, or none at its end. It is valid until the next call.
func (p *PacketReader) Data() ([]byte, error) {
	length := min(p.left, pieceSize-pieceSize%p.chunk)
	p.piece = slices.Grow(p.piece[:0], length)[:length]
	if _, err := io.ReadFull(p.in, p.piece); err != nil {
		return nil, err
	}
	p.left -= length
	if p.table == nil {
		return p.piece, nil
	}
	for chunk := range slices.Chunk(p.piece, p.chunk) {
		if crc32.Checksum(chunk, p.table) != binary.BigEndian.Uint32(p.sums) {
			return nil, ErrChecksum
		}
		p.sums = p.sums[sumSize:]
	}
	return p.piece, nil
}

// AppendPacketStart appends all of a packet but its data, with a CRC32C for each chunk. It sets the header's length.
func AppendPacketStart(out []byte, header *PacketHeader, chunk int, data ...[]byte) ([]byte, error) {
	length := 0
	for _, part := range data {
		length += len(part)
	}
	header.Length = new(int32(length))
	out = binary.BigEndian.AppendUint32(out, uint32(4+(length+chunk-1)/chunk*sumSize+length))
	out = binary.BigEndian.AppendUint16(out, uint16(proto.Size(header)))
	out, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(out, header)
	table, sum, summed := tables[ChecksumType_CRC32C], uint32(0), 0
	for _, part := range data {
		for len(part) > 0 {
			n := min(len(part), chunk-summed%chunk)
			sum, part, summed = crc32.Update(sum, table, part[:n]), part[n:], summed+n
			if summed%chunk == 0 || summed == length {
				out, sum = binary.BigEndian.AppendUint32(out, sum), 0
			}
		}
	}
	return out, err
}
