package repair

import (
	"slices"
	"time"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

// maxHolders is the longest chain, and so the most holders that a commit is believed to have.
const maxHolders = 512

// unconfirmedReplicas tracks the replicas that a commit has named, and that their
// datanodes have not yet reported.
//
// Each has a blockmap.Unconfirmed replica in the block map, beside any shorter one that
// the node did report. It is offered to readers and it delays copying, but it is never
// proof for a deletion. It expires if the node goes on reporting without confirming it.
type unconfirmedReplicas struct {
	env      *env
	nodes    *registry
	replicas *replicaMap
	timers   *timers
	byBlock  map[uint64]unconfirmedCommit // the blocks that have such replicas
}

type unconfirmedCommit struct {
	changed   time.Time // the block's latest change
	nextCheck time.Time // when its timer is due
}

func (u *unconfirmedReplicas) has(block uint64) bool {
	_, ok := u.byBlock[block]
	return ok
}

// add puts the holders of a commit in a loaded block's entry. The caller stores the entry.
func (u *unconfirmedReplicas) add(s *survey, holders []string) {
	commit, found := u.byBlock[s.block.ID]
	length := uint32(s.block.Length)
	for _, name := range holders[:min(len(holders), maxHolders)] {
		// A node that has never attached will send a full report when it does.
		n := u.nodes.byName[name]
		if n == nil || len(n.holders) == 0 || length == 0 {
			continue
		}
		confirmed := false
		s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(old blockmap.Replica) bool {
			if old.Shard != 0 || u.replicas.owner(old) != n {
				return false
			}
			wasReported := old.Flags&blockmap.Unconfirmed == 0
			confirmed = confirmed || wasReported && (old.Length >= length || old.Flags&blockmap.Corrupt != 0)
			return !wasReported
		})
		if !confirmed {
			found = true
			replica := blockmap.Replica{Holder: n.holders[len(n.holders)-1], Length: length, Flags: blockmap.Unconfirmed}
			s.entry.Replicas = append(s.entry.Replicas, replica)
		}
	}
	if found {
		commit.changed = u.env.now
		u.byBlock[s.block.ID] = commit
	}
}

// expire drops from a loaded block's entry the replicas that their nodes have had time
// to confirm. A node need not report a block while it is being written.
func (u *unconfirmedReplicas) expire(s *survey) {
	commit, ok := u.byBlock[s.block.ID]
	if !ok {
		return
	}
	deadline, left := commit.changed.Add(u.env.reportDelay()), false
	s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(replica blockmap.Replica) bool {
		if replica.Flags&blockmap.Unconfirmed == 0 {
			return false
		}
		n := u.replicas.owner(replica)
		expired := n == nil || s.liveness != namespace.Live ||
			s.block.State != namespace.Open && n.liveness == live && n.heard.After(deadline)
		left = left || !expired
		return expired
	})
	if !left {
		delete(u.byBlock, s.block.ID)
	} else if !u.env.now.Before(commit.nextCheck) {
		commit.nextCheck = u.timers.set(s.block.ID, u.env.reportDelay()+u.env.staleAfter()/2)
		u.byBlock[s.block.ID] = commit
	}
}
