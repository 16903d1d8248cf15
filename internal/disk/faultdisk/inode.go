package faultdisk

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
)

// block is a version of part of a file. It is never changed once stored. Nil is a hole.
type block [BlockSize]byte

// zeros is shared by all blocks that were written with zeros.
var zeros = new(block)

func (b *block) bytes() []byte {
	if b == nil {
		return zeros[:]
	}
	return b[:]
}

// with returns a version of b that has data at offset.
func (b *block) with(offset int64, data []byte) *block {
	if (b == nil || b == zeros) && bytes.Equal(data, zeros[:len(data)]) {
		return zeros
	}
	changed := new(block)
	copy(changed[:], b.bytes())
	copy(changed[offset:], data)
	return changed
}

// maxVersions bounds how many unsynced versions of a block are remembered.
const maxVersions = 16

// inode is a file or a directory, both as programs see it and as it is on the disk.
// Past a file's size, its blocks hold zeros.
type inode struct {
	names, durableNames map[string]*inode // nil for a file

	blocks, durableBlocks map[int64]*block
	size, durableSize     int64
	// The versions since the last sync, oldest first.
	dirtyBlocks map[int64][]*block
	dirtySizes  []int64

	allocated int64 // bytes in blocks
	opens     int
	removed   bool
}

func newDirectory() *inode {
	return &inode{names: map[string]*inode{}, durableNames: map[string]*inode{}}
}

func newFile() *inode {
	return &inode{blocks: map[int64]*block{}, durableBlocks: map[int64]*block{}, dirtyBlocks: map[int64][]*block{}}
}

func (n *inode) isDirectory() bool { return n.names != nil }

// walk visits n, then what is under it, in order.
func (n *inode) walk(path string, visit func(path string, n *inode)) {
	visit(path, n)
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		n.names[name].walk(filepath.Join(path, name), visit)
	}
}

func store(blocks map[int64]*block, index int64, b *block) {
	if b == nil {
		delete(blocks, index)
	} else {
		blocks[index] = b
	}
}

func (n *inode) setBlock(index int64, b *block) {
	store(n.blocks, index, b)
	n.allocated = int64(len(n.blocks)) * BlockSize
	versions := n.dirtyBlocks[index]
	if len(versions) == maxVersions {
		versions = slices.Delete(versions, maxVersions/2, maxVersions/2+1)
	}
	n.dirtyBlocks[index] = append(versions, b)
}

func (n *inode) setSize(size int64) {
	n.size, n.dirtySizes = size, append(n.dirtySizes, size)
}

func (n *inode) read(buffer []byte, offset int64) (done int) {
	buffer = buffer[:max(min(int64(len(buffer)), n.size-offset), 0)]
	for done < len(buffer) {
		at := offset + int64(done)
		done += copy(buffer[done:], n.blocks[at/BlockSize].bytes()[at%BlockSize:])
	}
	return done
}

// write writes as much as it can with room bytes of new blocks.
func (n *inode) write(data []byte, offset, room int64) (done int) {
	for done < len(data) {
		old := n.blocks[offset/BlockSize]
		if old == nil {
			if room -= BlockSize; room < 0 {
				break
			}
		}
		length := min(len(data)-done, int(BlockSize-offset%BlockSize))
		n.setBlock(offset/BlockSize, old.with(offset%BlockSize, data[done:done+length]))
		done, offset = done+length, offset+int64(length)
	}
	if done > 0 && offset > n.size {
		n.setSize(offset)
	}
	return done
}

func (n *inode) punch(start, end int64) {
	for index, b := range n.blocks {
		low, high := max(start-index*BlockSize, 0), min(end-index*BlockSize, BlockSize)
		if high-low == BlockSize {
			n.setBlock(index, nil)
		} else if low < high {
			n.setBlock(index, b.with(low, zeros[low:high]))
		}
	}
}

func (n *inode) truncate(size int64) {
	n.punch(size, max(n.size, size)+BlockSize)
	n.setSize(size)
}

func (n *inode) sync() {
	for index := range n.dirtyBlocks {
		store(n.durableBlocks, index, n.blocks[index])
	}
	clear(n.dirtyBlocks)
	n.durableSize, n.dirtySizes = n.size, nil
}

// writeBack puts on the disk whatever luck chooses of the dirty blocks, and calls them clean.
func (n *inode) writeBack(luck luck) {
	for _, index := range slices.Sorted(maps.Keys(n.dirtyBlocks)) {
		versions := append([]*block{n.durableBlocks[index]}, n.dirtyBlocks[index]...)
		b := versions[luck.pick(len(versions)-1)]
		if luck.tears() {
			b = new(block)
			for at := 0; at < BlockSize; at += SectorSize {
				copy(b[at:at+SectorSize], versions[luck.pick(len(versions)-1)].bytes()[at:])
			}
		}
		store(n.durableBlocks, index, b)
	}
	clear(n.dirtyBlocks)
}

// losePower leaves n with only what reached the disk.
func (n *inode) losePower(random *rand.Rand) {
	if n.isDirectory() {
		n.names = maps.Clone(n.durableNames)
		return
	}
	n.writeBack(newLuck(random))
	sizes := append([]int64{n.durableSize}, n.dirtySizes...)
	n.blocks, n.size = maps.Clone(n.durableBlocks), sizes[newLuck(random).pick(len(sizes)-1)]
	n.punch(n.size, 1<<62)
	n.sync()
	n.allocated = int64(len(n.blocks)) * BlockSize
}

func (n *inode) corrupt(index int64, random *rand.Rand) {
	garbage := slices.Clone(n.blocks[index].bytes()[:min(BlockSize, n.size-index*BlockSize)])
	for i := range garbage {
		garbage[i] ^= byte(1 + random.IntN(255))
	}
	n.setBlock(index, zeros.with(0, garbage))
	n.durableBlocks[index] = n.blocks[index]
	delete(n.dirtyBlocks, index)
}

// luck decides what a crash keeps. Keeping all, none, and all but a little are
// the cases that find most bugs, and independent coin tosses would never give them.
type luck struct {
	random *rand.Rand
	keep   float64 // the chance that the newest version survives
}

func newLuck(random *rand.Rand) luck {
	return luck{random, []float64{0, 0, 0.5, 0.5, 0.9, 1}[random.IntN(6)]}
}

// pick chooses among versions from 0, which is durable, to newest.
func (l luck) pick(newest int) int {
	switch {
	case l.keep == 0 || newest == 0:
		return 0
	case l.random.Float64() < l.keep:
		return newest
	}
	return l.random.IntN(newest)
}

func (l luck) tears() bool { return 0 < l.keep && l.keep < 1 && l.random.IntN(2) == 0 }
