package namespace

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"dfs/rpc"
)

func init() {
	handle((*txn).clear)
	handle((*txn).keepContents)
	handle((*txn).concat)
	handle((*txn).clone)
}

// This file has the requests that hand whole contents from one file to another.

const (
	maxConcatSources = 256
	// maxConcatExtents bounds mostExtents. A file joined to its own clone doubles at no
	// cost, and would soon have more extents than any job or fsck could walk.
	maxConcatExtents = 1 << 24
)

// copyOf makes a nameless inode with the attributes and the contents of another.
func (t *txn) copyOf(original *inode) *inode {
	n := t.newInode(original.mode, original.uid, original.gid)
	n.atime, n.mtime, n.policy = original.atime, original.mtime, original.policy
	n.target, n.device = original.target, original.device
	n.size, n.pieces = original.size, slices.Clone(original.pieces)
	t.retain(n.pieces)
	t.storeXattrs(n, t.xattrsOf(original))
	return n
}

func (t *txn) clear(request *rpc.Clear) *rpc.Error {
	file, err := t.resolveWritable(request.GetRef())
	if err != nil {
		return err
	}
	l := t.leaseOf(file.id)
	if file.size > 0 && t.isForeign(l) {
		return errBusy(file)
	}
	if file.size > 0 {
		t.trashContents(file, file.size, request.Name, request.Ref)
		old := file.pieces
		t.setContents(file, nil, 0)
		t.release(old)
	}
	t.wrote(file)
	if request.Lease && !t.isForeign(l) {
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
	if length := min(request.GetLength(), file.size); length > 0 {
		t.trashContents(file, length, request.Name)
	}
	t.reply.Attr = t.attr(file)
	return nil
}

// trashContents puts a copy of a file, up to a length, in the trash under one of its names.
func (t *txn) trashContents(file *inode, length uint64, hints ...*rpc.Ref) {
	p := t.findName(file, hints...)
	if p.dir == nil || !t.usesTrash(p.dir) {
		return
	}
	old := t.copyOf(file)
	if length < old.size {
		t.shorten(old, length)
	}
	if !t.caller.admin && t.caller.uid != old.uid {
		old.dropPrivileges()
	}
	t.addToTrash(t.lineageOf(p.dir), p.name, old)
	if t.hasJob(retargetJob, file.id) {
		t.postpone(retargetJob, old.id, 0)
	}
}

// shorten cuts a file to a length or, if that falls inside an extent, to the extent's end.
func (t *txn) shorten(file *inode, length uint64) {
	if across := t.extentAfter(file.pieces, length); across.offset < length {
		length = max(length, across.end())
	}
	d := &draft{size: length, pieces: slices.Clone(file.pieces)}
	if t.splice(d, length, math.MaxUint64, nil) == nil { // it fails only inside an extent
		t.adopt(file, d)
	}
}

// findName returns a name of a file in the live tree: one of the hints, if that is
// right. In a directory too large to search, it makes the name up.
func (t *txn) findName(file *inode, hints ...*rpc.Ref) place {
	for _, hint := range hints {
		if p, err := t.walk(hint, followLast); err == nil && p.node == file && p.dir != nil && t.isInTree(p.dir) {
			return p
		}
	}
	for _, parent := range file.parents {
		dir := t.inode(parent.dir)
		if _, open := t.climb(dir, true); !open || !t.isInTree(dir) {
			continue
		}
		allowance := skipFactor * t.effort
		for name, row := range t.under(entries, idKey(dir.id)) {
			if entryInode(row) == file.id {
				return place{dir: dir, name: string(name)}
			}
			if allowance--; allowance == 0 {
				break
			}
		}
		return place{dir: dir, name: fmt.Sprintf("inode-%d", file.id)}
	}
	return place{}
}

func (t *txn) clone(request *rpc.Clone) *rpc.Error {
	original, err := t.resolve(request.GetFrom())
	if err != nil {
		return err
	}
	to, err := t.walk(request.GetTo(), 0)
	switch {
	case err != nil:
		return err
	case original.isDir():
		return original.mustBeRegular()
	case to.node != nil:
		return errExists(to.name)
	case original.isDevice():
		err = t.caller.requireDevices()
	}
	if err := cmp.Or(err, t.caller.requireUnlessOwner(original, mayRead), t.checkNewName(to, 0, original.size)); err != nil {
		return err
	}
	n := t.copyOf(original)
	if !t.caller.owns(n) {
		n.uid, n.gid = t.caller.uid, t.caller.gid
		n.dropPrivileges()
	}
	t.arrive(to, n)
	t.startJob(retargetJob, n.id, 0)
	t.reply.Attr = t.attr(n)
	return nil
}

func (t *txn) concat(request *rpc.Concat) *rpc.Error {
	target, err := t.resolvePresent(request.GetTarget())
	if err != nil {
		return err
	}
	if err := t.checkIdle(target, mayWrite); err != nil {
		return err
	}
	sources, err := t.concatSources(target, request.GetSources())
	if err != nil {
		return err
	}
	t.modify(target)
	pieces, size := target.pieces, target.size
	for _, source := range sources {
		t.retain(source.node.pieces)
		pieces = append(slices.Clip(pieces), shift(slices.Clone(source.node.pieces), size)...)
		size += source.node.size
		t.unlink(source, true, 0)
	}
	oldSize := target.size
	t.setContents(target, t.balance(slices.Clone(pieces)), size)
	t.wrote(target)
	t.startJob(retargetJob, target.id, oldSize)
	t.reply.Attr = t.attr(target)
	return nil
}

// checkIdle checks that the caller has access to a regular file that nobody is writing.
func (t *txn) checkIdle(file *inode, access uint32) *rpc.Error {
	if err := cmp.Or(file.mustBeRegular(), t.caller.require(file, access)); err != nil {
		return err
	}
	if l := t.leaseOf(file.id); l != nil && t.isLive(l.session) {
		return errBusy(file)
	}
	return nil
}

func (t *txn) concatSources(target *inode, refs []*rpc.Ref) (sources []place, err *rpc.Error) {
	if len(refs) > maxConcatSources {
		return nil, rpc.Errorf(rpc.Code_TOO_BIG, "a concat takes %d sources at most", maxConcatSources)
	}
	var demands []demand
	var added uint64
	extents := mostExtents(target.pieces)
	for _, ref := range refs {
		p, err := t.resolveEntry(ref)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(t.checkIdle(p.node, mayRead), t.caller.requireRemove(p.dir, p.node)); err != nil {
			return nil, err
		}
		if p.node == target || slices.ContainsFunc(sources, func(other place) bool { return other.node == p.node }) {
			return nil, rpc.Errorf(rpc.Code_INVALID, "%q is named twice in a concat", p.name)
		}
		sources = append(sources, p)
		demands = append(demands, demand{p.dir, p.node.weight().negated()})
		added, extents = added+p.node.size, extents+mostExtents(p.node.pieces)
	}
	if extents > maxConcatExtents {
		return nil, rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "the files are in too many pieces to be joined: copy them instead")
	}
	if target.size+added > rpc.MaxFileSize {
		return nil, errFileTooLarge()
	}
	return sources, t.checkQuotas(append(demands, t.growth(target, added)...)...)
}
