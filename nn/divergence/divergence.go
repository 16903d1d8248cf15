// Package divergence finds and replaces a namenode's state that differs from the others'.
// Namenodes that apply one log must have one state, but a bug or bad memory can break that.
//
//  1. The leader logs the record hashRequest. Each namenode copies its state as it
//     is after that entry, and hashes the copy (Hasher).
//  2. The leader collects the hashes (Comparison). It logs a Divergence for each namenode
//     that differs from a majority, which may be the leader itself.
//  3. A namenode that finds a Divergence for its own hash (Node) stops, sets its log aside,
//     and starts again empty. The leader then sends it an image.
//
// Invariants:
//   - A namenode that took a leader's image agrees with that leader whether it was right
//     or not. So it has no vote until a comparison has confirmed it.
//   - All these edits are plain records, which a namenode of any version can apply.
package divergence

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"dfs/nn/peers"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// The records in the registry. The tables are by a namenode's name.
const (
	hashRequest replicated.ClusterKey             = "hash-request"
	divergences replicated.Table[*rpc.Divergence] = "divergences"
	stateCopies replicated.Table[*rpc.StateCopy]  = "state-copies"
)

// repairedShown is how long the status tells of a divergence that has been repaired.
const repairedShown = 24 * time.Hour

// ErrDiverged is why a namenode stops serving from its log.
var ErrDiverged = errors.New("this namenode's state differs from that of the majority")

// AsksForHash says whether the state must be given to the Hasher after an edit's entry.
func AsksForHash(edit *rpc.Edit) bool { return hashRequest.ChangedBy(edit) }

// Node tells one namenode whether its own state has diverged.
type Node struct {
	Name   string
	State  *replicated.State
	Hasher *Hasher
	// Namenodes returns the members of the edit log.
	Namenodes func() []*rpc.NamenodeStatus
	Now       func() time.Time // the agreed time
	Logger    *slog.Logger
}

// HasDiverged says whether the log holds a Divergence for this namenode's state, and still
// has the voters that can give it a better state. A restored log has no such voters.
func (n *Node) HasDiverged() bool {
	own, _ := n.Hasher.latest()
	majority := n.Of(n.Name).GetMajority()
	if majority == nil || majority.Index != own.GetIndex() || bytes.Equal(majority.Hash, own.Hash) {
		return false
	}
	others := slices.DeleteFunc(n.Namenodes(), func(member *rpc.NamenodeStatus) bool { return !member.Voter || member.Name == n.Name })
	return len(others) > 1
}

// Of returns the Divergence that is logged for a namenode, or nil.
func (n *Node) Of(name string) *rpc.Divergence { return divergences.Get(n.State, name) }

// Comparison compares the namenodes' hashes during one term.
type Comparison struct {
	*Node
	log      replicated.Committer
	reportOf func(name string) *rpc.NamenodeReport
	split    atomic.Bool
}

// Lead returns the comparison of a new term. The function reportOf returns nil for a namenode that does not answer.
func (n *Node) Lead(log replicated.Committer, reportOf func(name string) *rpc.NamenodeReport) *Comparison {
	return &Comparison{Node: n, log: log, reportOf: reportOf}
}

// Split says that the leader's state differs from another's, and no majority has the leader's.
// No block may be deleted meanwhile.
func (c *Comparison) Split() bool { return c.split.Load() }

// Compare judges the hashes that have come, and asks for new ones when it is time. It compares nothing while the disk is low.
func (c *Comparison) Compare(diskLow bool) error {
	own, busy := c.Hasher.latest()
	members := c.Namenodes()
	if len(members) == 1 {
		c.split.Store(false)
		if known := divergences.Get(c.State, c.Name); known != nil && !known.Repaired {
			return divergences.Remove(c.log, c.Name) // an admin has restored this state
		}
		return nil
	}
	if busy || diskLow {
		return nil
	}
	ballots, err := c.collectBallots(members, own.GetIndex())
	if err != nil {
		return err
	}
	if err := c.judgeStates(ballots, own.GetIndex()); err != nil {
		return err
	}
	if time.Since(own.finished) < hashInterval(own.took, ballots.incomplete(), c.State.Index() > own.GetIndex()) || c.HasDiverged() {
		return nil
	}
	return hashRequest.Put(c.log, nil)
}

// hashInterval returns the pause after a hash. In the steady state, hashing takes at
// most a hundredth of a processor.
func hashInterval(took time.Duration, incomplete, changed bool) time.Duration {
	switch {
	case incomplete: // a namenode has given no hash, as happens when it has just started
		return max(3*peers.Interval, 10*took)
	case changed:
		return max(10*time.Second, 100*took)
	}
	return time.Hour
}

func (c *Comparison) collectBallots(members []*rpc.NamenodeStatus, index uint64) (all ballots, err error) {
	for _, member := range members {
		report, copied := c.reportOf(member.Name), stateCopies.Get(c.State, member.Name)
		if report.GetImageIndex() > copied.GetImageIndex() {
			copied = &rpc.StateCopy{ImageIndex: report.ImageIndex}
			if err := stateCopies.Put(c.log, member.Name, copied); err != nil {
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

func (c *Comparison) judgeStates(all ballots, index uint64) error {
	right := all.majority()
	if right == "" {
		if all.differ() && !c.split.Swap(true) {
			c.Logger.Error("the namenodes hold different states, and no majority has one yet: no block is deleted meanwhile")
		}
		return nil
	}
	for _, b := range all {
		var err error
		switch b.hash {
		case "":
		case right:
			err = c.recordMatch(b)
		default:
			err = c.recordDivergence(b, &rpc.StateHash{Index: index, Hash: []byte(right)})
		}
		if err != nil {
			return err
		}
	}
	c.split.Store(c.HasDiverged())
	return nil
}

func (c *Comparison) recordMatch(b ballot) error {
	if b.copied {
		copied := stateCopies.Get(c.State, b.name)
		copied.Confirmed = true
		if err := stateCopies.Put(c.log, b.name, copied); err != nil {
			return err
		}
	}
	known := divergences.Get(c.State, b.name)
	if known == nil || known.Repaired {
		return nil
	}
	known.Repaired = true
	return divergences.PutUntil(c.log, b.name, known, c.Now().Add(repairedShown))
}

func (c *Comparison) recordDivergence(b ballot, majority *rpc.StateHash) error {
	if divergences.Get(c.State, b.name).GetMajority().GetIndex() == majority.Index {
		return nil
	}
	c.Logger.Error("a namenode's state differs from the majority's, and will be replaced: check that machine's memory and disk",
		"namenode", b.name, "index", majority.Index)
	return divergences.Put(c.log, b.name, &rpc.Divergence{Majority: majority, Time: c.Now().UnixNano()})
}
