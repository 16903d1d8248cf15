package client

import (
	"context"
	"io"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

// freshTime is how long an open file is read without asking whether it has changed.
const freshTime = time.Second

// A locator says where a file's bytes from start, up to end at most, are: in
// memory, in a block or in a hole. The extent is empty at the end of the file. It
// returns false if the layout there must be fetched. It needs the inode's lock.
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

// currentAt is the locator of the file as this client has left it.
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
func (n *inode) refresh(ctx context.Context) error { return n.query(ctx, statRequest(n.ref())) }

// fetchLayout gets the extents from an offset on, with fresh holders and tokens.
func (n *inode) fetchLayout(ctx context.Context, offset uint64) error {
	return n.query(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: n.ref(), Offset: offset}}})
}

func (n *inode) query(ctx context.Context, request *rpc.Request) error {
	n.mu.Lock()
	known := n.attr.Version
	n.mu.Unlock()
	reply, err := n.client.Do(ctx, request)
	if err != nil {
		return err
	}
	if len(reply.Layout.GetLocations()) < len(reply.Layout.GetExtents()) {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the file's permissions no longer let this user read it")
	}
	if reply.Attr.Version < known {
		return rpc.Errorf(rpc.Code_STALE, "the cluster was restored to an older state of the file: open it again")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.learn(reply.Attr, reply.Layout)
	return nil
}

// read reads at least one byte into p, or none at the end of the file. It waits
// for holders that are down.
func (n *inode) read(ctx context.Context, p []byte, offset uint64, locate locator) (int, error) {
	var retry backoff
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
			got, err := n.client.files.datanodes.Read(ctx, extent, p[:extent.Length])
			if err == nil {
				return got, nil
			}
			if retry == (backoff{}) {
				retry = n.client.ioBackoff()
			} else if rpc.CodeOf(err) == rpc.Code_CORRUPT { // even with the latest holders
				return 0, err
			}
			if err := retry.wait(ctx, err); err != nil {
				return 0, err
			}
		}
		if err := n.fetchLayout(ctx, offset); err != nil {
			return 0, err
		}
	}
}

// beginRead returns how many of the wanted bytes the file has. It asks the
// namenode before it settles for fewer than needed.
func (f *File) beginRead(ctx context.Context, offset int64, wanted, needed int) (int, error) {
	if offset < 0 || wanted < 0 {
		return 0, errNegative
	}
	if err := f.CheckLocks(ctx); err != nil {
		return 0, err
	}
	n := f.inode
	available := func() int { return int(min(uint64(wanted), n.size()-min(uint64(offset), n.size()))) }
	n.mu.Lock()
	err, length := f.usable(f.options.reads(), "reading"), available()
	doubtful := n.writer == nil && (length < min(needed, wanted) || time.Since(n.checked) > freshTime)
	n.mu.Unlock()
	if err != nil || !doubtful {
		return length, err
	}
	if err := n.refresh(ctx); err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return available(), nil
}

// read fills p, unless the file ends first. See beginRead for needed.
func (f *File) read(ctx context.Context, p []byte, offset int64, needed int) (done int, err error) {
	length, err := f.beginRead(ctx, offset, len(p), needed)
	for err == nil && done < length {
		part, at := p[done:min(length, done+memory.MaxBuffer)], uint64(offset)+uint64(done)
		f.readAhead(at, len(part))
		var got int
		got, err = f.fill(ctx, part, at)
		if done += got; got < len(part) {
			break
		}
	}
	if lost := f.unlessLockLost(nil); lost != nil { // the bytes may be those of the lock's next holder
		return 0, lost
	}
	return done, asError(err)
}

func (f *File) fill(ctx context.Context, p []byte, offset uint64) (done int, err error) {
	for got := -1; got != 0 && err == nil && done < len(p); done += got {
		if data, page := f.borrow(ctx, offset+uint64(done), len(p)-done); page != nil {
			got = copy(p[done:], data)
			page.release()
			continue
		}
		got, err = f.inode.read(ctx, p[done:], offset+uint64(done), f.inode.currentAt)
	}
	return done, err
}

// ReadAtContext is ReadAt with a context. It returns io.EOF if the file ends before p is full.
func (f *File) ReadAtContext(ctx context.Context, p []byte, offset int64) (int, error) {
	n, err := f.read(ctx, p, offset, len(p))
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, err
}

// SeekData returns the first offset from the given one that is not in a hole, or NO_DATA.
func (f *File) SeekData(ctx context.Context, offset int64) (int64, error) {
	return f.seekExtent(ctx, offset, false)
}

// SeekHole returns the first offset from the given one that is in a hole or is
// the file's end. It fails with NO_DATA from the end on.
func (f *File) SeekHole(ctx context.Context, offset int64) (int64, error) {
	return f.seekExtent(ctx, offset, true)
}

func (f *File) seekExtent(ctx context.Context, offset int64, hole bool) (int64, error) {
	n := f.inode
	n.mu.Lock()
	err := f.usable(true, "")
	doubtful := uint64(offset) >= n.size() || time.Since(n.checked) > freshTime
	n.mu.Unlock()
	if err == nil && doubtful {
		err = n.refresh(ctx)
	}
	for at := uint64(offset); err == nil; {
		var extent extents.Extent
		switch extent, err = n.extentAt(ctx, at, n.currentAt); {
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

// extentAt locates the bytes from an offset on. The extent's Data is not to be read.
func (n *inode) extentAt(ctx context.Context, offset uint64, locate locator) (extents.Extent, error) {
	for {
		n.mu.Lock()
		extent, known := locate(offset, rpc.MaxFileSize)
		n.mu.Unlock()
		if known {
			return extent, nil
		}
		if err := n.fetchLayout(ctx, offset); err != nil {
			return extent, err
		}
	}
}
