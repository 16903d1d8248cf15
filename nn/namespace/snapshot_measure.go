package namespace

import (
	"dfs/rpc"
)

func init() { handle((*txn).measureSnapshot) }

// measureSnapshot adds up the blocks that only one snapshot's own versions of files refer to. It
// counts the references that one reply sees, so it can miss a block that files in different replies share.
func (t *txn) measureSnapshot(request *rpc.MeasureSnapshot) *rpc.Error {
	from, err := t.readCursor(request.GetResume())
	if err != nil {
		return err
	}
	dir, err := t.paths.resolvePresent(&rpc.Ref{Path: request.GetPath(), Follow: true})
	if err != nil {
		return err
	}
	if err := t.requireUsage(dir); err != nil {
		return err
	}
	id := t.snapshots.find(dir.id, string(request.GetName()))
	if id == 0 {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "%s has no snapshot %.255q", dir.label(), request.GetName())
	}
	references, alone := map[uint64]uint64{}, map[uint64]uint64{}
	for past := range t.underFrom(pastOwners, idKey(uint64(id)).id(uint64(pastInodes)), idKey(from.id)) {
		inode, _ := past.cutID()
		if inode != from.id {
			from = cursor{id: inode}
		}
		if !t.spend() {
			t.replyMore(from)
			break
		}
		file := t.history.load(inode, id)
		isAlone := len(file.pieces) > 0 && t.history.newestContaining(inode, id-1) <= file.stamp
		count := func(block uint64) {
			references[block]++
			if isAlone {
				alone[block]++
			}
		}
		if !t.visitOwnBlocks(file, &from.offset, count) {
			t.replyMore(from)
			break
		}
	}
	t.reply.Amount = &rpc.Amount{}
	for id, count := range references {
		b, _ := t.loadBlock(id)
		if b.refs == count {
			t.reply.Amount.Bytes += b.length
		}
		if b.refs == alone[id] {
			t.reply.Count += b.length
		}
	}
	return nil
}

// visitOwnBlocks visits a file's blocks from an offset on, except under shared branches. It returns false if the budget ran out.
func (t *txn) visitOwnBlocks(file *inode, offset *uint64, visit func(block uint64)) bool {
	extents := 0
	for p, shared := range t.extents.walk(file.pieces, *offset) {
		extents++
		if extents%skipFactor == 0 && !t.spend() {
			return false
		}
		*offset = p.end()
		if !shared {
			visit(p.id)
		}
	}
	return true
}
