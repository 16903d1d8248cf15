package trust

import (
	"log/slog"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/internal/wake"
	"dfs/nn/memlog"
	"dfs/nn/restore"
	"dfs/rpc"
)

const day = 24 * time.Hour

// newLeader returns the leader of a one-machine cluster, and how far its clock is ahead.
func newLeader(t *testing.T) (*Leader, *time.Duration) {
	log, ahead, changed := memlog.New(t), new(time.Duration), new(wake.Broadcast)
	node := NewNode(Config{State: log.State, Restore: new(restore.Record), Changed: changed, Now: func() time.Time { return time.Now().Add(*ahead) }})
	log.Applied = func(edit *rpc.Edit) {
		if NeedsLoad(edit) {
			require.OK(t, node.Load())
		}
	}
	check := restore.NewCheck(log.Term, restore.Config{State: log.State, Record: node.Restore, Changed: changed, Logger: slog.New(slog.DiscardHandler)})
	return node.Lead(log.Term, check, nil, ""), ahead
}

// putToken logs a token that has just been issued for an hour.
func putToken(t *testing.T, l *Leader, text string) *rpc.Credential {
	expires := time.Now().Add(time.Hour)
	token := &rpc.Credential{Id: tokenID(text), Role: string(rpc.RoleUser), Name: "u", Uid: 7, Issued: time.Now().UnixNano(), Expires: expires.UnixNano()}
	require.OK(t, tokens.PutUntil(l.term, token.Id, token, expires))
	return token
}

func TestARestoreWhoseClockIsAheadRelearnsRevokedTokens(t *testing.T) {
	l, ahead := newLeader(t)
	token := putToken(t, l, "revoked")
	record := &rpc.RevokedTokens{Uid: token.Uid, Count: 1, Latest: []uint64{shortID(token)}}
	record.Proof = l.tokensProof(record)
	*ahead = day
	require.OK(t, l.relearnTokens(record))
	*ahead = 0
	if _, err := l.bearer("revoked"); err == nil {
		t.Error("once the clock is right, the revoked token works")
	}
}

func TestARestoreWhoseClockIsBehindWaitsForRevocations(t *testing.T) {
	l, _ := newLeader(t)
	putToken(t, l, "revoked")
	require.OK(t, restore.Table.Put(l.term, restore.LatestKey, &rpc.Restore{Time: time.Now().Add(-day).UnixNano()}))
	if _, err := l.bearer("revoked"); rpc.CodeOf(err) != rpc.Code_UNAVAILABLE {
		t.Errorf("before any datanode has told what is revoked, a token got %v", err)
	}
}

func TestOneDatanodeRevokesAnAdminOnlyWithAProof(t *testing.T) {
	l, _ := newLeader(t)
	admin := &rpc.Credential{Role: string(rpc.RoleAdmin), Name: "admin"}
	require.OK(t, l.addCredential(admin))
	require.OK(t, restore.Table.Put(l.term, restore.LatestKey, &rpc.Restore{Time: time.Now().Add(day).UnixNano()}))
	for _, proof := range [][]byte{nil, []byte("wrong"), l.certificateProof(admin.Id)} {
		if revoked.Get(l.State, admin.Id) != nil {
			t.Fatal("the admin was revoked without a proof")
		}
		require.OK(t, l.RelearnFromDatanode("dn1", &rpc.Revocations{Certificates: map[string][]byte{admin.Id: proof}}))
	}
	if revoked.Get(l.State, admin.Id) == nil {
		t.Error("the proof did not revoke the admin")
	}
}
