package repair

import (
	"slices"
	"time"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
)

// A commit names the holders of its bytes, often before they have reported them.
// Until they do, each has a Claimed replica in the block map, beside any shorter
// one that it did report. A claim is good for reading and holds off copying, but
// proves nothing, and ends if the holder goes on reporting without confirming it.
type claim struct {
	made  time.Time // by the block's latest change
	alarm time.Time
}

// maxHolders is the longest chain, and so the most holders that a commit is believed to have.
const maxHolders = 512

// reportDelay is longer than news of a replica takes to come from a live node.
func (k *Keeper) reportDelay() time.Duration { return k.staleAfter() + time.Second }

func (k *Keeper) addClaims(s *survey, holders []string) {
	pending, claimed := k.claims[s.block.ID]
	length := uint32(s.block.Length)
	for _, name := range holders[:min(len(holders), maxHolders)] {
		// A node that has never attached will tell the truth when it does.
		n := k.byName[name]
		if n == nil || len(n.holders) == 0 || length == 0 {
			continue
		}
		answered := false
		s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(old blockmap.Replica) bool {
			if old.Shard != 0 || k.owners[old.Holder] != n {
				return false
			}
			wasClaim := old.Flags&blockmap.Claimed != 0
			answered = answered || !wasClaim && (old.Length >= length || old.Flags&blockmap.Corrupt != 0)
			return wasClaim
		})
		if !answered {
			claimed = true
			replica := blockmap.Replica{Holder: n.holders[len(n.holders)-1], Length: length, Flags: blockmap.Claimed}
			s.entry.Replicas = append(s.entry.Replicas, replica)
		}
	}
	if claimed {
		k.claims[s.block.ID] = claim{made: k.now, alarm: pending.alarm}
	}
}

// expireClaims drops the claims that their holders have had time to confirm. A
// holder need not report a block while it is being written.
func (k *Keeper) expireClaims(s *survey) {
	pending, ok := k.claims[s.block.ID]
	if !ok {
		return
	}
	deadline, left := pending.made.Add(k.reportDelay()), false
	s.entry.Replicas = slices.DeleteFunc(s.entry.Replicas, func(replica blockmap.Replica) bool {
		if replica.Flags&blockmap.Claimed == 0 {
			return false
		}
		n := k.owners[replica.Holder]
		expired := n == nil || s.fate != namespace.Live ||
			s.block.State != namespace.Open && n.liveness == live && n.heard.After(deadline)
		left = left || !expired
		return expired
	})
	if !left {
		delete(k.claims, s.block.ID)
	} else if !k.now.Before(pending.alarm) {
		pending.alarm = k.remind(s.block.ID, k.reportDelay()+k.staleAfter()/2)
		k.claims[s.block.ID] = pending
	}
}
