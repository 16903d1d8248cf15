package trust

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/internal/pki"
	"dfs/internal/require"
	"dfs/rpc"
)

func TestAStatedCallerCountsOnlyAsFarAsTheCredentialGoes(t *testing.T) {
	root := func() *rpc.Caller {
		return &rpc.Caller{Name: "root", Groups: []uint32{0, 7}, Process: 9, Checked: true, Admin: true}
	}
	for name, test := range map[string]struct {
		identity     rpc.Identity
		stated, want *rpc.Caller
	}{
		"user": {
			rpc.Identity{Role: rpc.RoleUser, Name: "u", UID: 5, GID: 6}, root(),
			&rpc.Caller{Name: "u", Uid: 5, Gid: 6, Process: 9},
		},
		"mount": {
			rpc.Identity{Role: rpc.RoleMount}, root(),
			&rpc.Caller{Name: "root", Groups: []uint32{0, 7}, Process: 9, Checked: true},
		},
		"squashed mount": {
			rpc.Identity{Role: rpc.RoleMount, SquashRoot: true}, root(),
			&rpc.Caller{Name: "nobody", Uid: nobody, Gid: nobody, Groups: []uint32{nobody, 7}, Process: 9},
		},
		"squashed mount that states no caller": {
			rpc.Identity{Role: rpc.RoleMount, SquashRoot: true}, nil,
			&rpc.Caller{Name: "nobody", Uid: nobody, Gid: nobody},
		},
		"owner": {
			rpc.Identity{Role: rpc.RoleOwner, Name: "o", UID: 5}, nil,
			&rpc.Caller{Name: "o", Uid: 5, Admin: true},
		},
		"owner's mount, for another user": {
			rpc.Identity{Role: rpc.RoleOwner}, &rpc.Caller{Uid: 5, Checked: true},
			&rpc.Caller{Uid: 5, Checked: true},
		},
	} {
		if got := limitToIdentity(test.identity, test.stated); !proto.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestATokenAndACertificateGiveTheSameCaller(t *testing.T) {
	l, _ := newLeader(t)
	token := putToken(t, l, "text")
	byToken, err := l.Caller(rpc.Identity{Role: rpc.RoleDatanode}, &rpc.Caller{Token: new("text"), Process: 9, Admin: true, Checked: true})
	require.OK(t, err)
	byCertificate, err := l.Caller(pki.IdentityOf(token), &rpc.Caller{Process: 9, Admin: true, Checked: true})
	require.OK(t, err)
	if want := (&rpc.Caller{Name: "u", Uid: 7, Process: 9}); !proto.Equal(byToken, want) || !proto.Equal(byCertificate, want) {
		t.Errorf("the token gave %v and the certificate %v, want %v", byToken, byCertificate, want)
	}
}
