package webhdfs

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"

	"dfs/client"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// Hadoop's client can decode only HDFS's first kind of checksum, which depends on
// the block size and takes a read of the file. The kind that the namenode knows
// at once has to be asked for by name.
const compositeCRC = "COMPOSITE-CRC32C"

type fileChecksum struct {
	Algorithm string `json:"algorithm"`
	Bytes     string `json:"bytes"`
	Length    int    `json:"length"`
}

func (r *request) replyChecksum(algorithm string, sum []byte) error {
	return reply(r, "FileChecksum", fileChecksum{algorithm, hex.EncodeToString(sum), len(sum)})
}

func (r *request) checksum() error {
	switch algorithm := r.text("algorithm"); {
	case strings.EqualFold(algorithm, compositeCRC):
		sum, err := r.dfs.Checksum(r.ctx, r.path)
		if err != nil {
			return err
		}
		return r.replyChecksum(compositeCRC, binary.BigEndian.AppendUint32(nil, sum))
	case algorithm != "":
		return errBadValue("algorithm", algorithm, compositeCRC)
	case !r.isSecondStep():
		return r.redirectRead()
	}
	return r.withFile(func(f *client.File, attr *rpc.Attr) error {
		sum := newHDFSSum(attr.BlockSize)
		if err := r.copyRange(sum, f, 0, int64(attr.Size)); err != nil {
			return err
		}
		return r.replyChecksum(sum.finish())
	})
}

// hdfsChunk is HDFS's default for dfs.bytes-per-checksum.
const hdfsChunk = 512

// hdfsSum computes the MD5 of each block's MD5 of each chunk's CRC32C.
type hdfsSum struct {
	blockSize        uint64
	inBlock, inChunk uint64 // bytes so far
	blocks           int    // that are complete
	chunk            uint32
	scratch          []byte
	block, file      hash.Hash
}

func newHDFSSum(blockSize uint64) *hdfsSum {
	return &hdfsSum{blockSize: blockSize, block: md5.New(), file: md5.New()}
}

func (s *hdfsSum) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(uint64(len(rest)), hdfsChunk-s.inChunk, s.blockSize-s.inBlock)
		s.chunk, rest = crc.Update(s.chunk, rest[:n]), rest[n:]
		s.inChunk, s.inBlock = s.inChunk+n, s.inBlock+n
		if s.inBlock == s.blockSize {
			s.endBlock()
		} else if s.inChunk == hdfsChunk {
			s.endChunk()
		}
	}
	return len(p), nil
}

func (s *hdfsSum) endChunk() {
	s.scratch = binary.BigEndian.AppendUint32(s.scratch[:0], s.chunk)
	s.block.Write(s.scratch)
	s.chunk, s.inChunk = 0, 0
}

func (s *hdfsSum) endBlock() {
	if s.inChunk > 0 {
		s.endChunk()
	}
	s.file.Write(s.block.Sum(nil))
	s.block.Reset()
	s.blocks, s.inBlock = s.blocks+1, 0
}

// finish returns the algorithm's name and the checksum, as HDFS gives them.
func (s *hdfsSum) finish() (algorithm string, sum []byte) {
	if s.inBlock > 0 {
		s.endBlock()
	}
	// HDFS hashes the whole of a buffer that starts with room for two digests, and doubles.
	for n := s.blocks; n < 2 || n&(n-1) != 0; n++ {
		s.file.Write(make([]byte, md5.Size))
	}
	chunk, perBlock, kind := uint32(hdfsChunk), uint64(0), "CRC32C"
	if s.blocks == 0 {
		chunk, kind = 0, "CRC32"
	} else if s.blocks > 1 {
		perBlock = (s.blockSize + hdfsChunk - 1) / hdfsChunk
	}
	sum = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, chunk), perBlock)
	return fmt.Sprintf("MD5-of-%dMD5-of-%d%s", perBlock, chunk, kind), s.file.Sum(sum)
}
