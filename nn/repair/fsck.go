package repair

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// Judgement is what fsck says of a block.
type Judgement struct {
	Verdict rpc.FileHealth_Verdict
	// Live and Wanted count replicas or, for a coded block, distinct shards.
	Live, Wanted int
	// Problem may be set for a healthy block too, as a warning.
	Problem string
	// Holders are the good copies on nodes that are not dead.
	Holders []*rpc.Holder
}

func (s *survey) judge() Judgement {
	if s.liveness != namespace.Live {
		return Judgement{Verdict: rpc.FileHealth_UNREADABLE, Problem: "the block was deleted"}
	}
	// A copy on a node that is out of service counts until it has been replaced.
	liveCopies := max(s.count(s.stored, readable|serving), min(s.count(s.stored, readable), s.stored.Copies))
	verdict, problem := s.verdict(liveCopies)

	var listed []blockCopy
	for _, c := range s.copies {
		replaced := c.node.decommissioning() && s.isReplaced(&c, safe)
		if c.is(s.stored, good) && c.node.liveness != dead && !replaced {
			listed = append(listed, c)
		}
	}
	slices.SortFunc(listed, func(a, b blockCopy) int {
		return cmp.Or(int(a.Shard)-int(b.Shard), cmp.Compare(a.node.name(), b.node.name()))
	})
	return Judgement{verdict, liveCopies, s.stored.Copies, problem, holderMessages(listed)}
}

func (s *survey) verdict(liveCopies int) (rpc.FileHealth_Verdict, string) {
	switch {
	case s.block.Length == 0:
	case !s.canRead(readable):
		return rpc.FileHealth_UNREADABLE, s.describeLoss(liveCopies)
	case liveCopies < s.stored.Copies:
		return rpc.FileHealth_AT_RISK, s.describeLoss(liveCopies)
	case slices.ContainsFunc(s.copies, func(c blockCopy) bool { return c.node.disks.draining }):
		// Admins wait for fsck to pass before they pull a disk.
		return rpc.FileHealth_AT_RISK, "a copy may be on a removed disk that is still being drained"
	case (s.stored.coding != nil || s.isMisplaced()) && !s.racks(s.stored, readable).SurvivesRackLoss():
		return rpc.FileHealth_HEALTHY, "the loss of one rack would be fatal"
	}
	return rpc.FileHealth_HEALTHY, ""
}

func (s *survey) describeLoss(liveCopies int) string {
	text := fmt.Sprintf("%d of %d replicas are live", liveCopies, s.stored.Copies)
	if s.stored.coding != nil {
		text = fmt.Sprintf("%d of %d shards are live, and reading takes %d", liveCopies, s.stored.Copies, s.stored.Needed)
	}
	var corrupt int
	var unreachable []string
	for i := range s.copies {
		if c := &s.copies[i]; !c.has(intact) {
			corrupt++
		} else if s.stored.matches(c) && !c.has(reachable) {
			unreachable = append(unreachable, c.node.name())
		}
	}
	if corrupt > 0 {
		text += fmt.Sprintf("; %d corrupt", corrupt)
	}
	if len(unreachable) > 0 {
		slices.Sort(unreachable)
		text += fmt.Sprintf("; %d on unreachable datanodes (%s)", len(unreachable), strings.Join(unreachable, ", "))
	}
	return text
}
