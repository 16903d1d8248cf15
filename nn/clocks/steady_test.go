package clocks

import (
	"testing"
	"testing/synctest"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

const day = 24 * time.Hour

// steadyNode is a namespace and its steady clock, with a wall clock that a test can set.
type steadyNode struct {
	state *namespace.State
	clock Steady
	ahead time.Duration
}

func newSteadyNode() *steadyNode {
	n := &steadyNode{state: namespace.New()}
	n.clock.Start(n.state, time.Now())
	n.lead(&rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: &rpc.NewEpoch{Epoch: 1, Cluster: "test"}}})
	n.change(&rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}})
	return n
}

func (n *steadyNode) lead(edit *rpc.Edit) {
	n.clock.Stamp(edit, time.Now().Add(n.ahead))
	n.state.Apply(n.state.Index()+1, edit)
	n.clock.Follow(n.state, edit, true)
}

func (n *steadyNode) change(request *rpc.Request) {
	request.Id, request.Caller = n.state.Index(), &rpc.Caller{Admin: true, Process: n.state.Index()}
	n.lead(&rpc.Edit{Op: &rpc.Edit_Client{Client: &rpc.ClientEdit{Session: 1, Request: request}}})
}

func (n *steadyNode) deleteFile() {
	ref := &rpc.Ref{Path: []byte("/f")}
	n.change(&rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{Ref: ref, Mode: 0o100644}}})
	n.change(&rpc.Request{Op: &rpc.Request_Remove{Remove: &rpc.Remove{Ref: ref}}})
}

func (n *steadyNode) trashAfter(wait time.Duration) uint64 {
	time.Sleep(wait)
	for n.clock.MaintenanceDue(n.state) {
		n.lead(&rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}})
	}
	_, trash := n.state.Usage()
	return trash.Files
}

func TestTrashOutlastsJumpsAtEachLevel(t *testing.T) {
	for name, raiseAt := range map[string]int{"level 1": -1, "level 2": 0, "rising to level 2": 2} {
		synctest.Test(t, func(t *testing.T) {
			n := newSteadyNode()
			for i, ahead := range []time.Duration{0, 4 * day, -4 * day, 0} {
				if i == raiseAt {
					n.lead(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: &rpc.RaiseLevel{Level: 2}}})
				}
				n.ahead = ahead
				n.deleteFile()
				if got := n.trashAfter(time.Hour); got != uint64(i+1) {
					t.Errorf("%s: with the clock %v ahead, the trash holds %d files, want %d", name, ahead, got, i+1)
				}
			}
			if got := n.trashAfter(3*day - 5*time.Hour); got != 4 {
				t.Errorf("%s: just before the retention is over, the trash holds %d files", name, got)
			}
			// At level 1, the trash is late by as much as the clock has jumped.
			wait := 6 * time.Hour
			if raiseAt < 0 {
				wait += 8 * day
			}
			if got := n.trashAfter(wait); got != 0 {
				t.Errorf("%s: in the end, the trash holds %d files", name, got)
			}
		})
	}
}

func TestAFollowerDoesNotRunAheadOfItsLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSteadyNode()
		n.lead(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: &rpc.RaiseLevel{Level: 2}}})
		n.deleteFile()
		var follower Steady
		follower.Start(n.state, time.Now())
		time.Sleep(4 * day) // the leader is off
		n.clock.Start(n.state, time.Now())
		edit := &rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}}
		n.lead(edit)
		follower.Follow(n.state, edit, false)
		if lead := time.Duration(follower.Now() - n.clock.Now()); lead > 0 {
			t.Errorf("the follower is %v ahead", lead)
		}
	})
}
