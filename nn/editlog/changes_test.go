package editlog

import (
	"fmt"
	"log/slog"
	"testing"

	"dfs/rpc"
)

// membersOf returns members nn1, nn2 and so on, with those ids. The first few vote.
func membersOf(voters, learners uint64) (members membership) {
	for id := uint64(1); id <= voters+learners; id++ {
		name := fmt.Sprint("nn", id)
		members = append(members, &rpc.Member{Id: id, Name: name, Endpoint: &rpc.Endpoint{Socket: name}, Voter: id <= voters})
	}
	return members
}

func TestAChangeIsPlannedOnlyAfterTheOneBeforeIsApplied(t *testing.T) {
	var proposed []membership
	c := &memberChanges{applied: &applied{members: membersOf(3, 0)}, propose: func(m membership) error {
		proposed = append(proposed, m)
		return nil
	}}
	outcomes := make(chan error, 3)
	for _, name := range []string{"nn3", "nn3", "nn2"} {
		c.add(func(m membership) (membership, error) { return m.without(name, func(uint64) bool { return true }) }, outcomes)
		c.proposeNext()
	}
	if len(proposed) != 1 || len(outcomes) > 0 {
		t.Fatalf("%d changes were proposed, and %d answered", len(proposed), len(outcomes))
	}
	c.applied.members = proposed[0]
	c.finishProposed()
	c.proposeNext()
	c.failAll()
	for _, want := range []rpc.Code{rpc.Code_OK, rpc.Code_NOT_FOUND, rpc.Code_NOT_LEADER} {
		wantCode(t, <-outcomes, want)
	}
	if len(proposed) != 2 || len(proposed[1]) != 1 || c.finishProposed() {
		t.Errorf("these were proposed: %v", proposed)
	}
}

func TestAddingAMemberByAKnownName(t *testing.T) {
	members := membersOf(1, 1)
	same, err := members.with(&rpc.Member{Name: "nn2", Endpoint: members[1].Endpoint})
	must(t, err)
	moved, err := members.with(&rpc.Member{Id: 9, Name: "nn2", Endpoint: &rpc.Endpoint{Socket: "new"}})
	must(t, err)
	if same != nil || moved.byID(2).Endpoint.Socket != "new" || members[1].Endpoint.Socket != "nn2" {
		t.Errorf("%v became %v, and %v", members, same, moved)
	}
	_, err = members.with(&rpc.Member{Name: "nn2", CheckpointNode: true})
	wantCode(t, err, rpc.Code_EXISTS)
	_, err = membersOf(1, maxMembers-1).with(&rpc.Member{Name: "another"})
	wantCode(t, err, rpc.Code_INVALID)
}

// healthySet is members that report no endpoint.
type healthySet map[uint64]bool

func (h healthySet) healthy(id uint64) bool              { return h[id] }
func (healthySet) reportedEndpoint(uint64) *rpc.Endpoint { return nil }

func TestOnlyAHealthyLearnerThatHasCaughtUpIsPromoted(t *testing.T) {
	members := membersOf(1, 4)
	members[1].CheckpointNode = true
	healthy, matches := healthySet{1: true, 2: true, 4: true, 5: true}, map[uint64]uint64{2: 10, 3: 10, 4: 9, 5: 10}
	changed := automaticChange(members, healthy, matches, 10, slog.New(slog.DiscardHandler))
	if changed.voters() != 2 || !changed.byID(5).Voter {
		t.Errorf("the members became %v", changed)
	}
}
