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
// They wait for another client's writer for io_timeout, as the program may never hear
// of a failure. A failure fails the descriptor's later flushes too.
func (f *File) WriteMapped(ctx context.Context, p []byte, offset int64) (int, error) {
	n, err := f.writeWhenFree(ctx, p, offset)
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

// writeWhenFree gives up the file's turn between its tries, so that ordinary writes
// wait no longer than they otherwise would.
func (f *File) writeWhenFree(ctx context.Context, p []byte, offset int64) (int, error) {
	busy := f.inode.client.ioBackoff()
	busy.start = time.Now()
	for {
		since := time.Now()
		_, n, err := f.write(ctx, p, offset, func(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error) {
			return f.placeMapped(ctx, p, offset, since)
		})
		if rpc.CodeOf(err) != rpc.Code_BUSY || f.hasFailed() {
			return n, err
		}
		f.inode.client.config.Logger.Warn("a store through a mapping waits for another client to close the file", "inode", f.inode.key.inode)
		if err := busy.wait(ctx, err); err != nil {
			return n, asError(err)
		}
	}
}

func (f *File) hasFailed() bool {
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	return f.err != nil
}

// placeMapped is a placer, for a write that has been waiting since some time.
func (f *File) placeMapped(ctx context.Context, p []byte, offset uint64, since time.Time) ([]byte, uint64, error) {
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
	if _, err := n.claim(ctx, rpc.Lease_TAIL, since); err != nil {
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
