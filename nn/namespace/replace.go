package namespace

import (
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).createReplacement)
	handle((*txn).replaceContents)
}

// This file has the requests that replace a file's contents in one step. The file keeps its
// inode, and so its names and attributes. The caller needs only the right to write the file.

// resolveReplaceable finds a regular file that the caller could open for writing.
func (t *txn) resolveReplaceable(ref *rpc.Ref) (*inode, *rpc.Error) {
	file, err := t.paths.resolvePresent(ref)
	if err != nil {
		return nil, err
	}
	return file, cmp.Or(file.mustBeRegular(), file.mustBeUnprotected(), t.caller.require(file, access.Write))
}

func (t *txn) createReplacement(request *rpc.CreateReplacement) *rpc.Error {
	file, err := t.resolveReplaceable(request.GetRef())
	if err != nil {
		return err
	}
	n := t.inodes.create(typeRegular|0o600, t.caller.UID, t.caller.GID)
	n.policy = file.policy
	t.holds.add(n)
	t.reply.Attr = t.attr(n)
	return nil
}

func (t *txn) replaceContents(request *rpc.ReplaceContents) *rpc.Error {
	file, err := t.resolveReplaceable(request.GetTarget())
	if err != nil {
		return err
	}
	source, err := t.paths.resolvePresent(&rpc.Ref{Inode: request.GetSource()})
	if err != nil {
		return err
	}
	if len(source.parents) > 0 || source == file || !t.caller.Owns(source.File) {
		return rpc.Errorf(rpc.Code_INVALID, "inode %d is not another, unnamed file of uid %d", source.id, t.caller.UID)
	}
	if err := cmp.Or(t.checkIdle(source, 0), t.checkIdle(file, access.Write)); err != nil {
		return err
	}
	if err := t.quotas.checkReplacement(file, source); err != nil {
		return err
	}
	if file.size > 0 {
		t.trash.keepContents(file, file.size, request.GetTarget())
	}
	old := file.pieces
	t.contents.set(file, source.pieces, source.size)
	t.contents.set(source, nil, 0)
	t.extents.release(old)
	t.contents.markWritten(file)
	// As in updateBlock: the writer's token must not read what the next writer appends.
	if last := t.blocks.get(t.extents.last(file.pieces).id); last != nil && last.state == Closed && !t.mayReadBytes(file) {
		t.blocks.modifyAndReport(last)
		last.state = Sealed
	}
	t.jobs.start(policyJob, file.id, 0)
	t.reply.Attr = t.attr(file)
	return nil
}

// checkReplacement refuses new contents that are longer, or take more disk, than a file's quotas allow.
func (qs *quotas) checkReplacement(file, source *inode) *rpc.Error {
	if source.size > file.size {
		if err := qs.checkGrowth(file, source.size-file.size); err != nil {
			return err
		}
	}
	// The trash may keep the old contents, so the new ones add their whole size to the total.
	return cmp.Or(qs.checkTotal(qs.changesOf(file, usage{bytes: source.size})), qs.checkFilling(file, &draft{size: file.size, pieces: source.pieces}))
}
