package openfile

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"dfs/rpc"
)

// WriteMapped writes pages that the kernel sends back from a shared mapping. It is too late
// to refuse them, so the old contents go to the trash before other writers' bytes are changed.
func (d *Descriptor) WriteMapped(ctx context.Context, p []byte, offset int64) (int, error) {
	d.inode.noteMappedStore(ctx, byteRange{uint64(offset), uint64(offset) + uint64(len(p))})
	n, err := d.writeWhenFree(ctx, p, offset)
	if err == nil {
		return len(p), nil
	}
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	if ctx.Err() == nil { // this error goes to the kernel, so the program must get it from a later call
		d.err = cmp.Or(d.err, err)
		d.loss.store = d.loss.store || rpc.CodeOf(err).Errno() != syscall.EPERM // a protected file stays readable
	}
	return n, err
}

// writeWhenFree waits up to io_timeout for another client's lease. It frees changeLock
// between its tries, so that ordinary writes do not wait that long.
func (d *Descriptor) writeWhenFree(ctx context.Context, p []byte, offset int64) (int, error) {
	busy := d.inode.table.ioBackoff()
	busy.Start = time.Now()
	for {
		since := time.Now()
		_, n, err := d.write(ctx, p, offset, func(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error) {
			return d.checkMapped(ctx, p, offset, since)
		}, wholeWrite)
		if rpc.CodeOf(err) != rpc.Code_BUSY || d.failure() != nil {
			return n, err
		}
		d.inode.table.logger.Warn("a store through a mapping waits for another client to close the file", "inode", d.inode.key.inode)
		if err := busy.Wait(ctx, err); err != nil {
			return n, asError(err)
		}
	}
}

// checkMapped is the writeRule of a mapped write, which has been waiting since the given time.
func (d *Descriptor) checkMapped(ctx context.Context, p []byte, offset uint64, since time.Time) ([]byte, uint64, error) {
	n, canKeep := d.inode, d.inode.table.hasLevel(2)
	n.mu.Lock()
	size, protected, lost := n.size(), d.ownFrom, n.mayBeMappedUnderLostLock()
	forbidden := protectionError(n.attr, false) != nil
	switch {
	case forbidden:
		protected = size
	case !canKeep:
		protected = n.lowestFloor()
	case d.savedToTrash || n.overwrite:
		protected = 0
	}
	n.mu.Unlock()
	if lost {
		return nil, 0, errLockLost
	}
	p = p[:min(uint64(len(p)), size-min(offset, size))]
	old := min(uint64(len(p)), protected-min(offset, protected))
	same, err := n.contains(ctx, p[:old], offset)
	if err != nil || same {
		return p[old:], offset + old, err
	}
	onlyHoles, err := d.changesOnlyHoles(ctx, p[:old], offset)
	switch {
	case err != nil || onlyHoles || forbidden: // the caller refuses what is forbidden
		return p, offset, err
	case !canKeep:
		return nil, 0, overwriteError(offset)
	}
	if _, err := d.ensureWriter(ctx, rpc.Lease_TAIL, since); err != nil {
		return nil, 0, err
	}
	// The copy leaves out what the descriptor has added, as a linker does before it maps its output.
	n.mu.Lock()
	length := d.ownFrom
	n.mu.Unlock()
	return p, offset, d.keepContents(ctx, length)
}

// changesOnlyHoles says whether some bytes equal all those that the file holds in their place.
// The caller holds changeLock.
func (d *Descriptor) changesOnlyHoles(ctx context.Context, p []byte, offset uint64) (bool, error) {
	held, err := d.heldParts(ctx, offset, offset+uint64(len(p)))
	same := err == nil
	d.fills = same && len(held) == 0
	for i := 0; same && i < len(held); i++ {
		same, err = d.inode.contains(ctx, p[held[i].start-offset:held[i].end-offset], held[i].start)
	}
	return same, err
}

// mayMap says whether a shared mapping of the descriptor can be stored to.
func (d *Descriptor) mayMap() bool { return d.options.reads() && d.options.writes() }

// MayBeMapped says that of any descriptor of the file.
func (d *Descriptor) MayBeMapped() bool {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	return slices.ContainsFunc(d.inode.descriptors, (*Descriptor).mayMap)
}

// The kernel does not say through which descriptor bytes were stored, so the methods
// below look at all that could have mapped the file. Their callers hold mu.

func (n *inode) mayBeMappedUnderLostLock() bool {
	n.locks.markLost(n.table.session.ID())
	return slices.ContainsFunc(n.descriptors, func(d *Descriptor) bool { return d.lostLock && d.mayMap() })
}

func (n *inode) lowestFloor() uint64 {
	floor := n.size()
	for _, d := range n.descriptors {
		if d.options.writes() {
			floor = min(floor, d.floor)
		}
	}
	return floor
}
