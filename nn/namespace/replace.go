package namespace

import (
	"cmp"

	"dfs/rpc"
)

func init() {
	handle((*txn).createReplacement)
	handle((*txn).replaceContents)
}

// This file has the requests that give a file new contents at once. The file keeps its
// inode, and so its names and attributes. Only the permission to write it counts.

// resolveReplaceable finds a regular file that the caller could open for writing.
func (t *txn) resolveReplaceable(ref *rpc.Ref) (*inode, *rpc.Error) {
	file, err := t.resolvePresent(ref)
	if err != nil {
		return nil, err
	}
	return file, cmp.Or(file.mustBeRegular(), t.caller.require(file, mayWrite))
}

func (t *txn) createReplacement(request *rpc.CreateReplacement) *rpc.Error {
	file, err := t.resolveReplaceable(request.GetRef())
	if err != nil {
		return err
	}
	n := t.newInode(typeRegular|0o600, t.caller.uid, t.caller.gid)
	n.policy = file.policy
	t.hold(n)
	t.reply.Attr = t.attr(n)
	return nil
}

func (t *txn) replaceContents(request *rpc.ReplaceContents) *rpc.Error {
	file, err := t.resolveReplaceable(request.GetTarget())
	if err != nil {
		return err
	}
	source, err := t.resolvePresent(&rpc.Ref{Inode: request.GetSource()})
	if err != nil {
		return err
	}
	if len(source.parents) > 0 || source == file || !t.caller.owns(source) {
		return rpc.Errorf(rpc.Code_INVALID, "inode %d is not another, unnamed file of uid %d", source.id, t.caller.uid)
	}
	if err := cmp.Or(t.checkIdle(source, 0), t.checkIdle(file, mayWrite)); err != nil {
		return err
	}
	if source.size > file.size {
		if err := t.checkGrowth(file, source.size-file.size); err != nil {
			return err
		}
	}
	if file.size > 0 {
		t.trashContents(file, file.size, request.GetTarget())
	}
	old := file.pieces
	t.setContents(file, source.pieces, source.size)
	t.setContents(source, nil, 0)
	t.release(old)
	t.wrote(file)
	// As in updateBlock: the writer's token would read what the next one appends.
	if last := t.block(t.lastExtent(file.pieces).id); last != nil && last.state == Closed && !t.mayReadBytes(file) {
		t.announce(last)
		last.state = Sealed
	}
	t.startJob(retargetJob, file.id, 0)
	t.reply.Attr = t.attr(file)
	return nil
}
