package hadoop

import (
	"context"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// Block is what Hadoop sees as a block: an extent of a file, or a hole. Holes are
// included because Hadoop's schedulers fail on an offset that no block covers.
type Block struct {
	Offset, Length uint64
	ID             uint64 // 0 for a hole
	Holders        []*rpc.Holder
}

// Missing says that the block has data, and no datanode holds it.
func (b Block) Missing() bool { return b.ID != 0 && len(b.Holders) == 0 }

// requireRegular refuses all but a regular file, with the error that HDFS gives.
func requireRegular(attr *rpc.Attr) error {
	if attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "the path is not a file")
	}
	return nil
}

// Open opens a regular file for reading.
func (h *FileSystem) Open(ctx context.Context, name string) (*client.File, error) {
	f, err := h.dfs.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := requireRegular(f.Attr()); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Locate is client.RefCalls.Locate for a regular file. It refuses any other.
func (h *FileSystem) Locate(ctx context.Context, ref *rpc.Ref, access uint32, offset uint64) (*rpc.Attr, *rpc.Layout, error) {
	attr, layout, err := h.dfs.ByRef().Locate(ctx, ref, access, offset)
	if err != nil {
		return nil, nil, err
	}
	return attr, layout, requireRegular(attr)
}

// Readable returns the attributes of a regular file, if the user may read it.
func (h *FileSystem) Readable(ctx context.Context, name string) (*rpc.Attr, error) {
	attr, _, err := h.Locate(ctx, client.PathRef(name), unix.R_OK, rpc.MaxFileSize)
	return attr, err
}

// Blocks calls add, in order, for each block of a file that overlaps a range. It stops at add's first error.
func (h *FileSystem) Blocks(ctx context.Context, file *rpc.Attr, offset, length uint64, add func(Block) error) error {
	for end := min(offset+length, file.Size); offset < end; {
		_, layout, err := h.Locate(ctx, client.InodeRef(file), unix.R_OK, offset)
		if err != nil {
			return err
		}
		blocks := blocksOf(layout, offset)
		if len(blocks) == 0 { // the file has been truncated meanwhile
			return nil
		}
		for _, block := range blocks {
			if offset >= end {
				break
			}
			if err := add(block); err != nil {
				return err
			}
			offset = block.Offset + block.Length
		}
	}
	return nil
}

// LastBlock returns the block that holds a file's last byte, or nil for an empty file.
func (h *FileSystem) LastBlock(ctx context.Context, file *rpc.Attr) (last *Block, err error) {
	err = h.Blocks(ctx, file, max(file.Size, 1)-1, 1, func(block Block) error {
		last = &block
		return nil
	})
	return last, err
}

// blocksOf returns the extents and holes of a layout that the namenode gave for an offset.
func blocksOf(layout *rpc.Layout, offset uint64) (blocks []Block) {
	holeUntil := func(end uint64) {
		if offset < end {
			blocks = append(blocks, Block{Offset: offset, Length: end - offset})
		}
	}
	for i, extent := range layout.Extents {
		holeUntil(extent.Offset)
		blocks = append(blocks, Block{extent.Offset, extent.Length, extent.Block, layout.Locations[i].Holders})
		offset = extent.End()
	}
	holeUntil(layout.End)
	return blocks
}
