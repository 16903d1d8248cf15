package deploy

import (
	"bytes"
	"strings"
	"syscall"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/setup"
)

// each runs a script on several hosts, and returns all their output.
func (s *site) each(names, script string) (output string) {
	s.t.Helper()
	for name := range strings.FieldsSeq(names) {
		output += s.Host(name).Shell(script)
	}
	return output
}

// remembered sums up the files in which datanodes and mounts keep what namenodes tell them.
func (s *site) remembered() string {
	s.t.Helper()
	return s.each("dn1 dn3 dn5", "cd /var/lib/dfs/datanode; cat cluster.toml; md5sum identity keys/*") +
		s.each("app1 app2", "cd /etc/dfs; cat cluster.toml; md5sum keys/*")
}

func (s *site) waitForLaterChanges() {
	s.t.Helper()
	s.WaitForStatus("the datanodes to tell of later changes", func(status health.Status) bool {
		return strings.Contains(status.SafeModeReason, "have seen later changes") && status.Missing == 0
	})
}

func TestAnUnacceptedRestoreChangesNothing(t *testing.T) {
	s := newSite(t, smallSite+" nn4")
	s.keep("first")
	s.follow("Take a backup")
	authority := s.authority()
	s.keep("second")
	s.Host("nn1").Shell("dfs admin config lease_timeout=3s")
	s.Background("holder", s.Host("app1").Script("flock /mnt/dfs/shared/first sh -c 'touch /srv/held; while test -e /srv/held; do sleep 0.1; done'; touch /srv/released"))
	s.await("app1", "test -e /srv/held")
	s.each("dn1 dn3 dn5", "systemctl stop dfs-datanode")
	s.each("nn1 nn2 nn3", "systemctl stop dfs-namenode")
	reissue(t, s.Host("dn1").Path("/var/lib/dfs/datanode/keys"), authority, authority, 40*day)

	// No datanode has yet told the restored namenode that it is behind.
	s.follow("From a backup")
	before := s.remembered()
	s.AdminOn("nn4")
	s.WaitForStatus("the restore to wait", func(status health.Status) bool { return status.SafeMode })
	s.refuses("nn4", "dfs admin safemode leave", "from dn1, dn3, dn5")

	s.each("dn1 dn3 dn5", "systemctl start dfs-datanode")
	s.waitForLaterChanges()
	s.checkKept("first")
	s.refuses("app1", "touch /mnt/dfs/shared/early", "Read-only")
	s.await("app1", "rm -f /srv/held; test -e /srv/released && flock -n /mnt/dfs/shared/greeting true")
	s.refuses("nn4", "dfs invite namenode", "until the restore is accepted")
	if after := s.remembered(); after != before {
		t.Errorf("the restore changed\n%s\nto\n%s", before, after)
	}

	// The mounts leave the restored namenode, even if it is not stopped first.
	s.each("nn1 nn2 nn3", "systemctl start dfs-namenode")
	s.AdminOn("nn1")
	s.waitForAll()
	s.await("app1", "touch /mnt/dfs/shared/back")
	s.follow("Go back to the newer namenodes")
	s.await("app2", "test -e /mnt/dfs/shared/back")
	s.checkKept("first", "second")
	s.await("app2", "flock -n /mnt/dfs/shared/first true") // it was released at the restored namenode
	s.Host("nn1").Shell("dfs admin config lease_timeout=1m")

	// A namenode that had fallen behind is restored in place, and then takes its old log back.
	s.waitForCopies()
	s.Host("nn3").Shell("systemctl stop dfs-namenode; ssh nn1 dfs invite admin | dfs join")
	s.keep("third")
	s.each("nn1 nn2", "systemctl stop dfs-namenode")
	s.Host("nn3").Shell("dfs admin restore /var/lib/dfs/namenode; systemctl start dfs-namenode")
	s.AdminOn("nn3")
	s.waitForLaterChanges()
	s.follow("Undo a restore in place")
	s.waitForCopies()
	s.keep("fourth")
	s.checkKept("first", "second", "third", "fourth")
	s.Host("nn3").Shell("dfs admin certificates >/srv/list; ! grep revoked /srv/list")
}

