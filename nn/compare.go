package nn

// Namenodes that apply one log must have one state. A bug or bad memory can break
// that, so they compare hashes:
//
//  1. The leader logs the record hashRequestKey. Each namenode copies its state as it
//     is after that entry, and hashes the copy (hasher.go).
//  2. The leader collects the hashes (peers.go). For each namenode that differs from a
//     majority, itself too, it logs a Divergence.
//  3. A namenode that finds a Divergence for its own hash stops, sets its log aside,
//     and starts again empty. The leader then sends it an image.
//
// A namenode that took a leader's image agrees with that leader whether it was right
// or not. So it has no vote until a comparison has confirmed it.
//
// All these edits are plain records, which a namenode of any version can apply.

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"dfs/rpc"
)

const hashRequestKey = "hash-request" // in clusterTable

// These tables of the registry are by namenode.
const (
	divergences table[*rpc.Divergence] = "divergences"
	stateCopies table[*rpc.StateCopy]  = "state-copies"
)

// divergenceShown is how long the status tells of a divergence that has been repaired.
const divergenceShown = 24 * time.Hour

var errDiverged = errors.New("this namenode's state differs from that of the majority")

// hasDiverged says whether the log holds a verdict against this namenode's state, and
// still has the voters that can give it a better one. A restored log has none.
func (s *server) hasDiverged() bool {
	own, _ := s.hasher.latest()
	majority := divergences.get(s, s.config.Name).GetMajority()
	if majority == nil || majority.Index != own.GetIndex() || bytes.Equal(majority.Hash, own.Hash) {
		return false
	}
	others := slices.DeleteFunc(s.log.Members(), func(member *rpc.NamenodeStatus) bool { return !member.Voter || member.Name == s.config.Name })
	return len(others) > 1
}

// awaitDivergence returns errDiverged once hasDiverged is true, or nil when ctx ends.
func (s *server) awaitDivergence(ctx context.Context) error {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for !s.hasDiverged() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
	return errDiverged
}

// compareStates judges the hashes that have come, and asks for new ones when it is time.
func (t *term) compareStates() error {
	own, busy := t.hasher.latest()
	members := t.log.Members()
	if len(members) == 1 {
		t.split.Store(false)
		if known := divergences.get(t.server, t.config.Name); known != nil && !known.Repaired {
			return divergences.remove(t, t.config.Name) // an admin has restored this state
		}
		return nil
	}
	if busy || t.diskLow.Load() {
		return nil
	}
	ballots, err := t.collectBallots(members, own.GetIndex())
	if err != nil {
		return err
	}
	if err := t.judgeStates(ballots, own.GetIndex()); err != nil {
		return err
	}
	if time.Since(own.finished) < hashInterval(own.took, ballots.awaited(), t.state.position(0).Index > own.GetIndex()) || t.hasDiverged() {
		return nil
	}
	return t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: hashRequestKey})
}

// hashInterval returns the pause after a hash. In the steady state, hashing takes at
// most a hundredth of a processor.
func hashInterval(took time.Duration, awaited, changed bool) time.Duration {
	switch {
	case awaited: // as one that has just started is
		return max(3*peerInterval, 10*took)
	case changed:
		return max(10*time.Second, 100*took)
	}
	return time.Hour
}

func (t *term) collectBallots(members []*rpc.NamenodeStatus, index uint64) (all ballots, err error) {
	for _, member := range members {
		report, copied := t.reportOf(member.Name), stateCopies.get(t.server, member.Name)
		if report.GetImageIndex() > copied.GetImageIndex() {
			copied = &rpc.StateCopy{ImageIndex: report.ImageIndex}
			if err := stateCopies.put(t, member.Name, copied); err != nil {
				return nil, err
			}
		}
		b := ballot{name: member.Name, voter: member.Voter, copied: copied != nil && !copied.Confirmed, able: rpc.LevelOf(report.GetLevel()) > rpc.FirstLevel}
		if state := report.GetState(); state.GetIndex() == index {
			b.hash = string(state.GetHash())
		}
		all = append(all, b)
	}
	return all, nil
}

func (t *term) judgeStates(all ballots, index uint64) error {
	right := all.majority()
	if right == "" {
		if all.differ() && !t.split.Swap(true) {
			t.logger.Error("the namenodes hold different states, and no majority has one yet: no block is deleted meanwhile")
		}
		return nil
	}
	for _, b := range all {
		var err error
		switch b.hash {
		case "":
		case right:
			err = t.confirmState(b)
		default:
			err = t.condemnState(b, &rpc.StateHash{Index: index, Hash: []byte(right)})
		}
		if err != nil {
			return err
		}
	}
	t.split.Store(t.hasDiverged())
	return nil
}

func (t *term) confirmState(b ballot) error {
	if b.copied {
		copied := stateCopies.get(t.server, b.name)
		copied.Confirmed = true
		if err := stateCopies.put(t, b.name, copied); err != nil {
			return err
		}
	}
	known := divergences.get(t.server, b.name)
	if known == nil || known.Repaired {
		return nil
	}
	known.Repaired = true
	return divergences.putUntil(t, b.name, known, t.clock.Now().Add(divergenceShown))
}

func (t *term) condemnState(b ballot, majority *rpc.StateHash) error {
	if divergences.get(t.server, b.name).GetMajority().GetIndex() == majority.Index {
		return nil
	}
	t.logger.Error("a namenode's state differs from the majority's, and will be replaced: check that machine's memory and disk",
		"namenode", b.name, "index", majority.Index)
	return divergences.put(t, b.name, &rpc.Divergence{Majority: majority, Time: t.clock.Now().UnixNano()})
}
