package namespace

import (
	"dfs/rpc"
)

func init() {
	handle((*txn).clear)
	handle((*txn).keepContents)
}

func (t *txn) clear(request *rpc.Clear) *rpc.Error {
	file, err := t.resolveWritable(request.GetRef())
	if err != nil {
		return err
	}
	if err := file.mustBeUnprotected(); err != nil {
		return err
	}
	if err := file.checkRecoveries(request.Recoveries); err != nil {
		return err
	}
	l := t.leases.of(file.id)
	if file.size > 0 && t.leases.isForeign(l) {
		return errBusy(file)
	}
	if file.size > 0 {
		t.trash.keepContents(file, file.size, request.Name, request.Ref)
		old := file.pieces
		t.contents.set(file, nil, 0)
		t.extents.release(old)
	}
	t.contents.markWritten(file)
	if request.Lease && !t.leases.isForeign(l) {
		t.offerLease(file, l)
	} else {
		t.reply.Attr = t.attr(file)
	}
	return nil
}

func (t *txn) keepContents(request *rpc.KeepContents) *rpc.Error {
	file, _, err := t.ownLease(request.GetInode())
	if err != nil {
		return err
	}
	if err := file.mustBeUnprotected(); err != nil {
		return err
	}
	if length := min(request.GetLength(), file.size); length > 0 {
		if err := t.quotas.checkTotal([]usageChange{{t.inodes.get(trashInode), usage{bytes: length}}}); err != nil {
			return err
		}
		t.trash.keepContents(file, length, request.Name)
	}
	t.reply.Attr = t.attr(file)
	return nil
}