func (s *site) issueToken(by rpc.TrustClient, terms *rpc.Credential) *rpc.Token {
	s.t.Helper()
	token, err := by.IssueToken(s.t.Context(), &rpc.InviteRequest{Terms: terms, Lifetime: int64(time.Hour)})
	check(s.t, err)
	return &rpc.Token{Text: token.Text}
}

// loseNamenode destroys nn1 and what its admin remembers, and restores it from the guide's
// backup. The datanodes are left stopped.
func (s *site) loseNamenode(datanodes string) {
	s.t.Helper()
	s.each(datanodes, "systemctl stop dfs-datanode")
	s.destroy("nn1")
	s.Host("nn1").Shell("rm -f /etc/dfs/admin/keys/revoked*; dfs admin restore /srv/dfs.backup; systemctl start dfs-namenode")
	s.leader()
}

// awaitRevoked waits until a folder of keys lists a party as revoked.
func (s *site) awaitRevoked(host, keys string, p party) {
	s.t.Helper()
	s.await(host, "grep -q "+p.keys.Credential().Id+" "+keys+"/revoked")
}

const datanodeKeys = "/var/lib/dfs/datanode/keys"

func (s *site) keysOn(host, dir string) *pki.Keys {
	s.t.Helper()
	keys, err := pki.Open(s.Host(host).Path(dir))
	check(s.t, err)
	return keys
}

// status asks nn1 as a party, on a new connection.
func (s *site) status(p party) error {
	return second(rpc.NewAdminClient(s.namenode(p.keys)).Status(s.t.Context(), &rpc.Empty{}))
}

func TestRevocationsOutliveARestore(t *testing.T) {
	s := newSite(t, "nn1 dn1 app1 app2")
	ctx, nn1 := t.Context(), s.Host("nn1")
	good, user, admin := s.admitUser("good", 1001), s.admitUser("user", 1002), s.admit(&rpc.Credential{Role: "admin", Name: "admin"})
	datanode, unseen := s.admit(&rpc.Credential{Role: "datanode", Name: "d"}), s.admitUser("unseen", 1003)
	check(t, datanode.Close()) // or it would tell the restored namenode what has been revoked
	busy := s.admitUser("busy", 1004)
	kept, dropped := s.issueToken(good.Trust(), nil), s.issueToken(good.Trust(), nil)
	byAdmin, longAgo := s.issueToken(admin.Trust(), nil), s.issueToken(busy.Trust(), nil)
	spent := s.invite(&rpc.Credential{Role: "admin", Name: "once"}, time.Hour)
	orders, err := s.attach(s.namenode(datanode.keys), "d")
	check(t, err)
	s.follow("Take a backup")

	check(t, second(setup.Join(ctx, spent, setup.Options{Dir: t.TempDir()})))
	later := s.admitUser("later", 1005)
	check(t, second(busy.Trust().RevokeToken(ctx, longAgo)))
	for range 40 { // more than datanodes remember by name
		check(t, second(busy.Trust().RevokeToken(ctx, s.issueToken(busy.Trust(), nil))))
	}
	check(t, second(good.Trust().RevokeToken(ctx, dropped)))
	nn1.Shell("for name in user admin d later; do dfs admin revoke $name; done")
	s.awaitRevoked("dn1", datanodeKeys, later)
	// Only the mounts hear of this one.
	nn1.Shell("ssh dn1 systemctl stop dfs-datanode; dfs admin revoke unseen")
	s.awaitRevoked("app1", "/etc/dfs/keys", unseen)
	s.loseNamenode("dn1")

	trust := rpc.NewTrustClient(s.namenode(s.keysOn("nn1", "/etc/dfs/admin/keys")))
	expect(t, "a revoked admin, before any datanode is back", s.status(admin), rpc.Code_UNAVAILABLE)
	expect(t, "a revoked token, before any datanode is back", second(trust.DescribeToken(ctx, dropped)), rpc.Code_UNAVAILABLE)
	s.Host("dn1").Shell("systemctl start dfs-datanode")
	s.waitForLaterChanges()
	s.await("nn1", "dfs admin certificates | grep 'unseen.*revoked'")
	checkAll := func(when string) {
		expect(t, when+": a good certificate", s.status(good), rpc.Code_OK)
		expect(t, when+": a good token", second(trust.DescribeToken(ctx, kept)), rpc.Code_OK)
		for _, p := range []party{user, admin, datanode, later, unseen} {
			expect(t, when+": "+p.keys.Credential().Name, s.dial(p.keys, rpc.RoleNamenode), rpc.Code_UNAUTHENTICATED)
		}
		for name, token := range map[string]*rpc.Token{"revoked": dropped, "of a revoked admin": byAdmin, "revoked long ago": longAgo} {
			expect(t, when+": a token "+name, second(trust.DescribeToken(ctx, token)), rpc.Code_UNAUTHENTICATED)
		}
	}
	checkAll("before accepting")
	nn1.Shell("dfs admin safemode accept-restore")
	checkAll("after accepting")
	expect(t, "a spent invitation", second(setup.Join(ctx, spent, setup.Options{Dir: t.TempDir()})), rpc.Code_UNAUTHENTICATED)
	now, err := s.attach(s.namenode(s.admit(&rpc.Credential{Role: "datanode", Name: "e"}).keys), "e")
	if err != nil || bytes.Equal(now.Secret, orders.Secret) {
		t.Errorf("the revoked datanode knows the key that signs block tokens, or: %v", err)
	}
}

