package extents

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// file is a namenode's record of a file that lies in one endless block.
type file struct {
	t       *testing.T
	block   []byte
	extents []*rpc.Extent
	size    uint64
}

func (f *file) contents() []byte {
	data := make([]byte, f.size)
	for _, e := range f.extents {
		copy(data[e.Offset:e.End()], f.block[e.BlockOffset:])
		if crc.Sum(data[e.Offset:e.End()]) != e.Crc {
			f.t.Fatalf("%v has the wrong CRC", e)
		}
	}
	return data
}

func (f *file) commit(splices []*rpc.Splice, size uint64) {
	remove := func(start, end uint64) {
		f.extents = slices.DeleteFunc(f.extents, func(e *rpc.Extent) bool {
			overlaps := e.Offset < end && start < e.End()
			if overlaps && (e.Offset < start || end < e.End()) {
				f.t.Fatalf("%d to %d cuts %v", start, end, e)
			}
			return overlaps
		})
	}
	for _, splice := range splices {
		remove(splice.Start, splice.End)
		f.extents = append(f.extents, splice.Extents...)
	}
	remove(size, rpc.MaxFileSize)
	f.size = size
}

func TestSplicesMatchAModel(t *testing.T) {
	for seed := range uint64(300) {
		random, f := rand.New(rand.NewPCG(seed, 0)), &file{t: t}
		var want []byte
		var known Map
		resize := func(size int) { want = append(want[:min(size, len(want))], make([]byte, max(size-len(want), 0))...) }
		for range 20 {
			var writes []Extent
			for range random.IntN(5) {
				data := make([]byte, 1+random.IntN(40))
				for i := range data {
					data[i] = byte(random.Uint32())
				}
				offset := min(random.IntN(2*len(want)+1), len(want)+random.IntN(2)*5)
				writes = append(writes, Extent{Offset: uint64(offset), Length: uint64(len(data)), Block: 1, BlockOffset: uint64(len(f.block)), CRC: crc.Sum(data), Data: data})
				f.block = append(f.block, data...)
				resize(max(len(want), offset+len(data)))
				copy(want[offset:], data)
			}
			if random.IntN(4) == 0 {
				resize(random.IntN(len(want) + 20))
			}
			old := f.contents()
			splices, err := Committed{
				Size: f.size,
				At: func(offset uint64) (Extent, error) {
					extent, ok := known.At(offset)
					if !ok {
						t.Fatalf("offset %d is not known", offset)
					}
					return extent, nil
				},
				Guess: func(parts []*Extent) {
					for _, part := range parts {
						right := crc.Sum(old[part.Offset:part.End()])
						part.CRC = []uint32{0, random.Uint32(), right, right, right, right}[random.IntN(6)]
					}
				},
				Sum: func(start, end uint64) (uint32, error) { return crc.Sum(old[start:end]), nil },
			}.Splices(writes, uint64(len(want)))
			if err != nil {
				t.Fatal(err)
			}
			known.Apply(splices, f.size, uint64(len(want)), func(*rpc.Extent) *rpc.Location { return nil })
			f.commit(splices, uint64(len(want)))
			if !bytes.Equal(f.contents(), want) {
				t.Fatalf("seed %d: wrong contents after %v", seed, splices)
			}
		}
	}
}

func TestSplittingReadsOnlyTheShortSide(t *testing.T) {
	const size = 2 << 30
	for _, offset := range []uint64{100, size - 101} {
		read := uint64(0)
		splices, err := Committed{
			Size:  size,
			Guess: func([]*Extent) {},
			At:    func(uint64) (Extent, error) { return Extent{Length: size, Block: 1, CRC: crc.Zeros(size)}, nil },
			Sum: func(start, end uint64) (uint32, error) {
				read += end - start
				return crc.Zeros(end - start), nil
			},
		}.Splices([]Extent{{Offset: offset, Length: 1, Block: 2, CRC: crc.Zeros(1), Data: []byte{0}}}, size)
		if err != nil || read != 101 || len(splices) != 1 || len(splices[0].Extents) != 3 {
			t.Fatalf("read %d bytes for %v: %v", read, splices, err)
		}
		for _, e := range splices[0].Extents {
			if e.Crc != crc.Zeros(e.Length) {
				t.Fatalf("%v has the wrong CRC", e)
			}
		}
	}
}
