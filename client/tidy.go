package client

import (
	"context"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

// A file that its writer left as mostly dead bytes, or in thousands of pieces, is
// written out again in the background. That takes the lease, so it goes in short
// spells, and stops for good if anyone else changes the file.
const (
	minDead   = 1 << 20
	maxBreaks = 1000
	// A spell ends well within the busyWait of another client's write, even if the
	// datanodes hang. A rest outlasts its busyPoll.
	spellTime  = time.Second
	spellLimit = 5 * time.Second
	restTime   = 3 * busyPoll
)

// noteCommit counts what a commit did to the file.
func (l *lease) noteCommit(writes []extents.Extent, commit *rpc.Commit, before, after *rpc.Attr) {
	stored := before.Stored
	for _, write := range writes {
		stored += write.Length
	}
	l.dead += stored - min(after.Stored, stored)
	for _, splice := range commit.Splices {
		l.extents += max(len(splice.Extents)-1, 0)
	}
	l.extents += max(len(commit.Splices)-1, 0)
}

// leftUntidy says whether the file is worth a closer look.
func (l *lease) leftUntidy(attr *rpc.Attr) bool {
	return !l.rewrite && attr.Stored > 0 && (l.dead > max(attr.Stored, minDead) || l.extents > maxBreaks)
}

// tidyLater needs mu.
func (n *inode) tidyLater(after *lease) {
	t, version := n.client.files, n.attr.Version
	if t.find(n.key) == nil {
		return
	}
	t.spawn(func() {
		defer n.drop()
		if err := n.tidy(after.ctx, version); err != nil {
			n.client.config.Logger.Debug("a fragmented file stays as it is", "inode", n.key.inode, "cause", err)
		}
	})
}

func (n *inode) tidy(ctx context.Context, version uint64) error {
	if err := sleep(ctx, restTime); err != nil {
		return err
	}
	if untidy, err := n.isUntidy(ctx); !untidy {
		return err
	}
	for offset := uint64(0); ; {
		var err error
		if offset, err = n.tidySpell(ctx, offset, &version); err != nil || offset == rpc.MaxFileSize {
			return err
		}
		if err := sleep(ctx, restTime); err != nil {
			return err
		}
	}
}

// isUntidy judges the file by its whole layout.
func (n *inode) isUntidy(ctx context.Context) (bool, error) {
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
		if previous = extent; !extent.IsHole() {
			live += extent.Length
		}
	}
	n.mu.Lock()
	blockSize := max(n.attr.BlockSize, 1)
	n.mu.Unlock()
	return used > live+max(live, minDead) || breaks > maxBreaks+live/blockSize, nil
}

// tidySpell writes the file out again from an offset, for a short while. It
// returns where to go on, or MaxFileSize.
func (n *inode) tidySpell(ctx context.Context, offset uint64, version *uint64) (uint64, error) {
	if err := n.takeTurn(ctx); err != nil {
		return 0, err
	}
	defer n.endTurn()
	ctx, cancel := context.WithTimeout(ctx, spellLimit)
	defer cancel()
	w, err := n.beginRewrite(ctx, *version)
	if err != nil {
		return 0, err
	}
	offset, err = w.copyOut(ctx, offset)
	_ = n.drain(context.Background()) // the writer ends with ctx
	n.mu.Lock()
	defer n.mu.Unlock()
	if *version = n.attr.Version; err == nil {
		err = w.err
	}
	if n.lease != nil {
		n.release()
	}
	return offset, err
}

func (n *inode) beginRewrite(ctx context.Context, version uint64) (*writer, error) {
	n.mu.Lock()
	inUse := n.lease != nil || n.writer != nil || n.held.Load()
	n.writing = !inUse
	n.mu.Unlock()
	if inUse {
		return nil, rpc.Errorf(rpc.Code_CONFLICT, "it is being written, or has been removed")
	}
	reply, err := n.ask(ctx, n.rewriteRequest(version))
	if err != nil {
		return nil, err
	}
	return n.begin(&lease{ctx: ctx, rewrite: true}, reply)
}

func (n *inode) rewriteRequest(version uint64) *rpc.Request {
	request := n.leaseRequest(rpc.Lease_FRESH)
	request.GetLease().RewriteVersion = &version
	return request
}

// copyOut writes the file's own bytes over themselves, and leaves its holes.
func (w *writer) copyOut(ctx context.Context, offset uint64) (uint64, error) {
	n, buffer := w.inode, memory.Unlimited(memory.MaxBuffer)
	defer buffer.Free()
	for start := time.Now(); time.Since(start) < spellTime; {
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
