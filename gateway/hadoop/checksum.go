package hadoop

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"hash"

	"dfs/gateway"
	"dfs/rpc/crc"
)

// CompositeCRC names the algorithm of CompositeChecksum.
const CompositeCRC = "COMPOSITE-CRC32C"

// Checksum is Hadoop's FileChecksum.
type Checksum struct {
	Algorithm string
	Bytes     []byte
}

// CompositeChecksum returns the CRC32C of a whole file. The namenode knows it, so no data is read.
func (h *FileSystem) CompositeChecksum(ctx context.Context, name string) (Checksum, error) {
	sum, err := h.dfs.Checksum(ctx, name)
	return Checksum{CompositeCRC, binary.BigEndian.AppendUint32(nil, sum)}, err
}

// MD5Checksum returns HDFS's default checksum, which depends on the block size. It reads the whole file.
func (h *FileSystem) MD5Checksum(ctx context.Context, name string) (Checksum, error) {
	f, err := h.Open(ctx, name)
	if err != nil {
		return Checksum{}, err
	}
	defer f.Close()
	attr := f.Attr()
	sum := newMD5Sum(attr.BlockSize)
	if err := gateway.CopyRange(ctx, sum, f, 0, int64(attr.Size)); err != nil {
		return Checksum{}, err
	}
	return sum.finish(), nil
}

// BytesPerChecksum is HDFS's default for dfs.bytes-per-checksum. That many bytes are a chunk.
const BytesPerChecksum = 512

// md5Sum computes the MD5 of each block's MD5 of each chunk's CRC32C.
type md5Sum struct {
	blockSize        uint64
	inBlock, inChunk uint64 // bytes so far
	blocks           int    // how many are complete
	chunk            uint32
	scratch          []byte
	block, file      hash.Hash
}

func newMD5Sum(blockSize uint64) *md5Sum {
	return &md5Sum{blockSize: blockSize, block: md5.New(), file: md5.New()}
}

func (s *md5Sum) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(uint64(len(rest)), BytesPerChecksum-s.inChunk, s.blockSize-s.inBlock)
		s.chunk, rest = crc.Update(s.chunk, rest[:n]), rest[n:]
		s.inChunk, s.inBlock = s.inChunk+n, s.inBlock+n
		if s.inBlock == s.blockSize {
			s.endBlock()
		} else if s.inChunk == BytesPerChecksum {
			s.endChunk()
		}
	}
	return len(p), nil
}

func (s *md5Sum) endChunk() {
	s.scratch = binary.BigEndian.AppendUint32(s.scratch[:0], s.chunk)
	s.block.Write(s.scratch)
	s.chunk, s.inChunk = 0, 0
}

func (s *md5Sum) endBlock() {
	if s.inChunk > 0 {
		s.endChunk()
	}
	s.file.Write(s.block.Sum(nil))
	s.block.Reset()
	s.blocks, s.inBlock = s.blocks+1, 0
}

// finish returns the checksum, with the name and the header that HDFS gives it.
func (s *md5Sum) finish() Checksum {
	if s.inBlock > 0 {
		s.endBlock()
	}
	// HDFS keeps the blocks' digests in a buffer that holds two at first, and doubles when
	// it is full. It hashes the whole buffer, with the zeros at its end.
	for n := s.blocks; n < 2 || n&(n-1) != 0; n++ {
		s.file.Write(make([]byte, md5.Size))
	}
	chunk, perBlock, kind := uint32(BytesPerChecksum), uint64(0), "CRC32C"
	if s.blocks == 0 {
		chunk, kind = 0, "CRC32"
	} else if s.blocks > 1 {
		perBlock = (s.blockSize + BytesPerChecksum - 1) / BytesPerChecksum
	}
	header := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, chunk), perBlock)
	return Checksum{fmt.Sprintf("MD5-of-%dMD5-of-%d%s", perBlock, chunk, kind), s.file.Sum(header)}
}
