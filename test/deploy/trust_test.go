package deploy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"dfs/client"
	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/setup"
)

// party is someone who has joined from the test's own process.
type party struct {
	*client.Client
	dir  string
	keys *pki.Keys
}

func (s *site) invite(terms *rpc.Credential, lifetime time.Duration) *rpc.Invitation {
	s.t.Helper()
	admin := s.Client()
	defer admin.Close() // or it would tell a restored namenode what has been revoked
	invitation, err := admin.Trust().Invite(s.t.Context(), &rpc.InviteRequest{Terms: terms, Lifetime: int64(lifetime)})
	check(s.t, err)
	return invitation
}

func (s *site) admit(terms *rpc.Credential) party {
	s.t.Helper()
	member, err := setup.Join(s.t.Context(), s.invite(terms, time.Hour), setup.Options{Dir: s.t.TempDir()})
	check(s.t, err)
	config, err := client.LoadConfig(member.Dir)
	check(s.t, err)
	dfs, err := client.New(config)
	check(s.t, err)
	s.t.Cleanup(func() { _ = dfs.Close() })
	return party{dfs, member.Dir, config.Keys.(*pki.Keys)}
}

func (s *site) admitUser(name string, uid uint32) party {
	s.t.Helper()
	return s.admit(&rpc.Credential{Role: "user", Name: name, Uid: uid, Gid: uid})
}

func (s *site) endpoint(role rpc.Role) *rpc.Endpoint {
	if role == rpc.RoleNamenode {
		return &rpc.Endpoint{Address: s.Host("nn1").IP + ":9820"}
	}
	return &rpc.Endpoint{Address: s.Host("dn1").IP + ":9866"}
}

func (s *site) namenode(keys rpc.Keys) *grpc.ClientConn {
	s.t.Helper()
	conn, err := transport.ConnectNamenode(keys, s.endpoint(rpc.RoleNamenode))
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

var nodeRoles = []rpc.Role{rpc.RoleNamenode, rpc.RoleDatanode}

func (s *site) dial(keys rpc.Keys, role rpc.Role) error {
	conn, err := transport.Dial(s.t.Context(), keys, s.endpoint(role), role)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func expect(t testing.TB, what string, err error, want rpc.Code) {
	t.Helper()
	if rpc.CodeOf(err) != want {
		t.Errorf("%s: got %v (%v), want %v", what, rpc.CodeOf(err), err, want)
	}
}

// authority takes the cluster's out of a backup, to make certificates of other dates.
func (s *site) authority() *pki.Authority {
	s.t.Helper()
	backup := s.Host("nn1").Shell("dfs admin backup --force /srv/backup >&2; cat /srv/backup")
	authority, err := pki.ParseAuthority([]byte(regexp.MustCompile(`dfs keys 1\n(?s:.*?)END CERTIFICATE-----\n`).FindString(backup)))
	check(s.t, err)
	return authority
}

// reissue replaces the certificate in a folder of keys. Its holder goes on trusting `trusted`.
func reissue(t testing.TB, dir string, issuer, trusted *pki.Authority, age time.Duration) *pki.Keys {
	t.Helper()
	keys, err := pki.Open(dir)
	check(t, err)
	check(t, keys.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		certificate, err := issuer.Issue(keys.Credential(), publicKey, time.Now().Add(-age))
		return &rpc.Admission{Certificate: certificate, Authority: trusted.Certificate()}, err
	}))
	return keys
}

const day = 24 * time.Hour

