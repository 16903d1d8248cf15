package openfile

import (
	"context"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/internal/retry"
	"dfs/rpc"
)

// freshTime is how long an open file is read without asking whether it has changed.
const freshTime = time.Second

// A locator says where a file's bytes from start, up to end at most, are: in
// memory, in a block or in a hole. The extent is empty at the end of the file. It
// returns false if the layout there must be fetched. The caller holds inode.mu.
type locator func(start, end uint64) (extents.Extent, bool)

// committedAt is the locator of the file as of its last commit.
func (n *inode) committedAt(start, end uint64) (extents.Extent, bool) {
	if start >= n.attr.Size {
		return extents.Extent{}, true
	}
	extent, known := n.layout.At(start)
	if !known || (extent.Block != 0 && extent.Location == nil) {
		return extents.Extent{}, false
	}
	return extent.Slice(start, min(end, extent.End(), n.attr.Size)), true
}

// currentAt is the locator of the file with this client's uncommitted changes.
func (n *inode) currentAt(start, end uint64) (extents.Extent, bool) {
	if start >= n.size() {
		return extents.Extent{}, true
	}
	extent, pending := n.queue.At(start, min(end, n.size()))
	if pending || start >= n.attr.Size {
		return extent, true
	}
	return n.committedAt(start, extent.End())
}

// refresh finds out whether the file has changed.
func (n *inode) refresh(ctx context.Context) error {
	return n.query(ctx, n.table.doCached, statRequest(n.ref()))
}

// fetchLayout gets the extents from an offset on, with fresh holders and tokens.
func (n *inode) fetchLayout(ctx context.Context, offset uint64) error {
	n.mu.Lock()
	open := &rpc.Open{Ref: n.ref(), Offset: offset, MaxExtents: n.layout.Wanted(offset)}
	n.mu.Unlock()
	return n.query(ctx, n.table.doAndRefresh, &rpc.Request{Op: &rpc.Request_Open{Open: open}})
}

