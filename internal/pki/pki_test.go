package pki

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/transport"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTestAuthority() *Authority {
	return must(ParseAuthority(must(NewAuthority("test", time.Now()))))
}

func issue(t *testing.T, authority *Authority, credential *rpc.Credential, at time.Time) *Keys {
	t.Helper()
	keys := must(Prepare(filepath.Join(t.TempDir(), "keys")))
	err := keys.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		certificate, err := authority.Issue(credential, publicKey, at)
		return &rpc.Admission{Certificate: certificate, Authority: authority.Certificate()}, err
	})
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

// serve admits callers on loopback, and tells each its name as the server sees it.
func serve(t *testing.T, keys *Keys) *rpc.Endpoint {
	t.Helper()
	listeners, endpoint, err := transport.Listen("", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listeners[0].Close() })
	go func() {
		for {
			conn, err := listeners[0].Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				if secured, identity, err := transport.Admit(context.Background(), keys, conn); err == nil {
					_, _ = io.WriteString(secured, string(identity.Role[:4]))
					_, _ = io.Copy(io.Discard, secured)
				}
			}()
		}
	}()
	return endpoint
}

var (
	namenode = &rpc.Credential{Id: "n", Role: "namenode", Name: "nn1"}
	alice    = &rpc.Credential{Id: "a", Role: "user", Name: "alice", Uid: 1000}
)

func TestWhoIsAdmitted(t *testing.T) {
	authority, now := newTestAuthority(), time.Now()
	server := issue(t, authority, namenode, now)
	endpoint := serve(t, server)
	used, _ := authority.Invite(alice)
	fresh, key := authority.Invite(alice)
	server.AdmitInvitees(func(offered string) bool { return offered == key })
	foreignInvitation, _ := newTestAuthority().Invite(alice)
	if err := server.Revoke([]string{"r"}); err != nil {
		t.Fatal(err)
	}
	// It trusts this cluster, so that it is the server that has to refuse.
	foreigner := issue(t, newTestAuthority(), alice, now)
	foreigner.held.authorities = authority.lineage

	for name, test := range map[string]struct {
		keys rpc.Keys
		role rpc.Role
		want string
	}{
		"a user":            {issue(t, authority, alice, now), rpc.RoleNamenode, "user"},
		"an invitee":        {invitee{fresh}, rpc.RoleNamenode, "invi"},
		"no keys":           {nil, rpc.RoleNamenode, "no certificate"},
		"expired":           {issue(t, authority, alice, now.Add(-2*lifetime)), rpc.RoleNamenode, "was refused"},
		"revoked":           {issue(t, authority, &rpc.Credential{Id: "r", Role: "admin", Name: "r"}, now), rpc.RoleNamenode, "was refused"},
		"a foreign caller":  {foreigner, rpc.RoleNamenode, "was refused"},
		"a foreign server":  {issue(t, newTestAuthority(), alice, now), rpc.RoleNamenode, "not a valid one"},
		"the wrong role":    {issue(t, authority, alice, now), rpc.RoleDatanode, "answers where a datanode should"},
		"a used invitation": {invitee{used}, rpc.RoleNamenode, "was refused"},
		"a foreign one":     {invitee{foreignInvitation}, rpc.RoleNamenode, "not the cluster that made"},
	} {
		got := make([]byte, 4)
		conn, err := transport.Dial(t.Context(), test.keys, endpoint, test.role)
		if err == nil {
			_, err = io.ReadFull(conn, got)
			_ = conn.Close()
		}
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}

	bare := tls.Client(must(net.Dial("tcp", endpoint.Address)), &tls.Config{InsecureSkipVerify: true})
	defer bare.Close()
	if n, err := bare.Read(make([]byte, 1)); err == nil {
		t.Errorf("a caller without a certificate got %d bytes", n)
	}
}

func TestRevokingEndsConnectionsAndIsRemembered(t *testing.T) {
	authority := newTestAuthority()
	server := issue(t, authority, namenode, time.Now())
	user := issue(t, authority, alice, time.Now())
	conn := must(transport.Dial(t.Context(), user, serve(t, server), rpc.RoleNamenode))
	defer conn.Close()
	if err := server.Revoke([]string{alice.Id}); err != nil {
		t.Fatal(err)
	}
	_, _ = io.ReadAll(conn) // returns only because the server has hung up

	restarted := must(Open(server.dir))
	if _, err := transport.Dial(t.Context(), user, serve(t, restarted), rpc.RoleNamenode); !errors.Is(err, transport.ErrRefused) {
		t.Fatalf("after a restart: %v", err)
	}
}

func TestKeysArePrivateAndVersioned(t *testing.T) {
	keys := issue(t, newTestAuthority(), alice, time.Now())
	path := filepath.Join(keys.dir, keysFile)
	for _, name := range []string{keys.dir, path} {
		if mode := must(os.Stat(name)).Mode().Perm(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
	if keys.Due(time.Now()) || !keys.Due(time.Now().Add(renewAfter+time.Hour)) {
		t.Error("renewal is due at the wrong time")
	}
	newer := strings.Replace(string(must(os.ReadFile(path))), formatLine, "dfs keys 2\n", 1)
	if err := os.WriteFile(path, []byte(newer), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(keys.dir); err == nil || !strings.Contains(err.Error(), "newer dfs") {
		t.Fatalf("got %v", err)
	}
}

func TestInvitationAsPeoplePasteIt(t *testing.T) {
	invitation, _ := newTestAuthority().Invite(alice)
	text := must(FormatInvitation(invitation))
	for _, pasted := range []string{text, " " + text[:40] + "\r\n" + text[40:] + "\n", strings.ToUpper(text)} {
		if got, err := ParseInvitation(pasted); err != nil || !proto.Equal(got, invitation) {
			t.Errorf("%q gave %v, %v", pasted, got, err)
		}
	}
	for end := range len(text) - 1 {
		if _, err := ParseInvitation(text[:end]); err == nil {
			t.Errorf("the first %d letters passed", end)
		}
	}
}

func FuzzParseInvitation(f *testing.F) {
	invitation, _ := newTestAuthority().Invite(alice)
	f.Add(must(FormatInvitation(invitation)))
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseInvitation(text); err == nil && !proto.Equal(got, must(ParseInvitation(must(FormatInvitation(got))))) {
			t.Errorf("%q does not read back", text)
		}
	})
}
