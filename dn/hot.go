package dn

import (
	"cmp"
	"slices"
	"sync"

	"dfs/rpc"
)

const (
	maxBlockReaders = 1 << 16
	maxHotBlocks    = 256
)

// hotBlocks counts the clients that have read each block since the last heartbeat.
type hotBlocks struct {
	mu      sync.Mutex // guards both maps
	seen    map[blockReader]struct{}
	readers map[uint64]uint32 // by block
}

type blockReader struct{ block, reader uint64 }

// note counts a read, and returns how many clients the block has had.
func (h *hotBlocks) note(block, reader uint64) uint32 {
	if reader == 0 {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seen == nil {
		h.seen, h.readers = map[blockReader]struct{}{}, map[uint64]uint32{}
	}
	if _, counted := h.seen[blockReader{block, reader}]; !counted && len(h.seen) < maxBlockReaders {
		h.seen[blockReader{block, reader}] = struct{}{}
		h.readers[block]++
	}
	return h.readers[block]
}

// take returns the blocks with the most clients, and starts a new count.
func (h *hotBlocks) take() []*rpc.HotBlock {
	h.mu.Lock()
	readers := h.readers
	h.seen, h.readers = nil, nil
	h.mu.Unlock()
	var hot []*rpc.HotBlock
	for block, count := range readers {
		if count > 1 {
			hot = append(hot, &rpc.HotBlock{Block: block, Readers: count})
		}
	}
	slices.SortFunc(hot, func(a, b *rpc.HotBlock) int { return cmp.Compare(b.GetReaders(), a.GetReaders()) })
	return hot[:min(len(hot), maxHotBlocks)]
}
