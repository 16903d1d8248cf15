package nn

import (
	"testing"
	"time"

	"dfs/rpc"
)

// restoreInPlace restores a namenode from its own folder. No datanode has spoken to it yet.
func (n *namenode) restoreInPlace() {
	n.stop()
	n.check(Restore(n.config, n.config.Dir))
	n.start()
}

func (n *namenode) status() *rpc.ClusterStatus {
	status, err := rpc.NewAdminClient(n.conn).Status(n.t.Context(), &rpc.Empty{})
	n.check(err)
	return status
}

// attach registers an empty datanode, and returns the first orders that it gets.
func (n *namenode) attach(name string, seen *rpc.Position) *rpc.Orders {
	stream, err := rpc.NewDatanodesClient(n.conn).Attach(n.t.Context())
	n.check(err)
	registration := &rpc.Registration{Protocol: rpc.Protocol, Level: uint32(rpc.LatestLevel), Node: &rpc.Datanode{Name: name}, Identity: 1, Seen: seen}
	n.check(stream.Send(&rpc.Report{Number: 1, Registration: registration, Complete: true}))
	orders, err := stream.Recv()
	n.check(err)
	return orders
}

// laterPosition is one that only a newer log has.
var laterPosition = &rpc.Position{Term: 100, Epoch: 1, Index: 1000}

func TestARollbackDoesNotHideWhatARestoreHasLost(t *testing.T) {
	n := startNamenode(t)
	upgrade := func(step rpc.UpgradeChange_Step) error {
		_, err := rpc.NewAdminClient(n.conn).Upgrade(n.t.Context(), &rpc.UpgradeChange{Step: step})
		return err
	}
	n.check(upgrade(rpc.UpgradeChange_START))
	n.restoreInPlace()
	if err := upgrade(rpc.UpgradeChange_ROLL_BACK); rpc.CodeOf(err) != rpc.Code_READ_ONLY {
		t.Errorf("a rollback of an unaccepted restore got %v", err)
	}
	n.attach("dn1", laterPosition)
	if mode := n.status().SafeMode; mode != rpc.SafeMode_SAFE_MODE_RESTORED {
		t.Errorf("after a datanode told of later changes, the mode is %v", mode)
	}
}

func TestLeavingSafeModeDoesNotHideWhatARestoreHasLost(t *testing.T) {
	n := startNamenode(t)
	n.attach("dn1", nil)
	n.attach("dn2", nil)
	n.restoreInPlace()
	n.attach("dn1", nil)
	n.eventually("the safe mode can be left", func() bool {
		_, err := rpc.NewAdminClient(n.conn).SetSafeMode(t.Context(), &rpc.SafeModeChange{Action: rpc.SafeModeChange_LEAVE})
		return err == nil
	})
	if mode := n.status().SafeMode; mode != rpc.SafeMode_SAFE_MODE_OFF {
		t.Errorf("after leaving, the mode is %v", mode)
	}
	n.attach("dn2", laterPosition)
	if mode := n.status().SafeMode; mode != rpc.SafeMode_SAFE_MODE_RESTORED {
		t.Errorf("after a datanode told of later changes, the mode is %v", mode)
	}
}

func TestAnUnacceptedRestoreRevokesOnlyItsOwnTokens(t *testing.T) {
	n := startNamenode(t)
	issue := func() *rpc.Token {
		token, err := rpc.NewTrustClient(n.conn).IssueToken(t.Context(), &rpc.InviteRequest{Lifetime: int64(time.Hour)})
		n.check(err)
		return token
	}
	revoke := func(token *rpc.Token) error {
		_, err := rpc.NewTrustClient(n.conn).RevokeToken(t.Context(), token)
		return err
	}
	older := issue()
	n.restoreInPlace()
	n.attach("dn1", laterPosition)
	if err := revoke(older); rpc.CodeOf(err) != rpc.Code_READ_ONLY {
		t.Fatalf("revoking a token that the newer namenodes would still take got %v", err)
	}
	n.check(revoke(issue()))
	n.administer(rpc.SafeModeChange_ACCEPT_RESTORE)
	n.check(revoke(older))
}