func (n *inode) query(ctx context.Context, do func(context.Context, *rpc.Request) (*rpc.Reply, error), request *rpc.Request) error {
	n.mu.Lock()
	known := n.attr.Version
	n.mu.Unlock()
	reply, err := do(ctx, request)
	if err != nil {
		return err
	}
	if reply.Attr.Version < known {
		return rpc.Errorf(rpc.Code_STALE, "the cluster was restored to an older state of the file: open it again")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.update(reply.Attr, reply.Layout)
	if len(reply.Layout.GetLocations()) < len(reply.Layout.GetExtents()) {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the file's permissions no longer let this user read it")
	}
	return nil
}

// read reads at least one byte into p, or none at the end of the file. It waits
// for holders that are down.
func (n *inode) read(ctx context.Context, p []byte, offset uint64, locate locator) (int, error) {
	var backoff retry.Backoff
	for {
		n.mu.Lock()
		extent, known := locate(offset, offset+uint64(len(p)))
		copy(p, extent.Data)
		n.mu.Unlock()
		if known && extent.Block == 0 {
			if extent.IsHole() {
				clear(p[:extent.Length])
			}
			return int(extent.Length), nil
		}
		if known {
			if backoff.Start.IsZero() && n.table.prefetch.Read(ctx, extent, p[:extent.Length]) {
				return int(extent.Length), nil
			}
			got, err := n.table.datanodes.Read(ctx, extent, p[:extent.Length])
			if err == nil {
				return got, nil
			}
			if backoff.Start.IsZero() {
				backoff = n.table.ioBackoff()
			} else if rpc.CodeOf(err) == rpc.Code_CORRUPT { // even with the latest holders
				return 0, err
			}
			if err := backoff.Wait(ctx, err); err != nil {
				return 0, err
			}
		}
		if err := n.fetchLayout(ctx, offset); err != nil {
			return 0, err
		}
	}
}

// beginRead returns how many of the wanted bytes the file has. If it seems to have fewer
// than needed, beginRead first asks the namenode whether the file has grown.
func (d *Descriptor) beginRead(ctx context.Context, offset int64, wanted, needed int) (int, error) {
	if offset < 0 || wanted < 0 {
		return 0, ErrNegative
	}
	if err := d.CheckLocks(ctx); err != nil {
		return 0, err
	}
	n := d.inode
	available := func() int { return int(min(uint64(wanted), n.size()-min(uint64(offset), n.size()))) }
	n.mu.Lock()
	err, length := d.checkUsable(d.options.reads(), "reading"), available()
	mayBeStale := n.writer == nil && (length < min(needed, wanted) || time.Since(n.checked) > freshTime)
	n.mu.Unlock()
	if err != nil || !mayBeStale {
		return length, err
	}
	if err := n.refresh(ctx); err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return available(), nil
}

// endRead fails if what was just read would mislead. After a lost lock, the bytes may be those of
// its next holder. After a lost write, they may be the ones that the program thinks it has replaced.
func (d *Descriptor) endRead() error {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	_, err := d.lockSessionLocked()
	if err == nil && d.loss.happened() {
		return rpc.Errorf(rpc.Code_IO, "bytes that this descriptor wrote are lost, so open the file again: %v", d.err)
	}
	return err
}

// Read fills p, unless the file ends first. If the file seems to end within `needed` bytes,
// Read first asks the namenode whether it has grown.
func (d *Descriptor) Read(ctx context.Context, p []byte, offset int64, needed int) (done int, err error) {
	length, err := d.beginRead(ctx, offset, len(p), needed)
	for err == nil && done < length {
		part, at := p[done:min(length, done+memory.MaxBuffer)], uint64(offset)+uint64(done)
		d.noteRead(at, len(part))
		var got int
		got, err = d.fill(ctx, part, at)
		done += got
		if got < len(part) {
			break
		}
	}
	if lost := d.endRead(); lost != nil {
		return 0, lost
	}
	return done, asError(err)
}

func (d *Descriptor) fill(ctx context.Context, p []byte, offset uint64) (done int, err error) {
	for got := -1; got != 0 && err == nil && done < len(p); done += got {
		if data, page := d.readAhead.borrow(ctx, offset+uint64(done), len(p)-done); page != nil {
			got = copy(p[done:], data)
			page.release()
			continue
		}
		got, err = d.inode.read(ctx, p[done:], offset+uint64(done), d.inode.currentAt)
	}
	return done, err
}

// SeekExtent returns the first offset, from the given one on, that is in a hole or else that
// is not. The file's end counts as a hole. It fails with NO_DATA if there is no such offset.
func (d *Descriptor) SeekExtent(ctx context.Context, offset int64, hole bool) (int64, error) {
	found, err := d.seekExtent(ctx, offset, hole)
	if lost := d.endRead(); lost != nil {
		return 0, lost
	}
	return found, err
}

func (d *Descriptor) seekExtent(ctx context.Context, offset int64, hole bool) (int64, error) {
	n := d.inode
	n.mu.Lock()
	err := d.checkUsable(true, "")
	mayBeStale := uint64(offset) >= n.size() || time.Since(n.checked) > freshTime
	n.mu.Unlock()
	if err == nil && mayBeStale {
		err = n.refresh(ctx)
	}
	for at := uint64(offset); err == nil; {
		var extent extents.Extent
		extent, err = n.extentAt(ctx, at, n.currentAt)
		switch {
		case err != nil:
		case extent.Length == 0 && (!hole || at == uint64(offset)):
			err = &rpc.Error{Code: rpc.Code_NO_DATA}
		case extent.IsHole() == hole:
			return int64(at), nil
		default:
			at = extent.End()
		}
	}
	return 0, asError(err)
}

// extentAt locates the bytes from an offset on. The extent's Data must not be read, as mu is not held.
func (n *inode) extentAt(ctx context.Context, offset uint64, locate locator) (extents.Extent, error) {
	// A user who may not read the file is refused the holders, but still learns the extents. A commit needs no more.
	for err := error(nil); ; err = n.fetchLayout(ctx, offset) {
		n.mu.Lock()
		extent, known := locate(offset, rpc.MaxFileSize)
		n.mu.Unlock()
		if known {
			return extent, nil
		}
		if err != nil {
			return extent, err
		}
	}
}
