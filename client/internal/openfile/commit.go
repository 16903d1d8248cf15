package openfile

import (
	"context"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/extents"
	"dfs/client/internal/pending"
	"dfs/client/internal/session"
	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// commit is the work of committing all batches up to one.
type commit struct {
	lastBatch uint64
	writes    []extents.Extent
	syncs     []blockSync
	release   bool          // it also ends the lease
	done      chan struct{} // closed when one in the background has its result

	// The result. If a datanode failed but enough others synced, both are set.
	made bool
	err  error
}

// committer makes a writer's commits, one at a time. It waits for the datanodes to sync,
// tells the namenode, and moves the batches from the inode's queue to its layout.
type committer struct {
	inode      *inode
	lease      *lease
	sessionID  uint64 // the only one under which it commits
	progress   *commitProgress
	background *commit // started and not yet joined; only the writer's goroutine uses it
}

// start runs a commit in a goroutine, which calls onDone last. The writer joins it before it ends.
func (m *committer) start(c *commit, onDone func()) {
	c.done, m.background = make(chan struct{}), c
	go func() {
		m.run(c)
		for _, s := range c.syncs {
			if c.err != nil && s.exchange != nil {
				s.exchange.Abort() // the writer may be blocked in sending to it
			}
		}
		close(c.done)
		onDone()
	}()
}

// hasResult says whether there is a commit in the background, and join would not wait for it.
func (m *committer) hasResult() bool { return m.background != nil && wake.Closed(m.background.done) }

// join waits for the commit in the background and returns it, or nil if there is none.
func (m *committer) join() *commit {
	c := m.background
	if c != nil {
		<-c.done
		m.background = nil
	}
	return c
}

// run makes a commit, and sets its result.
func (m *committer) run(c *commit) {
	ctx := session.RequireID(m.lease.ctx, m.sessionID)
	d, draftErr := m.draft(ctx, c) // while the datanodes sync
	var blocks []*rpc.BlockUpdate
	for _, s := range c.syncs {
		if s.exchange != nil {
			holders, err := s.exchange.Await(s.update.Length, s.isLast)
			s.update.Holders = holders
			if err != nil {
				s.update.Next, c.err = rpc.BlockUpdate_SEAL, err
				if len(holders) < max(int(s.block.grant.Required), 1) {
					return
				}
			}
		}
		blocks = append(blocks, s.update)
	}
	err := draftErr
	for err == nil {
		d.message.Blocks = blocks
		if err = m.send(ctx, c, d); rpc.CodeOf(err) != rpc.Code_CONFLICT || !m.hasMoved(ctx, d.before) {
			break
		}
		d, err = m.draft(ctx, c)
	}
	if err != nil {
		c.err = err
		return
	}
	c.made = true
}

// draft is the message of a commit, as worked out from one version of the file.
type draft struct {
	before  *rpc.Attr
	message *rpc.Commit
	caller  *rpc.Caller // who made the message's change of attributes
}

// draft works out the batches' extents, size and attributes.
func (m *committer) draft(ctx context.Context, c *commit) (d draft, err error) {
	n := m.inode
	var batches []*pending.Batch
	n.mu.Lock()
	d.before = n.attr
	for number := n.queue.Gone() + 1; number <= c.lastBatch; number++ {
		batches = append(batches, n.queue.Get(number))
	}
	n.mu.Unlock()

	d.message = &rpc.Commit{Inode: n.key.inode, Release: c.release, Size: new(batches[len(batches)-1].Size)}
	if n.table.hasLevel(2) {
		d.message.Version = &d.before.Version
	}
	d.message.Change, d.caller = mergeChanges(batches)
	d.message.Splices, err = n.committed(ctx, d.before.Size).Splices(c.writes, *d.message.Size)
	return d, err
}

// hasMoved asks whether the cluster has moved the file's bytes to other blocks, so that a commit must be worked out again.
func (m *committer) hasMoved(ctx context.Context, before *rpc.Attr) bool {
	n := m.inode
	err := n.query(ctx, n.table.do, statRequest(n.ref()))
	n.mu.Lock()
	defer n.mu.Unlock()
	return err == nil && n.attr.Version != before.Version
}

// send has the namenode make a commit.
func (m *committer) send(ctx context.Context, c *commit, d draft) error {
	n, t := m.inode, m.inode.table
	request := commitRequest(d.message)
	request.Caller = d.caller
	reply, err := t.session.Start(ctx, request).Wait(ctx)
	if code := rpc.CodeOf(err); d.message.Change != nil && (code == rpc.Code_NOT_PERMITTED || code == rpc.Code_ACCESS_DENIED) {
		t.logger.Warn("a file keeps its bytes but not its new attributes", "inode", n.key.inode, "cause", err)
		bytesOnly := proto.CloneOf(d.message)
		bytesOnly.Change = nil
		reply, err = t.session.Start(ctx, commitRequest(bytesOnly)).Wait(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	m.apply(c, d.message, d.before, reply)
	return nil
}

// locate returns where an extent can be read, if the commit's blocks hold it and their tokens allow that.
func (c *commit) locate(extent *rpc.Extent) *rpc.Location {
	for _, s := range c.syncs {
		if s.block.grant.Block == extent.Block && s.block.grant.Offset <= extent.BlockOffset && len(s.update.Holders) == len(s.block.location.Holders) {
			return s.block.location
		}
	}
	return nil
}

// apply moves committed batches from the queue to the layout.
func (m *committer) apply(c *commit, message *rpc.Commit, before *rpc.Attr, reply *rpc.Reply) {
	n := m.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.attr.Version == before.Version { // if not, a reader has already heard of this commit
		n.layout.Apply(message.Splices, before.Size, reply.Attr.Size, c.locate)
		n.attr = reply.Attr
	}
	n.update(reply.Attr, nil)
	n.floorsVersion = contentVersion(reply.Attr)
	n.queue.Drop(c.lastBatch)
	m.lease.noteLimits(reply)
	n.noteOverwrite(reply)
	if c.release {
		n.replaceLease(nil)
	}
	m.progress.noteCommit()
}

// committed returns the file without its queue. Its bytes do not change while the lease is held and no
// commit is running. If its extents do, the namenode refuses a commit that was worked out from them.
func (n *inode) committed(ctx context.Context, size uint64) extents.Committed {
	whole := func(offset, _ uint64) (extents.Extent, bool) {
		extent, known := n.layout.At(offset)
		return extent, known || offset >= n.attr.Size
	}
	at := func(offset uint64) (extents.Extent, error) { return n.extentAt(ctx, offset, whole) }
	guess := func(parts []*extents.Extent) {
		for _, part := range parts {
			if part.Location == nil {
				located, _ := n.extentAt(ctx, part.Offset, n.committedAt) // if it fails, so will sum
				part.Location = located.Location
			}
		}
		n.table.datanodes.Sum(ctx, parts)
	}
	sum := func(start, end uint64) (sum uint32, err error) {
		buffer := n.table.memory.Now(int(min(end-start, 256<<10)))
		defer buffer.Free()
		for start < end {
			got, err := n.read(ctx, buffer.Bytes[:min(end-start, uint64(len(buffer.Bytes)))], start, n.committedAt)
			if err != nil {
				return 0, err
			}
			if got == 0 { // another client has cut the file, so the lease is gone
				return 0, session.ErrExpired
			}
			sum, start = crc.Update(sum, buffer.Bytes[:got]), start+uint64(got)
		}
		return sum, nil
	}
	return extents.Committed{Size: size, At: at, Guess: guess, Sum: sum}
}
