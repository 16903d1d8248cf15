// Package erasure cuts a block into Reed-Solomon shards, and reads it back from
// whichever of them remain. It does no I/O of its own.
//
// Shards are numbered from 1, and 0 means the block itself. The data shards are
// consecutive pieces of the block, each rpc.Coding.ShardLength long, with zeros past
// its end. Byte N of a parity shard depends only on byte N of each data shard, so
// any range can be coded alone. Parity is an on-disk format: the code is over GF(2^8)
// with the polynomial 0x11d, and its matrix is the Vandermonde matrix (row r, column
// c is r^c, from 0) multiplied by the inverse of its top square.
package erasure

import (
	"context"
	"iter"
	"sync"

	"github.com/klauspost/reedsolomon"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// Window is how much of each shard is coded at a time. It is a whole number of chunks.
const Window = 256 << 10

// Fetch fills buffer with verified bytes from an offset of a shard, or fails. It
// must not touch buffer after it returns.
type Fetch func(ctx context.Context, shard uint32, offset uint64, buffer []byte) error

// Block is the shape of a coded block. It is safe for concurrent use.
type Block struct {
	coder               reedsolomon.Encoder
	data, shards        int
	length, shardLength uint64
}

// coders has a reedsolomon.Encoder for each policy that has been used, by name.
var coders sync.Map

// NewBlock describes a block of the given length. It is cheap.
func NewBlock(coding *rpc.Coding, length uint64) (*Block, error) {
	name := coding.Name()
	coder, ok := coders.Load(name)
	if !ok {
		if known, _ := rpc.ParseCoding(name); known == nil {
			return nil, rpc.Errorf(rpc.Code_INVALID, "%s is not an erasure coding that this dfs knows", name)
		}
		var err error
		if coder, err = reedsolomon.New(int(coding.Data), int(coding.Parity), reedsolomon.WithMaxGoroutines(1)); err != nil {
			return nil, err
		}
		coders.Store(name, coder)
	}
	return &Block{
		coder:       coder.(reedsolomon.Encoder),
		data:        int(coding.Data),
		shards:      coding.Shards(),
		length:      length,
		shardLength: coding.ShardLength(length),
	}, nil
}

// Length returns the length of a shard, or for 0, of the block.
func (b *Block) Length(shard uint32) uint64 {
	if shard == 0 {
		return b.length
	}
	return b.shardLength
}

// Range is part of a shard.
type Range struct {
	Shard          uint32
	Offset, Length uint64
}

// Ranges yields, in order, the parts of data shards that hold a range of the block.
// It stops at the block's end.
func (b *Block) Ranges(offset, length uint64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		start := min(offset, b.length)
		for at, end := start, start+min(length, b.length-start); at < end; {
			r := Range{Shard: uint32(at/b.shardLength) + 1, Offset: at % b.shardLength}
			r.Length = min(end-at, b.shardLength-r.Offset)
			if !yield(r) {
				return
			}
			at += r.Length
		}
	}
}

// filled returns how many bytes at the start of a shard are not padding.
func (b *Block) filled(shard uint32) uint64 {
	if int(shard) > b.data {
		return b.shardLength
	}
	return min(b.shardLength, b.length-min(b.length, uint64(shard-1)*b.shardLength))
}

// Encode makes all the shards, a window at a time and in order, and returns the
// CRC32C of each. It reads the block through fetch, as shard 0, one call at a time.
// write gets the bytes at one offset of every shard, shard 1 first, and must not
// keep or change them.
func (b *Block) Encode(ctx context.Context, fetch Fetch, write func(offset uint64, shards [][]byte) error) ([]uint32, error) {
	buffers := getWindows(b.shards)
	defer buffers.release()
	sums := make([]uint32, b.shards)
	for offset := uint64(0); offset < b.shardLength; offset += Window {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		shards := buffers.slices(int(min(Window, b.shardLength-offset)))
		for i, shard := range shards[:b.data] {
			start := uint64(i)*b.shardLength + offset
			n := min(uint64(len(shard)), b.length-min(start, b.length))
			clear(shard[n:])
			if n == 0 {
				continue
			}
			if err := fetch(ctx, 0, start, shard[:n]); err != nil {
				return nil, err
			}
		}
		if err := b.coder.Encode(shards); err != nil {
			return nil, err
		}
		for i, shard := range shards {
			sums[i] = crc.Update(sums[i], shard)
		}
		if err := write(offset, shards); err != nil {
			return nil, err
		}
	}
	return sums, nil
}

// windows is a pooled buffer for each shard.
type windows []*[Window]byte

var pool = sync.Pool{New: func() any { return new([Window]byte) }}

func getWindows(shards int) windows {
	w := make(windows, shards)
	for i := range w {
		w[i] = pool.Get().(*[Window]byte)
	}
	return w
}

func (w windows) release() {
	for _, buffer := range w {
		pool.Put(buffer)
	}
}

func (w windows) slices(length int) [][]byte {
	slices := make([][]byte, len(w))
	for i, buffer := range w {
		slices[i] = buffer[:length]
	}
	return slices
}