func TestOnlyAGoodCertificateGetsIn(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	own := s.authority()
	encoded, err := pki.NewAuthority("other", time.Now())
	check(t, err)
	other, err := pki.ParseAuthority(encoded)
	check(t, err)
	good, revoked := s.admitUser("good", 1001), s.admitUser("revoked", 1002)
	foreign := reissue(t, filepath.Join(s.admitUser("foreign", 1003).dir, "keys"), other, own, 0)
	expired := reissue(t, filepath.Join(s.admitUser("expired", 1004).dir, "keys"), own, own, 400*day)

	open, err := transport.Dial(t.Context(), revoked.keys, s.endpoint(rpc.RoleDatanode), rpc.RoleDatanode)
	check(t, err)
	defer open.Close()
	s.Host("nn1").Shell("dfs admin revoke revoked")
	check(t, open.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := open.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a revoked user's connection to a datanode stayed open: %v", err)
	}
	// Both nodes must remember it, the datanode also with no namenode to tell it.
	s.await("dn1", "grep -q "+revoked.keys.Credential().Id+" /var/lib/dfs/datanode/keys/revoked")
	s.Host("nn1").Shell("systemctl stop dfs-namenode; ssh dn1 systemctl restart dfs-datanode")
	expect(t, "revoked, at a lone datanode", s.dial(revoked.keys, rpc.RoleDatanode), rpc.Code_UNAUTHENTICATED)
	s.Host("nn1").Shell("systemctl start dfs-namenode")

	for _, role := range nodeRoles {
		expect(t, "a good certificate", s.dial(good.keys, role), rpc.Code_OK)
		for name, keys := range map[string]*pki.Keys{"foreign": foreign, "expired": expired, "revoked": revoked.keys} {
			if err := s.dial(keys, role); !errors.Is(err, transport.ErrRefused) {
				t.Errorf("the %s answered the %s certificate with: %v", role, name, err)
			}
		}
		conn, err := tls.Dial("tcp", s.endpoint(role).Address, &tls.Config{InsecureSkipVerify: true})
		check(t, err)
		if _, err := conn.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
			t.Errorf("the %s answered a caller without a certificate with: %v", role, err)
		}
		_ = conn.Close()
	}
	_, err = transport.Dial(t.Context(), good.keys, s.endpoint(rpc.RoleDatanode), rpc.RoleNamenode)
	expect(t, "a datanode where a namenode should be", err, rpc.Code_UNAUTHENTICATED)

	// Run by root, a namenode's socket is open to the machine's users. They need certificates too.
	s.Host("nn1").Shell("systemctl stop dfs-namenode; chown -R root: /var/lib/dfs/namenode; grep -v '^owner' /var/lib/dfs/namenode/owner.toml >/srv/socket.toml")
	s.Background("namenode", s.Host("nn1").Script("dfs namenode /var/lib/dfs/namenode"))
	s.await("nn1", "dfs status --cluster /srv/socket.toml")
	s.refuses("nn1", "chmod 644 /srv/socket.toml; runuser -u alice -- dfs status --cluster /srv/socket.toml", "no namenode")
}

func TestEachRoleMayDoOnlyItsOwn(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	ctx := t.Context()
	for _, terms := range []*rpc.Credential{{Role: "user", Name: "u", Uid: 1001}, {Role: "mount", Name: "m"}, {Role: "datanode", Name: "d"}} {
		p := s.admit(terms)
		conn := s.namenode(p.keys)
		admin, trust := rpc.NewAdminClient(conn), rpc.NewTrustClient(conn)
		forbidden := map[string]error{
			"settings":   second(admin.SetSettings(ctx, &rpc.SettingsChange{})),
			"safe mode":  second(admin.SetSafeMode(ctx, &rpc.SafeModeChange{})),
			"duty":       second(admin.SetDuty(ctx, &rpc.DutyChange{Node: "dn1"})),
			"checkpoint": second(admin.Checkpoint(ctx, &rpc.Empty{})),
			"upgrade":    second(admin.Upgrade(ctx, &rpc.UpgradeChange{Step: rpc.UpgradeChange_START})),
			"remove":     second(admin.RemoveNamenode(ctx, &rpc.NamenodeName{Name: "nn1"})),
			"backup":     second(must(admin.Backup(ctx, &rpc.Empty{})).Recv()),
			"invite":     second(trust.Invite(ctx, &rpc.InviteRequest{Terms: &rpc.Credential{Role: "admin"}, Lifetime: 1e9})),
			"join":       second(trust.Join(ctx, &rpc.JoinRequest{Name: "a"})),
			"list":       second(trust.ListCredentials(ctx, &rpc.Empty{})),
			"revoke":     second(trust.Revoke(ctx, p.keys.Credential())),
			"raft":       second(must(rpc.NewRaftClient(conn).Install(ctx)).CloseAndRecv()),
			"be dn1":     second(s.attach(conn, "dn1")),
		}
		if terms.Role == "datanode" {
			forbidden["files"] = second(p.Stat(ctx, "/"))
		}
		for what, err := range forbidden {
			expect(t, terms.Role+": "+what, err, rpc.Code_ACCESS_DENIED)
		}
	}
	s.await("nn1", `grep -q '"user":"u","uid":1001.*"op":"backup".*needs the admin role' /var/lib/dfs/namenode/audit.log`)
}

func second[T any](_ T, err error) error { return err }

// must is for opening a stream, which reports a refusal only when it is read.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// attach registers as a datanode, and returns the first orders.
func (s *site) attach(conn *grpc.ClientConn, name string) (*rpc.Orders, error) {
	stream := must(rpc.NewDatanodesClient(conn).Attach(s.t.Context()))
	defer func() { _ = stream.CloseSend() }()
	node := &rpc.Datanode{Name: name, Place: &rpc.Place{Rack: "/test"}, Endpoint: &rpc.Endpoint{Address: "127.0.0.1:9866"}}
	_ = stream.Send(&rpc.Report{Number: 1, Registration: &rpc.Registration{Protocol: rpc.Protocol, Node: node, Identity: 1}})
	return stream.Recv()
}

