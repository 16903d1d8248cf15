package pki

import (
	"path/filepath"
	"testing"
	"time"

	"dfs/rpc"
	"dfs/rpc/transport"
)

func successor(authority *Authority) *Authority {
	return must(ParseAuthority(must(authority.Successor(time.Now()))))
}

func issueWithLineage(t *testing.T, authority *Authority, credential *rpc.Credential) *Keys {
	t.Helper()
	keys := must(Prepare(filepath.Join(t.TempDir(), "keys")))
	err := keys.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		certificate, err := authority.Issue(credential, publicKey, time.Now())
		return &rpc.Admission{Certificate: certificate, Authority: authority.Certificate(), FormerAuthorities: authority.Former()}, err
	})
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestWhoIsAdmittedAfterRotations(t *testing.T) {
	first := newTestAuthority()
	second, branch := successor(first), successor(first)
	third := successor(second)
	away, unlisted := issueWithLineage(t, first, alice), issueWithLineage(t, first, alice)

	strict := issueWithLineage(t, third, namenode)
	strict.AdmitOnlyIssued(func(peer rpc.Identity) bool {
		return string(peer.Certificate.Fingerprint) == string(away.Certificate().Fingerprint)
	})
	rotating, behind, done := issueWithLineage(t, third, namenode), issueWithLineage(t, first, namenode), issueWithLineage(t, third, namenode)
	if err := done.Retire(2); err != nil {
		t.Fatal(err)
	}
	done = must(Open(done.dir))

	for name, test := range map[string]struct {
		client, server *Keys
		admitted       bool
	}{
		"a listed certificate from two authorities ago": {away, strict, true},
		"one that is not listed":                        {unlisted, strict, false},
		"an old one, before it is retired":              {unlisted, rotating, true},
		"an old one, after that and a restart":          {away, done, false},
		"a new one":                                     {issueWithLineage(t, third, alice), done, true},
		"a new one, at a server that is behind":         {issueWithLineage(t, third, alice), behind, true},
		"another successor of the first authority":      {issueWithLineage(t, branch, alice), rotating, false},
		"a longer line from that one":                   {issueWithLineage(t, successor(successor(branch)), alice), done, false},
		"another cluster's successor":                   {issueWithLineage(t, successor(newTestAuthority()), alice), behind, false},
	} {
		conn, err := transport.Dial(t.Context(), test.client, serve(t, test.server), rpc.RoleNamenode)
		if err == nil {
			_ = conn.Close()
		}
		if (err == nil) != test.admitted {
			t.Errorf("%s: %v", name, err)
		}
	}
	if !away.Due(time.Now()) {
		t.Error("a certificate is not due, though its holder has seen a newer authority")
	}
	if invitation, _ := third.Invite(alice); !away.Trusts(invitation) {
		t.Error("a folder from before the rotations takes an invitation for another cluster's")
	}
}

// Version 0.2.0 takes a certificate only if its URI has this scheme, and would ignore a subdir.
func TestOlderProgramsRefuseAConfinedCertificate(t *testing.T) {
	confined := &rpc.Credential{Id: "c", Role: "mount", Name: "c", Subdir: []byte("/team")}
	keys := issue(t, newTestAuthority(), confined, time.Now())
	if keys.current().chain.Leaf.URIs[0].Scheme == "dfs-credential" || string(keys.Credential().Subdir) != "/team" {
		t.Errorf("the certificate has %v", keys.current().chain.Leaf.URIs)
	}
}
