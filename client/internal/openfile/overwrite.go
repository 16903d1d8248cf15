package openfile

import (
	"context"

	"golang.org/x/sys/unix"

	"dfs/rpc"
)

// Two things change the write-once rule for a file. user.dfs.overwrite lifts it, and the
// namenode says so in its replies to writers. chattr's protection tightens it. The namenode
// enforces that itself, so the checks here only fail the write and not the later commit.

// noteOverwrite records what a reply to a writer says of user.dfs.overwrite. The caller holds mu.
func (n *inode) noteOverwrite(reply *rpc.Reply) {
	unlinked := reply.Attr != nil && reply.Attr.Links == 0 // a program's temporary file keeps the setting that it had
	n.overwrite = reply.Overwrite || n.overwrite && unlinked
}

// askOverwrite asks the namenode whether overwriting is on. A failure counts as no.
func (n *inode) askOverwrite(ctx context.Context) bool {
	if !n.table.hasLevel(2) {
		return false
	}
	open := &rpc.Open{Ref: n.ref(), Access: unix.W_OK, Offset: rpc.MaxFileSize}
	reply, err := n.table.do(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: open}})
	if err != nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.update(reply.Attr, nil)
	n.noteOverwrite(reply)
	return n.overwrite
}

// protectionError returns why a file's protection forbids a change, or nil.
func protectionError(attr *rpc.Attr, onlyAppends bool) error {
	if p := attr.Protection; p.GetImmutable() || p.GetAppendOnly() && !onlyAppends {
		return p.Refusal("the file")
	}
	return nil
}

// checkProtection refuses a change that starts at an offset, if chattr forbids it.
func (n *inode) checkProtection(ctx context.Context, offset uint64) error {
	check := func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		return protectionError(n.attr, offset >= n.size())
	}
	if check() == nil {
		return nil
	}
	if err := n.refresh(ctx); err != nil { // it may have been lifted
		return err
	}
	return check()
}