func TestAnInvitationIsSpentOnceAndOnlyOnSuccess(t *testing.T) {
	s := newSite(t, "nn1 dn1 spare")
	spare := s.Host("spare")
	spare.Shell("ssh nn1 dfs invite datanode >/srv/token; mkdir /srv/full; touch /srv/full/theirs")
	for flags, message := range map[string]string{
		"--rack rack1":                     "is not a rack",
		"--disk /srv/new --disk /srv/full": "holds other files",
		"--disk /srv/token/below":          "not a directory",
		"--dir /srv/full":                  "holds other files",
		"--address 0.0.0.0":                "is not an address at which",
		"--listen 192.0.2.1:9866":          "cannot assign",
		"--name dn1 --disk /srv/new/dfs":   "named dn1 already",
		"--name 'a b'":                     "is not a name",
	} {
		s.refuses("spare", "dfs join "+flags+" </srv/token", message)
	}
	s.refuses("spare", "head -c 100 /srv/token | dfs join", "cut short")
	s.refuses("dn1", "ssh spare cat /srv/token | dfs join", "in use")
	s.refuses("nn1", "systemctl stop dfs-namenode; trap 'systemctl start dfs-namenode' EXIT; dfs init", "holds a namenode already")
	spare.Shell("test ! -e /var/lib/dfs -a ! -e /srv/new -a -e /srv/full/theirs; dfs join $(</srv/token)")
	byRoot := s.Background("datanode", spare.Script("dfs datanode /var/lib/dfs/datanode"))
	s.WaitForState("spare", "live")
	spare.Shell("[[ -z $(find /var/lib/dfs/datanode ! -user dfs) ]]")
	s.refuses("spare", "dfs join --dir /srv/second --name second --address spare:9867 </srv/token", "has been used")
	_, err := setup.Join(t.Context(), s.invite(&rpc.Credential{Role: "mount"}, time.Nanosecond), setup.Options{Dir: t.TempDir()})
	expect(t, "an expired invitation", err, rpc.Code_UNAUTHENTICATED)

	spare.Shell("dfs init --dir /srv/other --admin-dir /srv/other-admin")
	s.refuses("spare", "ssh nn1 dfs invite admin | dfs join --dir /srv/other-admin", "belongs to another cluster")

	// A revoked datanode comes back with its replicas.
	check(t, s.Client().WriteFile(t.Context(), "/f", []byte("kept"), 0o644))
	s.Host("nn1").Shell("dfs admin revoke dn1; dfs admin revoke spare")
	byRoot.WaitForLog("revoked")
	s.WaitForState("dn1", "stale")
	s.Host("dn1").Shell("systemctl stop dfs-datanode; ssh nn1 dfs invite datanode dn1 | dfs join; systemctl start dfs-datanode")
	if data, err := s.Client().ReadFile(t.Context(), "/f"); string(data) != "kept" {
		t.Errorf("read %q: %v", data, err)
	}
}

func TestCertificatesRenewThemselves(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	authority := s.authority()
	nn1, dn1 := s.Host("nn1"), s.Host("dn1")
	nn1.Shell("ssh dn1 systemctl stop dfs-datanode; systemctl stop dfs-namenode")
	// A namenode needs nobody's help, so it may have been off for any time.
	ages := map[string]time.Duration{
		nn1.Path("/var/lib/dfs/namenode/keys"): 800 * day, dn1.Path("/var/lib/dfs/datanode/keys"): 300 * day, nn1.Path("/etc/dfs/admin/keys"): 40 * day,
	}
	old := map[string][]byte{}
	for dir, age := range ages {
		if !reissue(t, dir, authority, authority, age).Due(time.Now()) {
			t.Fatalf("the certificate in %s is not due", dir)
		}
		old[dir] = must(os.ReadFile(filepath.Join(dir, "keys.pem")))
	}
	nn1.Shell("systemctl start dfs-namenode; ssh dn1 systemctl start dfs-datanode")
	for dir := range ages {
		s.WaitFor("a renewal in "+dir, func() bool {
			nn1.Try("dfs status")
			return !must(pki.Open(dir)).Due(time.Now())
		})
		if renewed := must(os.ReadFile(filepath.Join(dir, "keys.pem"))); bytes.Equal(renewed[:200], old[dir][:200]) {
			t.Errorf("the key in %s is the old one", dir)
		}
	}
	check(t, s.Client().WriteFile(t.Context(), "/f", []byte("renewed"), 0o644))
}
