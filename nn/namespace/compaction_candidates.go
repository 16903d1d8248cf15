package namespace

import (
	"iter"
	"slices"

	"dfs/rpc"
)

// Listing says why a file is in the compactions table. A file that is only appended to, in
// long extents, is never in it.
type Listing uint8

// The values of Listing. A file is not Changed and Shared at once.
const (
	Changed    Listing = iota // a change may have left it with dead bytes, or in many extents
	Shared                    // it has those, but in blocks that a snapshot or another file uses too
	Compacting                // its compaction has started, and not ended
)

// A file is listed only if it may exceed one of these. What edits do depends on them, so they never change.
const (
	// TolerableDead is how many bytes of its blocks any file may leave unused.
	TolerableDead = 1 << 20
	// TolerableExtent is the least average length of extents that is never worth improving.
	TolerableExtent = 256 << 10
)

// MaxSettled bounds the files of one SettleCandidates edit.
const MaxSettled = 512

func listingKey(as Listing, file uint64) key { return idKey(uint64(as)).id(file) }

// Listed yields the files that have a listing, in order from an inode on. Some may no longer exist.
func (s *State) Listed(as Listing, from uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for k := range s.underFrom(compactions, idKey(uint64(as)), idKey(from)) {
			if id, _ := k.cutID(); !yield(id) {
				return
			}
		}
	}
}

// TracksCandidates says whether TrackCandidates has been logged.
func (s *State) TracksCandidates() bool { return s.tracksCandidates }

// candidateList adds files to the compactions table as their contents change. Only the leader's
// edits remove them, so deleting a file costs nothing here.
type candidateList struct {
	*env
	blocks *blockCache
}

func (cs *contentStore) candidates() candidateList { return candidateList{cs.env, cs.extents.blocks} }

// noteChange comes after a file has got new pieces.
func (cl candidateList) noteChange(file *inode, storedBefore uint64) {
	if !cl.tracksCandidates {
		return
	}
	stored := storedBytes(file.pieces)
	onlyAdded := stored == storedBefore+cl.blocks.growth()
	if !onlyAdded || hasBranches(file) && mostExtents(file.pieces) > stored/TolerableExtent {
		cl.consider(file)
	}
}

// noteCopy comes after a new file has got the pieces of another.
func (cl candidateList) noteCopy(original, copied *inode) {
	if !cl.tracksCandidates {
		return
	}
	cl.consider(copied)
	if c := cl.compactionOf(original.id); c != nil {
		c.copied = true
		cl.setRow(compactions, listingKey(Compacting, original.id), c)
	}
}

// consider lists a file as Changed, unless its inode shows that it needs no compaction.
func (cl candidateList) consider(file *inode) {
	k := listingKey(Changed, file.id)
	if _, listed := cl.tables[compactions].Get(k); listed || !hasBranches(file) && !cl.hasDeadBytes(file.pieces) {
		return
	}
	cl.tables[compactions].Set(k, nil)
	cl.tables[compactions].Delete(listingKey(Shared, file.id))
}

func hasBranches(file *inode) bool { return len(file.pieces) > 0 && file.pieces[0].height > 0 }

// hasDeadBytes says that the blocks of a few extents hold more than TolerableDead beside them.
func (cl candidateList) hasDeadBytes(extents []piece) bool {
	var held uint64
	for i, p := range extents {
		if !slices.ContainsFunc(extents[:i], func(earlier piece) bool { return earlier.id == p.id }) {
			held += cl.blocks.get(p.id).length
		}
	}
	return held > storedBytes(extents)+TolerableDead
}

// trackCandidates waits for the end of KeepBlocks, so that a rollback never returns to a state without the list.
func (t *txn) trackCandidates() *rpc.Error {
	if t.keepBlocks {
		return errKeepingBlocks()
	}
	if !t.tracksCandidates {
		t.tracksCandidates = true
		t.jobs.start(candidateJob, 0, 0)
	}
	return nil
}

// listOldCandidates is the job that considers every file, from an inode on.
func (t *txn) listOldCandidates(from *uint64) (done bool) {
	for k := range t.underFrom(inodes, nil, idKey(*from)) {
		*from, _ = k.cutID()
		if !t.spend() {
			return false
		}
		if n := t.inodes.get(*from); n != nil && n.isRegular() {
			t.contents.candidates().consider(n)
		}
	}
	return true
}

func (t *txn) settleCandidates(edit *rpc.SettleCandidates) *rpc.Error {
	if len(edit.GetFiles()) > MaxSettled || !t.tracksCandidates {
		return rpc.Errorf(rpc.Code_INVALID, "%d candidates cannot be settled", len(edit.GetFiles()))
	}
	for _, settled := range edit.GetFiles() {
		id := settled.GetInode()
		file := t.inodes.get(id)
		if file != nil && file.version != settled.GetVersion() {
			continue
		}
		t.tables[compactions].Delete(listingKey(Changed, id))
		t.tables[compactions].Delete(listingKey(Shared, id))
		if file != nil && settled.GetShared() {
			t.tables[compactions].Set(listingKey(Shared, id), nil)
		}
	}
	return nil
}