// The first release kept lists of ids alone, as here.
func TestARevocationWithoutProofNeedsWitnesses(t *testing.T) {
	s := newSite(t, "nn1 dn1 dn3 dn5")
	user, former := s.admitUser("user", 1001), s.admit(&rpc.Credential{Role: "admin", Name: "former"})
	accused := s.admit(&rpc.Credential{Role: "admin", Name: "accused"})
	s.follow("Take a backup")
	s.Host("nn1").Shell("dfs admin revoke former")
	s.awaitRevoked("dn1", datanodeKeys, former)
	s.awaitRevoked("dn3", datanodeKeys, former)
	s.Host("nn1").Shell("ssh dn3 systemctl stop dfs-datanode; ssh dn5 systemctl stop dfs-datanode; dfs admin revoke user")
	s.awaitRevoked("dn1", datanodeKeys, user)
	s.loseNamenode("dn1")
	s.each("dn1 dn3 dn5", "rm -f "+datanodeKeys+"/revoked-proofs")
	for _, id := range []string{accused.keys.Credential().Id, s.keysOn("dn3", datanodeKeys).Credential().Id} {
		s.Host("dn1").Shell("echo " + id + " >>" + datanodeKeys + "/revoked")
	}

	s.each("dn1 dn3 dn5", "systemctl start dfs-datanode")
	s.waitForLaterChanges()
	s.Host("nn1").Shell("dfs admin safemode accept-restore")
	s.waitForAll()
	expect(t, "a user whom one datanode names", s.dial(user.keys, rpc.RoleNamenode), rpc.Code_UNAUTHENTICATED)
	expect(t, "an admin whom most datanodes name", s.dial(former.keys, rpc.RoleNamenode), rpc.Code_UNAUTHENTICATED)
	expect(t, "an admin whom one datanode names", s.status(accused), rpc.Code_OK)
}

func TestARestoreThatLostNothingDoesNotWaitForADeadDatanode(t *testing.T) {
	s := newSite(t, "nn1 dn1 dn3 dn5")
	s.Host("dn5").Signal("datanode", syscall.SIGKILL)
	s.Host("nn1").Shell("systemctl stop dfs-namenode; dfs admin restore /var/lib/dfs/namenode; systemctl start dfs-namenode")
	s.WaitForStatus("the restore to be accepted", func(status health.Status) bool { return !status.SafeMode })
}

func TestBlocksThatARestoreDoesNotKnowKeepItFromBeingAccepted(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	const identity = "/var/lib/dfs/datanode/identity"
	s.Host("dn1").Shell("systemctl stop dfs-datanode; cp " + identity + " /srv; systemctl start dfs-datanode")
	s.follow("Take a backup")
	check(t, s.Client().WriteFile(t.Context(), "/later", []byte("later"), 0o644))
	s.loseNamenode("dn1")
	// As after a power cut, the datanode has the block and not the position.
	s.Host("dn1").Shell("cat /srv/identity >" + identity + "; systemctl start dfs-datanode")
	s.waitForLaterChanges()
}
