package openfile

import (
	"context"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/internal/retry"
	"dfs/rpc"
)

// A file that its writer left as mostly dead bytes, or in thousands of extents, is
// written again in the background. That needs the lease, so it is done in short rounds.
// It stops for good if anyone else changes the file.
const (
	minDead   = 1 << 20
	maxBreaks = 1000
	// A round ends well within the busyWait of another client's write, even if the
	// datanodes hang. The pause between rounds is longer than that client's busyPoll.
	roundTime  = time.Second
	roundLimit = 5 * time.Second
	roundPause = 3 * busyPoll
)

// fragmentation counts what the commits under one lease did to a file.
type fragmentation struct {
	dead    uint64 // bytes that were stored and then dropped
	extents int    // that were added
}

func (g *fragmentation) noteCommit(writes []extents.Extent, commit *rpc.Commit, before, after *rpc.Attr) {
	stored := before.Stored
	for _, write := range writes {
		stored += write.Length
	}
	g.dead += stored - min(after.Stored, stored)
	for _, splice := range commit.Splices {
		g.extents += max(len(splice.Extents)-1, 0)
	}
	g.extents += max(len(commit.Splices)-1, 0)
}

// isHigh says whether the file's whole layout is worth examining.
func (g *fragmentation) isHigh(attr *rpc.Attr) bool {
	return attr.Stored > 0 && (g.dead > max(attr.Stored, minDead) || g.extents > maxBreaks)
}

// defragmentLater starts a defragmentation in the background. The caller holds mu.
func (n *inode) defragmentLater(ctx context.Context) {
	t, version := n.table, n.attr.Version
	if t.find(n.key) == nil {
		return
	}
	t.workers.spawn(func() {
		defer n.unref()
		if err := n.defragment(ctx, version); err != nil {
			n.table.logger.Debug("a fragmented file stays as it is", "inode", n.key.inode, "cause", err)
		}
	})
}

func (n *inode) defragment(ctx context.Context, version uint64) error {
	if err := retry.Sleep(ctx, roundPause); err != nil {
		return err
	}
	if fragmented, err := n.isFragmented(ctx); !fragmented {
		return err
	}
	for offset := uint64(0); ; {
		var err error
		offset, err = n.defragmentRound(ctx, offset, &version)
		if err != nil || offset == rpc.MaxFileSize {
			return err
		}
		if err := retry.Sleep(ctx, roundPause); err != nil {
			return err
		}
	}
}

// isFragmented judges the file by its whole layout.
func (n *inode) isFragmented(ctx context.Context) (bool, error) {
	var live, used, breaks uint64
	var previous extents.Extent
	seen := map[uint64]bool{}
	for {
		extent, err := n.extentAt(ctx, previous.End(), n.committedAt)
		if err != nil {
			return false, err
		}
		if extent.Length == 0 {
			break
		}
		if !extent.IsHole() && !previous.IsHole() {
			breaks++
		}
		if !extent.IsHole() && !seen[extent.Block] {
			seen[extent.Block], used = true, used+extent.Location.BlockLength
		}
		if !extent.IsHole() {
			live += extent.Length
		}
		previous = extent
	}
	n.mu.Lock()
	blockSize := max(n.attr.BlockSize, 1)
	n.mu.Unlock()
	return used > live+max(live, minDead) || breaks > maxBreaks+live/blockSize, nil
}

// defragmentRound writes the file again from an offset, for roundTime. It
// returns where to continue, or MaxFileSize.
func (n *inode) defragmentRound(ctx context.Context, offset uint64, version *uint64) (uint64, error) {
	if err := n.lockChanges(ctx); err != nil {
		return 0, err
	}
	defer n.unlockChanges()
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	w, err := n.beginRewrite(ctx, *version)
	if err != nil {
		return 0, err
	}
	offset, err = w.rewriteFrom(ctx, offset)
	_ = n.stopWriter(context.Background()) // the writer ends with ctx
	n.mu.Lock()
	defer n.mu.Unlock()
	*version = n.attr.Version
	if err == nil {
		err = w.progress.err
	}
	if n.lease != nil {
		n.releaseLease()
	}
	return offset, err
}

func (n *inode) beginRewrite(ctx context.Context, version uint64) (*writer, error) {
	n.mu.Lock()
	inUse := n.lease != nil || n.writer != nil || n.held.Load()
	n.changing = !inUse
	n.mu.Unlock()
	if inUse {
		return nil, rpc.Errorf(rpc.Code_CONFLICT, "it is being written, or has been removed")
	}
	reply, err := n.requestLease(ctx, n.rewriteRequest(version))
	if err != nil {
		return nil, err
	}
	return n.useLease(&lease{ctx: ctx, defragments: true}, reply)
}

func (n *inode) rewriteRequest(version uint64) *rpc.Request {
	request := n.leaseRequest(rpc.Lease_FRESH)
	request.GetLease().RewriteVersion = &version
	return request
}

// rewriteFrom writes the file's own bytes over themselves, and leaves its holes.
func (w *writer) rewriteFrom(ctx context.Context, offset uint64) (uint64, error) {
	n, buffer := w.inode, memory.Unlimited(memory.MaxBuffer)
	defer buffer.Free()
	for start := time.Now(); time.Since(start) < roundTime; {
		extent, err := n.extentAt(ctx, offset, n.currentAt)
		switch {
		case err != nil:
			return 0, err
		case extent.Length == 0:
			return rpc.MaxFileSize, nil
		case extent.IsHole():
			offset = extent.End()
			continue
		}
		got, err := n.read(ctx, buffer.Bytes[:min(extent.Length, memory.MaxBuffer)], offset, n.currentAt)
		if err != nil {
			return 0, err
		}
		if _, err := w.add(ctx, nil, buffer.Bytes[:got], offset, start); err != nil {
			return 0, err
		}
		offset += uint64(got)
	}
	return offset, nil
}
