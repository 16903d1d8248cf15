package client

import (
	"cmp"
	"context"
	"os"
	"time"

	"dfs/rpc"
)

// Truncate changes the size of a file.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	_, err := c.TruncateAt(ctx, PathRef(name), nil, size)
	return pathError("truncate", name, err)
}

// TruncateAt changes the size of a file, open or not, and commits. The name is
// as in OpenOptions.
func (c *Client) TruncateAt(ctx context.Context, ref, name *rpc.Ref, size int64) (*rpc.Attr, error) {
	f, err := c.OpenAt(ctx, ref, OpenOptions{Flag: os.O_WRONLY, Name: name})
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := f.TruncateContext(ctx, size); err != nil {
		return nil, err
	}
	return f.Attr(), nil
}

// TruncateContext is Truncate with a context. What a file held before a cut goes to
// the trash, unless the cut leaves some bytes and drops only the descriptor's own.
func (f *File) TruncateContext(ctx context.Context, size int64) error {
	if size == 0 {
		return asError(f.clear(ctx, false))
	}
	if err := checkRange(0, size); err != nil {
		return err
	}
	return asError(f.resize(ctx, keepOld, func(uint64) uint64 { return uint64(size) }))
}

// Allocate is fallocate(2) with mode 0: it grows the file to offset+length, with
// zeros that take no space, if it is shorter.
func (f *File) Allocate(ctx context.Context, offset, length int64) error {
	if err := checkRange(offset, length); err != nil {
		return err
	}
	return asError(f.resize(ctx, keepOld, func(old uint64) uint64 { return max(old, uint64(offset+length)) }))
}

// Retract undoes an append that ran from start to end, unless the file no longer
// ends there. Nothing goes to the trash.
func (f *File) Retract(ctx context.Context, start, end int64) error {
	if err := checkRange(start, end-start); err != nil {
		return err
	}
	return asError(f.resize(ctx, dropOld, func(old uint64) uint64 {
		if old != uint64(end) {
			return old
		}
		return uint64(start)
	}))
}

// cutRule says whether a cut of bytes that are not the descriptor's own goes to the trash.
type cutRule bool

const (
	keepOld cutRule = true
	dropOld cutRule = false
)

// resize commits a new size. Unlike a write, it does not make the descriptor keep the lease.
func (f *File) resize(ctx context.Context, rule cutRule, newSize func(old uint64) uint64) error {
	n, now := f.inode, time.Now()
	if err := f.takeTurn(ctx); err != nil {
		return err
	}
	defer n.endTurn()
	w, err := n.claim(ctx, rpc.Lease_NONE, now)
	if err != nil {
		return f.unlessLockLost(err)
	}
	n.mu.Lock()
	size := newSize(n.size())
	keep, err := rule == keepOld && f.dropsOthersBytes(size), f.checkResize(size)
	n.mu.Unlock()
	if err == nil && keep && n.client.keepsContents() {
		err = f.keepContents(ctx, rpc.MaxFileSize)
	}
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := w.admit(ctx, f, size); err != nil {
		return err
	}
	n.queue.Truncate(size, now)
	n.modify(nil, now)
	f.batch = n.queue.Last()
	for _, open := range n.files {
		open.floor, open.ownFrom = min(open.floor, size), min(open.ownFrom, size)
	}
	return w.commitUpTo(ctx, f.batch)
}

// dropsOthersBytes says whether a new size would drop bytes that the descriptor did
// not add. It needs the inode's lock.
func (f *File) dropsOthersBytes(size uint64) bool { return size < min(f.ownFrom, f.inode.size()) }

// keepsContents says whether the cluster's feature level has KeepContents.
func (c *Client) keepsContents() bool { return c.Level() >= 2 }

// keepContents puts a copy of the file, up to a length, in the trash. The caller has claimed the file.
func (f *File) keepContents(ctx context.Context, length uint64) error {
	n := f.inode
	if err := n.flush(ctx); err != nil {
		return err
	}
	session, err := f.knownLockSession()
	if err != nil {
		return err
	}
	keep := &rpc.KeepContents{Inode: n.key.inode, Name: f.options.Name, Length: length}
	if _, err := n.client.Do(withinSession(ctx, session), &rpc.Request{Op: &rpc.Request_KeepContents{KeepContents: keep}}); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	f.keptContents = true
	return nil
}

// clear cuts the file to zero. An open does that whatever its access mode, and
// takes the lease in the same request, as it is likely to write.
func (f *File) clear(ctx context.Context, opening bool) error {
	n, take := f.inode, f.takeTurn
	if opening {
		take = n.takeTurn
	}
	busy := backoff{limit: busyWait, longest: busyPoll, start: time.Now()}
	if err := take(ctx); err != nil {
		return err
	}
	defer n.endTurn()
	if err := n.drain(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	leases := opening && f.options.writes() && n.lease == nil
	session, err := f.lockSession()
	err = cmp.Or(err, f.checkResize(0))
	n.mu.Unlock()
	if err != nil {
		return err
	}
	ctx = withinSession(ctx, session)
	for {
		lease := n.client.newLease(ctx)
		reply, err := n.ask(ctx, &rpc.Request{Op: &rpc.Request_Clear{Clear: &rpc.Clear{Ref: n.ref(), Name: f.options.Name, Lease: leases}}})
		switch {
		case err == nil && leases:
			f.adopt(lease, reply)
			return nil
		case err == nil:
			n.mu.Lock()
			defer n.mu.Unlock()
			n.learn(reply.Attr, nil)
			return nil
		case rpc.CodeOf(err) == rpc.Code_BUSY:
			err = busy.wait(ctx, err)
		}
		if err != nil {
			return err
		}
	}
}
