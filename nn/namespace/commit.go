package namespace

import (
	"cmp"
	"math"
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).commit) }

const maxBlockLength = 2 << 30

func (t *txn) commit(request *rpc.Commit) *rpc.Error {
	file, l, err := t.ownLease(request.GetInode())
	if err != nil {
		return err
	}
	if request.Version != nil {
		if err := t.checkVersion(file, *request.Version); err != nil {
			return err
		}
		l.movable = true
	}
	updated, err := l.note(request.Blocks)
	if err != nil {
		return err
	}
	changesContents := len(request.Splices) > 0 || request.Size != nil
	if changesContents && file.isProtected() {
		if err := t.checkProtectedCommit(file, l, request); err != nil {
			return err
		}
	}
	if l.rewrite && changesContents && (file.Mode&(setuid|setgid) != 0 || file.hasCapability) && !t.caller.Privileged {
		// A rewrite keeps these bits, and the namenode cannot check that the bytes are the same.
		return rpc.Errorf(rpc.Code_CONFLICT, "inode %d is setuid or setgid or has capabilities, so it is not written out again", file.id)
	}
	d, err := t.draftCommit(file, l, request)
	if err != nil {
		return err
	}
	if err := t.checkAttrChange(file, request.Change); err != nil {
		return err
	}

	for i, update := range request.Blocks {
		t.updateBlock(file, updated[i], update)
	}
	if changesContents {
		t.contents.applyDraft(file, d)
		if !l.rewrite {
			t.contents.markWritten(file)
		}
	}
	t.changeAttr(file, request.Change)
	t.leases.releaseFinishedGrants(l, d.added)
	t.reply.QuotaRoom = t.quotas.renew(file, &l.promise, 0)
	if request.Release {
		t.leases.drop(file.id, l)
	} else {
		t.setRow(leases, idKey(file.id), l)
	}
	t.reply.Attr = t.attr(file)
	t.reply.Overwrite = t.mayOverwrite(file)
	return nil
}

// note records in the lease what a commit says of its open blocks. It returns the grant of each update.
func (l *lease) note(updates []*rpc.BlockUpdate) (updated []grant, err *rpc.Error) {
	if len(updates) > 2*maxGrants {
		return nil, rpc.Errorf(rpc.Code_TOO_BIG, "a commit reports on %d blocks", len(updates))
	}
	for _, update := range updates {
		i := slices.IndexFunc(l.grants, func(g grant) bool { return g.open && g.block == update.GetBlock() })
		if i < 0 {
			return nil, rpc.Errorf(rpc.Code_NOT_PERMITTED, "block %x is not open under this lease", update.GetBlock())
		}
		g := &l.grants[i]
		if update.Length > maxBlockLength || update.Length < g.end && update.Next != rpc.BlockUpdate_SEAL {
			return nil, rpc.Errorf(rpc.Code_INVALID, "block %x cannot go from %d to %d bytes", g.block, g.end, update.Length)
		}
		g.end, g.open = max(g.end, update.Length), update.Next == rpc.BlockUpdate_STAY_OPEN
		updated = append(updated, *g)
	}
	return updated, nil
}

func (t *txn) updateBlock(file *inode, g grant, update *rpc.BlockUpdate) {
	b := t.blocks.get(g.block)
	t.blocks.modifyAndReport(b)
	b.length, b.holders = g.end, nil
	if update.Length == g.end {
		b.holders = update.Holders
	}
	switch {
	case g.open:
	// If the writer may not read the file, the block is sealed. Its token could
	// otherwise read what the next writer appends.
	case update.Next == rpc.BlockUpdate_CLOSE && t.mayReadBytes(file):
		b.state = Closed
	default:
		b.state = Sealed
	}
}

// draftCommit computes and checks the contents that a commit asks for.
func (t *txn) draftCommit(file *inode, l *lease, request *rpc.Commit) (*draft, *rpc.Error) {
	count := 0
	for _, splice := range request.Splices {
		count += len(splice.GetExtents())
	}
	if len(request.Splices) > rpc.MaxSplices || count > rpc.MaxExtents {
		return nil, rpc.Errorf(rpc.Code_TOO_BIG, "a commit takes %d splices and %d extents at most", rpc.MaxSplices, rpc.MaxExtents)
	}
	// In any other order, each splice would have to move the pieces of all earlier splices.
	if !slices.IsSortedFunc(request.Splices, func(a, b *rpc.Splice) int { return cmp.Compare(a.GetStart(), b.GetStart()) }) {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a commit's splices must be in the order of their starts")
	}
	d := &draft{size: file.size, pieces: slices.Clone(file.pieces)}
	for _, splice := range request.Splices {
		if err := t.extents.splice(d, splice.GetStart(), splice.GetEnd(), splice.GetExtents()); err != nil {
			return nil, err
		}
	}
	if request.Size != nil {
		d.size = *request.Size
		if d.size > rpc.MaxFileSize {
			return nil, errFileTooLarge()
		}
		if err := t.extents.splice(d, d.size, math.MaxUint64, nil); err != nil {
			return nil, err
		}
	}
	onlyAHole := len(d.added) == 0 && len(request.Blocks) == 0 // refusing a hole loses no bytes
	if d.size > file.size && (onlyAHole || l.usesGrantPastQuota(d.added)) {
		if err := t.quotas.checkGrowth(file, d.size-file.size); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(t.quotas.checkTotal(t.quotas.growth(file, left(d.size, file.size))), t.quotas.checkFilling(file, d)); err != nil {
		return nil, err
	}
	if len(d.added) == 0 {
		return d, nil
	}
	return d, t.extents.checkProvenance(file, d, t.leases.writtenUnder(l))
}
