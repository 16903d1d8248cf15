package nn

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// upgrade is the namespace as it was when an upgrade started. Every member keeps
// it, and no block is freed, until the upgrade is finalized or rolled back.
type upgrade struct {
	started int64
	before  *namespace.State
}

// apply makes an edit. The caller holds the lock.
func (s *sharedState) apply(index uint64, edit *rpc.Edit) *rpc.Reply {
	keep, rollback := edit.GetKeepBlocks(), edit.GetRollBack() != nil
	switch {
	case keep == nil && !rollback:
		return s.state.Apply(index, edit)
	case keep.GetKeep() && s.upgrade != nil:
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_EXISTS, "an upgrade has been under way since %s: finalize it, or roll it back",
			time.Unix(0, s.upgrade.started).UTC().Format(time.RFC3339))}
	case keep.GetKeep():
		reply := s.state.Apply(index, edit)
		s.upgrade = &upgrade{edit.Time, s.state.Clone()}
		return reply
	case s.upgrade == nil:
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_INVALID, "no upgrade is under way")}
	}
	before := s.upgrade.before
	if s.upgrade = nil; !rollback {
		return s.state.Apply(index, edit)
	}
	s.state.RollBack(before, index, edit)
	return &rpc.Reply{}
}

// upgradeStarted returns 0 unless an upgrade is under way.
func (s *sharedState) upgradeStarted() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.upgrade == nil {
		return 0
	}
	return s.upgrade.started
}

func (a adminService) Upgrade(ctx context.Context, change *rpc.UpgradeChange) (*rpc.Empty, error) {
	return a.administer(ctx, func(t *term) error {
		if t.provisional() { // a rollback begins a lineage, which would hide the datanodes' later changes
			return rpc.Errorf(rpc.Code_READ_ONLY, "the cluster is in safe mode: %s", t.explainRestore())
		}
		switch change.Step {
		case rpc.UpgradeChange_START:
			return t.keepBlocks(true)
		case rpc.UpgradeChange_FINALIZE:
			return t.finalizeUpgrade()
		case rpc.UpgradeChange_ROLL_BACK:
			return t.rollBack()
		}
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "this namenode does not know that step")
	})
}

func (t *term) keepBlocks(keep bool) error {
	return t.commit(&rpc.Edit{Op: &rpc.Edit_KeepBlocks{KeepBlocks: &rpc.KeepBlocks{Keep: keep}}})
}

// finalizeUpgrade gives up the way back: an open upgrade, or the hold that a rollback left.
func (t *term) finalizeUpgrade() error {
	if t.levelIsHeld() {
		if err := t.releaseLevel(); err != nil {
			return err
		}
		if t.state.upgradeStarted() == 0 {
			return t.raiseLevelLocked()
		}
	}
	if err := t.keepBlocks(false); err != nil {
		return err
	}
	return t.raiseLevelLocked()
}

func (t *term) rollBack() error {
	// The hold comes first, or a failure in between would let the level rise.
	if t.state.upgradeStarted() != 0 {
		if err := t.holdLevel(); err != nil {
			return err
		}
	}
	return t.beginLineage(&rpc.Edit{Op: &rpc.Edit_RollBack{RollBack: &rpc.RollBack{}}})
}

// An image holds the namespace. During an upgrade it goes on with
//
//	"dfsupgrd" | version u32 | when the upgrade started, i64 | the namespace of then
//
// with big-endian integers.
type upgradeHeader struct {
	Magic   [8]byte
	Version uint32
	Started int64
}

const upgradeVersion = 1

var upgradeMagic = [8]byte([]byte("dfsupgrd"))

// image is the whole state at one moment. Nothing changes it.
type image struct {
	state   *namespace.State
	upgrade *upgrade
}

// copy takes constant time. The caller holds the lock.
func (s *sharedState) copy() image { return image{s.state.Clone(), s.upgrade} }

func (i image) WriteTo(w io.Writer) (int64, error) {
	written, err := i.state.WriteTo(w)
	if err != nil || i.upgrade == nil {
		return written, err
	}
	header := upgradeHeader{upgradeMagic, upgradeVersion, i.upgrade.started}
	if err := binary.Write(w, binary.BigEndian, header); err != nil {
		return written, err
	}
	more, err := i.upgrade.before.WriteTo(w)
	return written + int64(binary.Size(header)) + more, err
}

func readImage(r io.Reader) (read image, err error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	if read.state, err = namespace.Read(buffered); err != nil {
		return read, err
	}
	var header upgradeHeader
	switch err := binary.Read(buffered, binary.BigEndian, &header); {
	case errors.Is(err, io.EOF):
		return read, nil
	case err != nil:
		return read, fmt.Errorf("reading what follows the namespace: %w", err)
	case header.Magic != upgradeMagic || header.Version != upgradeVersion:
		return read, errors.New("the image has a part that this program cannot read: run a newer dfs")
	}
	read.upgrade = &upgrade{started: header.Started}
	read.upgrade.before, err = namespace.Read(buffered)
	return read, err
}
