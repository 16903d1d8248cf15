package namespace

import (
	"math"

	"dfs/rpc"
)

// pastEpoch is how far an epoch had got when the next one began. The current
// epoch's figures are in the header.
type pastEpoch struct {
	lastBlock uint32
	lastIndex uint64
}

func (e *pastEpoch) code(c *codec) {
	number(c, &e.lastBlock)
	number(c, &e.lastIndex)
}

func (s *State) findEpoch(epoch uint32) (found pastEpoch, ok bool) {
	if epoch == s.epoch {
		return pastEpoch{s.lastBlock, s.index}, epoch != 0
	}
	data, ok := s.tables[epochs].Get(idKey(uint64(epoch)))
	c := reader(data)
	found.code(&c)
	return found, ok
}

// Epoch returns the latest epoch.
func (s *State) Epoch() uint32 { return s.epoch }

// Lineage returns the number of the log's history. Each accepted restore and each rollback raises it.
func (s *State) Lineage() uint64 { return s.lineage }

// NeedsEpoch says that the epoch's block ids are nearly used up.
func (s *State) NeedsEpoch() bool { return s.lastBlock >= math.MaxUint32-1<<24 }

// KnowsPosition says whether a log position that a datanode saw is in this log's past, or in a
// lineage that a restore replaced. The position's index must be one that Index returned.
func (s *State) KnowsPosition(seen *rpc.Position) bool {
	if seen.GetLineage() < s.lineage || seen.GetEpoch() == 0 && seen.GetIndex() == 0 {
		return true
	}
	epoch, ok := s.findEpoch(seen.Epoch)
	return ok && seen.Lineage == s.lineage && seen.Index <= epoch.lastIndex
}

// hasMade says whether this log gave out a block id.
func (s *State) hasMade(block uint64) bool {
	epoch, ok := s.findEpoch(uint32(block >> 32))
	return ok && uint32(block) >= 1 && uint32(block) <= epoch.lastBlock
}

func (t *txn) newEpoch(edit *rpc.NewEpoch) *rpc.Error {
	if _, used := t.findEpoch(edit.GetEpoch()); used || edit.GetEpoch() == 0 {
		return rpc.Errorf(rpc.Code_EXISTS, "epoch %d cannot be used: pick another", edit.GetEpoch())
	}
	if t.epoch == 0 {
		t.cluster, t.secret = edit.Cluster, string(edit.Secret)
		t.inodes.create(typeDirectory|0o755, edit.RootUid, edit.RootGid)
		t.trash.createRoot()
	} else {
		t.setRow(epochs, idKey(uint64(t.epoch)), &pastEpoch{t.lastBlock, t.index})
	}
	t.epoch, t.lastBlock = edit.Epoch, 0
	return nil
}

// acceptRestore starts a new lineage. That seals every block, but TakeChanges does not report it.
func (t *txn) acceptRestore(edit *rpc.AcceptRestore) *rpc.Error {
	if edit.GetLineage() <= t.lineage {
		return rpc.Errorf(rpc.Code_INVALID, "lineage %d does not follow %d", edit.GetLineage(), t.lineage)
	}
	t.lastInode += min(edit.Lineage-t.lineage, 64) * lostInodes
	t.beginLineage(edit.Lineage)
	return nil
}

// lostInodes is how many inode ids a restore skips. The lost edits may have used those ids, and
// a running client would then mistake a new file for the one that it has open.
const lostInodes = 1 << 26

func (t *txn) beginLineage(lineage uint64) {
	t.footprint.ChangedAll = true
	t.lineage = lineage
	t.restores++
	t.sessions.endAll()
}

// versionOf returns a file's version as clients see it. It grows even when a new lineage brings
// back older contents, so that clients drop what they have cached.
func (s *State) versionOf(file *inode) uint64 { return s.lineage<<44 + file.version }
