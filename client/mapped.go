package client

import (
	"context"
	"slices"
	"time"

	"dfs/rpc"
)

// WriteMapped writes pages that the kernel sends back from a shared mapping. They
// never grow the file. It is too late to refuse them, so before the first that
// changes bytes which the descriptor did not add, the old contents go to the trash.
// A failure fails the descriptor's later flushes too.
func (f *File) WriteMapped(ctx context.Context, p []byte, offset int64) (int, error) {
	_, n, err := f.write(ctx, p, offset, f.placeMapped)
	if err == nil {
		return len(p), nil
	}
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	if f.err == nil && ctx.Err() == nil { // the program that stored the bytes is not the one being told
		f.err = err
	}
	return n, err
}

func (f *File) placeMapped(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error) {
	n, keeps := f.inode, f.inode.client.keepsContents()
	n.mu.Lock()
	size, guarded, lost := n.size(), f.ownFrom, n.mayBeMappedUnderLostLock()
	if !keeps {
		guarded = n.lowestFloor()
	} else if f.keptContents {
		guarded = 0
	}
	n.mu.Unlock()
	if lost {
		return nil, 0, errLockLost
	}
	p = p[:min(uint64(len(p)), size-min(offset, size))]
	old := min(uint64(len(p)), guarded-min(offset, guarded))
	same, err := n.holds(ctx, p[:old], offset)
	switch {
	case err != nil || same:
		return p[old:], offset + old, err
	case !keeps:
		return nil, 0, overwriting(offset, guarded)
	}
	if _, err := n.claim(ctx, rpc.Lease_TAIL, time.Now()); err != nil {
		return nil, 0, err
	}
	// The copy leaves out what the descriptor has added, as a linker does before it maps its output.
	n.mu.Lock()
	length := f.ownFrom
	n.mu.Unlock()
	return p, offset, f.keepContents(ctx, length)
}

// The kernel does not say through which descriptor bytes were stored, so the methods
// below look at all that could have mapped the file. They need mu.

func (n *inode) mayBeMappedUnderLostLock() bool {
	n.noteLostLocks()
	return slices.ContainsFunc(n.files, func(f *File) bool { return f.lostLock && f.options.reads() && f.options.writes() })
}

func (n *inode) lowestFloor() uint64 {
	floor := n.size()
	for _, f := range n.files {
		if f.options.writes() {
			floor = min(floor, f.floor)
		}
	}
	return floor
}
