package nn

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dfs/internal/disk"
	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/rpc/transport"
)

func withKeys(config *Config) {
	config.KeysDir, config.Listen = filepath.Join(config.Dir, "keys"), "127.0.0.1:0"
}

func TestALeaderThatFailsToBeginTriesAgain(t *testing.T) {
	n := startNamenode(t, withKeys, func(config *Config) {
		obstacle := filepath.Join(config.KeysDir, "keys.pem"+disk.TemporarySuffix, "obstacle")
		if err := os.MkdirAll(obstacle, 0o700); err != nil {
			t.Fatal(err)
		}
	})
	n.expect(n.ask(n.session(), 2, create("f")), rpc.Code_OK)
}

func TestRevokingAnAdminVoidsOnlyItsTokensAndUnusedInvitations(t *testing.T) {
	n := startNamenode(t, withKeys)
	invite := func(trust rpc.TrustClient) *rpc.Invitation {
		terms := &rpc.Credential{Role: string(rpc.RoleAdmin), Name: "admin"}
		invitation, err := trust.Invite(t.Context(), &rpc.InviteRequest{Terms: terms, Lifetime: int64(time.Hour)})
		n.check(err)
		return invitation
	}
	join := func(invitation *rpc.Invitation) (*pki.Keys, error) {
		keys, err := pki.Prepare(t.TempDir())
		n.check(err)
		_, err = keys.Join(t.Context(), invitation, &rpc.JoinRequest{})
		return keys, err
	}
	admit := func(invitation *rpc.Invitation) (rpc.TrustClient, *rpc.Credential) {
		keys, err := join(invitation)
		n.check(err)
		conn, err := transport.ConnectNamenode(keys, &rpc.Endpoint{Address: invitation.Addresses[0]})
		n.check(err)
		t.Cleanup(func() { n.check(conn.Close()) })
		return rpc.NewTrustClient(conn), keys.Credential()
	}
	first, credential := admit(invite(rpc.NewTrustClient(n.conn)))
	second, _ := admit(invite(first))
	unused := invite(first)
	_, err := first.IssueToken(t.Context(), &rpc.InviteRequest{Lifetime: int64(time.Hour)})
	n.check(err)
	_, err = second.Revoke(t.Context(), credential)
	n.check(err)
	if list, err := second.ListCredentials(t.Context(), &rpc.Empty{}); err != nil || len(list.Tokens) > 0 {
		t.Errorf("a revoked admin's token is listed as good: %v, %v", list.GetTokens(), err)
	}
	if _, err := join(unused); !errors.Is(err, pki.ErrSpentInvitation) {
		t.Errorf("a revoked admin's invitation got %v", err)
	}
	admit(invite(second))
}

func TestFsckGivesAwayNoChecksum(t *testing.T) {
	n := startNamenode(t)
	session := n.session()
	made := n.ask(session, 2, create("f"))
	n.expect(n.ask(session, 3, &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{
		Inode:   made.Attr.Inode,
		Blocks:  []*rpc.BlockUpdate{{Block: made.Grant.Block, Length: 4}},
		Splices: []*rpc.Splice{{End: 4, Extents: []*rpc.Extent{{Length: 4, Block: made.Grant.Block, Crc: 1234}}}},
		Change:  &rpc.AttrChange{Mode: new(uint32(0o600))},
	}}}), rpc.Code_OK)
	stranger := &rpc.Caller{Uid: 4321, Gid: 4321}
	files, err := rpc.NewAdminClient(n.conn).Fsck(t.Context(), &rpc.FsckRequest{Path: []byte("/f"), All: true, Caller: stranger})
	n.check(err)
	file, err := files.Recv()
	n.check(err)
	if len(file.Extents) != 1 || file.Extents[0].Extent.Crc != 0 {
		t.Errorf("a user who may not read the file was told %v", file)
	}
}
