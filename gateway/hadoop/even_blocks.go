package hadoop

import (
	"context"
	"hash/crc32"
	"math"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// BlockSize returns the block size for a new file, or 0 for its directory's.
// Programs mean theirs as a hint, so one that is out of bounds is no error.
func BlockSize(hint int64) uint64 {
	const least, most = 1 << 20, 2 << 30
	if hint <= 0 {
		return 0
	}
	return uint64(min(max(hint, least), most))
}

// EvenBlocks cuts a file at each multiple of its block size, as HDFS does, and returns the blocks that
// overlap a range. Unlike extents, they stay the same while a file grows or is compacted, and they give
// HDFS's checksums. Each has the holders of its largest extent. Admit may refuse so many blocks.
func (h *FileSystem) EvenBlocks(ctx context.Context, ref *rpc.Ref, offset, length uint64, admit func(count uint64) error) (*rpc.Attr, []Block, error) {
	offset, length = min(offset, rpc.MaxFileSize), min(length, rpc.MaxFileSize)
	file, layout, err := h.Locate(ctx, ref, unix.R_OK, offset)
	if err != nil || offset >= file.Size {
		return file, nil, err
	}
	size, end := file.BlockSize, min(offset+max(length, 1), file.Size)
	first, count := offset/size, (end-1)/size-offset/size+1
	if err := admit(count); err != nil {
		return nil, nil, err
	}
	blocks, largest := make([]Block, count), make([]uint64, count)
	for i := range blocks {
		start := (first + uint64(i)) * size
		blocks[i] = Block{Offset: start, Length: min(size, file.Size-start)}
	}
	for {
		for i, extent := range layout.Extents {
			for at := max(extent.Offset, offset); at < min(extent.End(), end); at += size - at%size {
				if n, part := at/size-first, min(extent.End()-at, size-at%size); part > largest[n] {
					largest[n], blocks[n].ID, blocks[n].Holders = part, extent.Block, layout.Locations[i].Holders
				}
			}
		}
		if len(layout.Extents) == 0 || layout.End >= end {
			return file, blocks, nil
		}
		// The rest of a block that has so many extents would not change its holders much.
		next := max(layout.End, (layout.Start/size+1)*size)
		if _, layout, err = h.Locate(ctx, client.InodeRef(file), unix.R_OK, next); err != nil {
			return nil, nil, err
		}
	}
}

// BlockMD5 returns what an HDFS datanode gives as the checksum of a block that has a range of a file. It reads the range.
func BlockMD5(ctx context.Context, f *client.File, offset, length uint64) ([]byte, error) {
	sum := newMD5Sum(math.MaxUint64)
	if err := gateway.CopyRange(ctx, sum, f, int64(offset), int64(length)); err != nil {
		return nil, err
	}
	if sum.inChunk > 0 {
		sum.endChunk()
	}
	return sum.block.Sum(nil), nil
}

// RangeCRC returns the CRC32C of a range of a file. The namenode knows that of each extent, so only the other parts are read.
func (h *FileSystem) RangeCRC(ctx context.Context, f *client.File, offset, length uint64) (sum uint32, err error) {
	end := offset + length
	readUntil := func(until uint64) error {
		part := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		err := gateway.CopyRange(ctx, part, f, int64(offset), int64(until-offset))
		sum, offset = crc.Join(sum, part.Sum32(), until-offset), until
		return err
	}
	_, layout, err := h.Locate(ctx, client.InodeRef(f.Attr()), unix.R_OK, offset)
	if err != nil {
		return 0, err
	}
	for _, extent := range layout.Extents {
		if extent.Offset >= offset && extent.End() <= end {
			if err := readUntil(extent.Offset); err != nil {
				return 0, err
			}
			sum, offset = crc.Join(sum, extent.Crc, extent.Length), extent.End()
		}
	}
	err = readUntil(end)
	return sum, err
}
