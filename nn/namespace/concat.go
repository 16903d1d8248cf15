package namespace

import (
	"cmp"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).concat) }

const (
	maxConcatSources = 256
	// maxConcatExtents bounds mostExtents. Joining a file to its own clone doubles its
	// extents at no cost. It would soon have more than any job or fsck could walk.
	maxConcatExtents = 1 << 24
)

func (t *txn) concat(request *rpc.Concat) *rpc.Error {
	target, err := t.paths.resolvePresent(request.GetTarget())
	if err != nil {
		return err
	}
	if err := cmp.Or(target.mustBeMutable(), t.checkIdle(target, access.Write)); err != nil {
		return err
	}
	sources, err := t.concatSources(target, request.GetSources())
	if err != nil {
		return err
	}
	t.inodes.modify(target)
	pieces, size := target.pieces, target.size
	for _, source := range sources {
		t.extents.retain(source.node.pieces)
		pieces = append(slices.Clip(pieces), shift(slices.Clone(source.node.pieces), size)...)
		size += source.node.size
		t.unlink(source, destroyed, 0)
	}
	oldSize := target.size
	t.contents.set(target, t.extents.balance(slices.Clone(pieces)), size)
	t.contents.markWritten(target)
	t.jobs.start(policyJob, target.id, oldSize)
	t.reply.Attr = t.attr(target)
	return nil
}

func (t *txn) concatSources(target *inode, refs []*rpc.Ref) (sources []place, err *rpc.Error) {
	if len(refs) > maxConcatSources {
		return nil, rpc.Errorf(rpc.Code_TOO_BIG, "a concat takes %d sources at most", maxConcatSources)
	}
	var changes []usageChange
	var added uint64
	extents := mostExtents(target.pieces)
	for _, ref := range refs {
		p, err := t.paths.resolveEntry(ref)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(t.checkIdle(p.node, access.Read), t.checkUnlink(p.dir, p.node), t.trash.checkDestroy(p)); err != nil {
			return nil, err
		}
		if p.node == target || slices.ContainsFunc(sources, func(other place) bool { return other.node == p.node }) {
			return nil, rpc.Errorf(rpc.Code_INVALID, "%q is named twice in a concat", p.name)
		}
		sources = append(sources, p)
		changes = append(changes, usageChange{p.dir, p.node.usagePerName().negated()})
		added, extents = added+p.node.size, extents+mostExtents(p.node.pieces)
	}
	if extents > maxConcatExtents {
		return nil, rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "the files are in too many pieces to be joined: copy them instead")
	}
	if target.size+added > rpc.MaxFileSize {
		return nil, errFileTooLarge()
	}
	return sources, t.quotas.check(append(changes, t.quotas.growth(target, added)...)...)
}
