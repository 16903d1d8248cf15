package repair

import (
	"fmt"
	"testing"

	"dfs/nn/namespace"
)

func deletionsOf(s *survey) (count int) {
	for _, c := range s.copies {
		count += len(c.node.stream.orders.unsent.GetDelete())
	}
	return count
}

func TestEveryTraitOfProofIsRequiredToDelete(t *testing.T) {
	d := deleter{new(proposal)}
	for _, lacking := range []traits{0, intact, staying, reported, reachable, serving, obedient, responsive} {
		want := rank(lacking == 0)
		surplus := surveyOf(1, soundCopy, soundCopy&^lacking)
		d.deleteSurplus(surplus)
		same(t, fmt.Sprintf("surplus deletions without %08b", lacking), deletionsOf(surplus), want)

		leftover := surveyOf(1, corruptCopy, soundCopy&^lacking)
		d.deleteLeftovers(leftover)
		same(t, fmt.Sprintf("leftover deletions without %08b", lacking), deletionsOf(leftover), want)
	}
}

func TestBlockIsSealedBeforeACopyIsDeleted(t *testing.T) {
	d, s := deleter{new(proposal)}, surveyOf(1, soundCopy, soundCopy)
	s.block.State = namespace.Closed
	same(t, "result", d.deleteSurplus(s), proposed)
	same(t, "deletions", deletionsOf(s), 0)
	same(t, "seals", len(d.proposal.seals), 1)
}

func TestSurplusIsDeletedFromTheFullestNode(t *testing.T) {
	d, s := deleter{new(proposal)}, surveyOf(2, soundCopy, soundCopy, soundCopy)
	fullest := s.copies[1].node
	fullest.disks.used = mib
	same(t, "result", d.deleteSurplus(s), started)
	same(t, "deletions", deletionsOf(s), 1)
	same(t, "bytes that leave the fullest node", fullest.pending.leaving, mib)
}
