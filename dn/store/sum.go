package store

import (
	"encoding/binary"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// Sum returns the CRC of a range, from the checksums that are stored for its chunks. It reads
// only the chunks that the range cuts, into buffer, which must come from package buffer.
// Nothing verifies the stored checksums, so whoever uses the result must. It reuses p.Sums.
func (s *Store) Sum(want Range, buffer []byte, p *rpc.Packet) (sum uint32, err error) {
	for want.Offset < want.End {
		length, err := s.readSomeSums(want, buffer, p)
		if err != nil {
			return 0, err
		}
		for i := 0; length > 0; i += rpc.SumSize {
			piece := min(length, chunkSize)
			sum = crc.Join(sum, binary.LittleEndian.Uint32(p.Sums[i:]), piece)
			want.Offset, length = want.Offset+piece, length-piece
		}
	}
	return sum, nil
}

// readSomeSums gives p the checksums of a range's first bytes: whole chunks, or a part of one.
func (s *Store) readSomeSums(want Range, buffer []byte, p *rpc.Packet) (length uint64, err error) {
	if want.Offset%chunkSize != 0 || want.End-want.Offset < chunkSize {
		want.End = min(want.End, want.Offset-want.Offset%chunkSize+chunkSize)
		err := s.Read(want, buffer, p)
		return uint64(len(p.Data)), err
	}
	want.End -= want.End % chunkSize
	r, err := s.locate(want, rpc.MaxPacket)
	if err != nil {
		return 0, err
	}
	return uint64(r.run.end - r.run.offset), r.readSums(p)
}
