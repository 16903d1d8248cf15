package namespace

import (
	"math"
	"slices"

	"dfs/rpc"
)

// MaxCopies and MaxSources bound the blocks that one OpenCopies edit makes, and those that it keeps.
const MaxCopies, MaxSources = 64, 1024

// compaction is the logged part of a file's compaction, which package nn/compaction drives.
// It holds a reference to each of its blocks, as a lease does.
type compaction struct {
	blocks   []uint64 // that get the copied bytes
	sources  []uint64 // that they are read from
	snapshot uint32   // lastSnapshot when it started
	copied   bool     // since it started, another file has got the file's extents
}

func (c *compaction) code(k *codec) {
	k.flags(&c.copied)
	number(k, &c.snapshot)
	for _, ids := range []*[]uint64{&c.blocks, &c.sources} {
		list(k, ids)
		for i := range *ids {
			k.fixed64(&(*ids)[i])
		}
	}
}

// compactionOf returns a file's compaction, or nil.
func (s *State) compactionOf(file uint64) *compaction {
	data, ok := s.tables[compactions].Get(listingKey(Compacting, file))
	if !ok {
		return nil
	}
	c, k := &compaction{}, reader(data)
	c.code(&k)
	return c
}

// Copies returns the blocks of a file's latest OpenCopies edit, until its compaction ends.
func (s *State) Copies(file uint64) []uint64 {
	if c := s.compactionOf(file); c != nil {
		return c.blocks
	}
	return nil
}

// KeepsBlocks says that KeepBlocks is in force.
func (s *State) KeepsBlocks() bool { return s.keepBlocks }

func errKeepingBlocks() *rpc.Error {
	return rpc.Errorf(rpc.Code_BUSY, "no file is compacted until the upgrade is finalized")
}

// compactable returns a file whose compaction may take a step. The compaction is empty if none has started.
func (t *txn) compactable(id uint64) (*inode, *compaction, *rpc.Error) {
	file, c := t.inodes.get(id), t.compactionOf(id)
	if c == nil {
		c = &compaction{snapshot: t.lastSnapshot}
	}
	switch {
	case file == nil:
		return nil, nil, errStale(id)
	case !file.isRegular() || !t.tracksCandidates:
		return nil, nil, rpc.Errorf(rpc.Code_INVALID, "inode %d cannot be compacted", id)
	case t.keepBlocks:
		return nil, nil, errKeepingBlocks()
	case c.copied || t.history.isInSnapshotAfter(id, min(c.snapshot, file.stamp)):
		return nil, nil, rpc.Errorf(rpc.Code_CONFLICT, "inode %d shares its blocks with a snapshot or another file", id)
	}
	return file, c, nil
}

// isInSnapshotAfter says whether a snapshot that is newer than the given one contains an inode.
func (h *history) isInSnapshotAfter(id uint64, snapshot uint32) bool {
	return snapshot < h.lastSnapshot && h.newestContaining(id, h.lastSnapshot) > snapshot
}

func (t *txn) openCopies(edit *rpc.OpenCopies) *rpc.Error {
	file, c, err := t.compactable(edit.GetInode())
	switch {
	case err != nil:
		return err
	case edit.Count > MaxCopies || len(edit.Sources) > MaxSources:
		return rpc.Errorf(rpc.Code_TOO_BIG, "a compaction opens %d blocks and reads %d at most", MaxCopies, MaxSources)
	case t.lastBlock > math.MaxUint32-edit.Count:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the epoch has no block ids left")
	}
	t.endCompaction(file.id)
	c.blocks, c.sources = nil, nil
	for _, id := range edit.Sources {
		if b := t.blocks.get(id); b != nil && b.refs > 0 {
			t.blocks.retain(id)
			c.sources = append(c.sources, id)
		}
	}
	t.blocks.seal(c.sources)
	for range edit.Count {
		b := t.blocks.create(file)
		t.blocks.retain(b.id)
		c.blocks = append(c.blocks, b.id)
	}
	t.setRow(compactions, listingKey(Compacting, file.id), c)
	return nil
}

func (t *txn) sealCopies(edit *rpc.SealCopies) *rpc.Error {
	_, c, err := t.compactable(edit.GetInode())
	if err != nil {
		return err
	}
	for _, update := range edit.Blocks {
		if !slices.Contains(c.blocks, update.GetBlock()) || t.blocks.get(update.Block).state != Open || update.Length > maxBlockLength {
			return rpc.Errorf(rpc.Code_INVALID, "block %x is not an open copy of inode %d, or is too long", update.GetBlock(), edit.Inode)
		}
	}
	for _, update := range edit.Blocks {
		b := t.blocks.get(update.Block)
		t.blocks.modifyAndReport(b)
		b.state, b.length, b.holders = Sealed, update.Length, update.Holders
	}
	return nil
}

func (t *txn) endCompaction(file uint64) {
	c := t.compactionOf(file)
	if c == nil {
		return
	}
	for _, id := range slices.Concat(c.blocks, c.sources) {
		t.blocks.release(id)
	}
	t.tables[compactions].Delete(listingKey(Compacting, file))
}
