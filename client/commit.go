package client

import (
	"context"
	"slices"
	"time"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/extents"
	"dfs/client/internal/pending"
	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// checkpoint is a commit in the making: it waits for the datanodes to sync all
// that was sent up to some batch, and then tells the namenode. A writer has one
// at a time.
type checkpoint struct {
	last    uint64 // batch
	writes  []extents.Extent
	marks   []mark
	release bool

	done      chan struct{} // for one in the background
	committed bool
	err       error // a fault can come with a commit, if enough of a chain was left
}

// mark is how far a block had got at a checkpoint.
type mark struct {
	block  *block
	stream datanodes.Exchange // nil if there is nothing to wait for
	ended  bool
	update *rpc.BlockUpdate
}

func (c *checkpoint) ended() bool { return c != nil && wake.Closed(c.done) }

// checkpoint commits all that has been sent.
func (w *writer) checkpoint(kind commitKind) error {
	if err := w.join(); err != nil {
		return err
	}
	c := &checkpoint{last: w.sent, writes: w.writes, release: kind == releasing}
	for _, b := range w.blocks {
		// A sync that was asked for and is not yet committed is this checkpoint's own.
		covered := b.ended || (b.asked && kind == inBackground)
		if b.stream != nil && !covered {
			if err := w.sendPacket(b, &rpc.Packet{Offset: b.sent, Sync: true, Last: kind >= inLine}); err != nil {
				return err
			}
		}
		update := &rpc.BlockUpdate{Block: b.grant.Block, Length: b.sent}
		if kind >= closing || b.sent == b.grant.Limit {
			update.Next = rpc.BlockUpdate_CLOSE
		}
		c.marks = append(c.marks, mark{b, b.stream, b.ended, update})
		b.asked = false
	}
	w.covered, w.writes, w.checkpointed = w.sent, nil, time.Now()
	if kind != inBackground {
		c.err = w.settle(c)
		return w.conclude(c)
	}
	c.done, w.settling = make(chan struct{}), c
	go func() {
		if c.err = w.settle(c); c.err != nil {
			for _, m := range c.marks {
				if m.stream != nil {
					m.stream.Abort()
				}
			}
		}
		close(c.done)
		w.rouse()
	}()
	return nil
}

// join waits for the checkpoint in the background, if there is one.
func (w *writer) join() error {
	c := w.settling
	if c == nil {
		return nil
	}
	<-c.done
	w.settling = nil
	return w.conclude(c)
}

// conclude forgets the exchanges and the blocks that a checkpoint ended.
func (w *writer) conclude(c *checkpoint) error {
	if !c.committed {
		return c.err
	}
	w.retry = w.inode.client.ioBackoff()
	for _, m := range c.marks {
		m.block.committed = m.update.Length
		if m.ended {
			m.block.stream, m.block.ended = nil, false
		}
		if m.update.Next != rpc.BlockUpdate_STAY_OPEN {
			w.blocks = slices.DeleteFunc(w.blocks, func(b *block) bool { return b == m.block })
		}
	}
	return c.err
}

// settle does the work of a checkpoint. It touches nothing of the driver's.
func (w *writer) settle(c *checkpoint) (fault error) {
	commit := &rpc.Commit{Inode: w.inode.key.inode, Release: c.release}
	for _, m := range c.marks {
		if m.stream != nil {
			holders, err := m.stream.Await(m.update.Length, m.ended)
			if err != nil && len(holders) < max(int(m.block.grant.Required), 1) {
				return err
			}
			if m.update.Holders = holders; err != nil {
				m.update.Next, fault = rpc.BlockUpdate_SEAL, err
			}
		}
		commit.Blocks = append(commit.Blocks, m.update)
	}
	if err := w.commit(c, commit); err != nil {
		return err
	}
	c.committed = true
	return fault
}

// commit completes a commit with the checkpoint's batches, and makes it.
func (w *writer) commit(c *checkpoint, commit *rpc.Commit) (err error) {
	n, ctx := w.inode, withinSession(w.lease.ctx, w.session)
	var batches []*pending.Batch
	n.mu.Lock()
	before := n.attr
	for number := n.queue.Gone() + 1; number <= c.last; number++ {
		batches = append(batches, n.queue.Get(number))
	}
	n.mu.Unlock()

	commit.Size = new(batches[len(batches)-1].Size)
	if commit.Splices, err = n.committed(ctx, before.Size).Splices(c.writes, *commit.Size); err != nil {
		return err
	}
	request := commitRequest(commit)
	commit.Change, request.Caller = mergeChanges(batches)
	reply, err := n.client.start(ctx, request).wait(ctx)
	if code := rpc.CodeOf(err); commit.Change != nil && (code == rpc.Code_NOT_PERMITTED || code == rpc.Code_ACCESS_DENIED) {
		n.client.config.Logger.Warn("a file keeps its bytes but not its new attributes", "inode", n.key.inode, "cause", err)
		plain := &rpc.Commit{Inode: commit.Inode, Blocks: commit.Blocks, Splices: commit.Splices, Size: commit.Size, Release: commit.Release}
		reply, err = n.client.start(ctx, commitRequest(plain)).wait(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	w.apply(c, commit, before, reply)
	return nil
}

// apply moves committed batches from the queue to the layout. It needs mu.
func (w *writer) apply(c *checkpoint, commit *rpc.Commit, before *rpc.Attr, reply *rpc.Reply) {
	n := w.inode
	if n.attr.Version == before.Version { // if not, a reader has already heard of this commit
		n.layout.Apply(commit.Splices, before.Size, reply.Attr.Size)
		n.attr = reply.Attr
	}
	n.learn(reply.Attr, nil)
	n.floorsAt = reply.Attr.Version
	n.queue.Drop(c.last)
	w.active = time.Now()
	w.lease.noteLimits(reply)
	w.lease.noteCommit(c.writes, commit, before, reply.Attr)
	if c.release {
		n.released()
	}
	w.announce()
}

// committed returns the file without its queue. It stays so while the lease is
// held and no commit is under way.
func (n *inode) committed(ctx context.Context, size uint64) extents.Committed {
	whole := func(offset, _ uint64) (extents.Extent, bool) {
		extent, known := n.layout.At(offset)
		return extent, known || offset >= n.attr.Size
	}
	at := func(offset uint64) (extents.Extent, error) { return n.extentAt(ctx, offset, whole) }
	sum := func(start, end uint64) (sum uint32, err error) {
		buffer := n.client.files.memory.Now(int(min(end-start, 256<<10)))
		defer buffer.Free()
		for start < end {
			got, err := n.read(ctx, buffer.Bytes[:min(end-start, uint64(len(buffer.Bytes)))], start, n.committedAt)
			if err != nil {
				return 0, err
			}
			if got == 0 {
				return 0, errExpired
			}
			sum, start = crc.Update(sum, buffer.Bytes[:got]), start+uint64(got)
		}
		return sum, nil
	}
	return extents.Committed{Size: size, At: at, Sum: sum}
}
