package rpc

import (
	"encoding/binary"
	"iter"

	"dfs/rpc/crc"
)

const (
	// ChunkSize is how many bytes of a block one checksum covers.
	ChunkSize = 4096
	// MaxPacket bounds the data of a packet.
	MaxPacket = 1 << 20
	// SumSize is the length of a checksum: a little-endian CRC32C.
	SumSize = 4
)

// Packet is a run of a block's bytes with their checksums.
type Packet struct {
	Offset uint64
	Data   []byte
	// Sums has a checksum for each piece of Data. Pieces end where the block's
	// chunks do, so the first and the last may be parts of chunks.
	Sums []byte
	Sync bool // asks the chain to sync all that it has, and to answer with a BlockAck
	Last bool // ends the exchange; in a write it implies Sync
}

// PieceCount returns how many chunks a range of a block touches.
func PieceCount(offset uint64, length int) int {
	if length == 0 {
		return 0
	}
	return (int(offset%ChunkSize) + length + ChunkSize - 1) / ChunkSize
}

// Pieces cuts data, which lies at offset in a block, at the ends of chunks.
func Pieces(offset uint64, data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		rest, room := data, ChunkSize-int(offset%ChunkSize)
		for i := 0; len(rest) > 0; i++ {
			n := min(room, len(rest))
			if !yield(i, rest[:n]) {
				return
			}
			rest, room = rest[n:], ChunkSize
		}
	}
}

// AppendSums appends the checksums of data, which lies at offset in a block.
func AppendSums(sums []byte, offset uint64, data []byte) []byte {
	for _, piece := range Pieces(offset, data) {
		sums = binary.LittleEndian.AppendUint32(sums, crc.Sum(piece))
	}
	return sums
}

// Verify checks the packet's data against its checksums.
func (p *Packet) Verify() error {
	if len(p.Sums) != SumSize*PieceCount(p.Offset, len(p.Data)) {
		return Errorf(Code_CORRUPT, "the bytes at offset %d lack checksums", p.Offset)
	}
	for i, piece := range Pieces(p.Offset, p.Data) {
		if crc.Sum(piece) != binary.LittleEndian.Uint32(p.Sums[i*SumSize:]) {
			return Errorf(Code_CORRUPT, "bad checksum in chunk %d", p.Offset/ChunkSize+uint64(i))
		}
	}
	return nil
}
