package deploy

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"testing"
	"time"

	"dfs/test/cluster"
	"dfs/test/hosts"
)

const (
	namenodeKeys = "/var/lib/dfs/namenode/keys"
	adminKeys    = "/etc/dfs/admin/keys"
)

func newSiteWithClocks(t *testing.T, machines ...string) *site {
	t.Helper()
	network := hosts.NewWith(t, cluster.Options{Clocks: true}, machines...)
	for _, name := range machines {
		network.SetClock(name, 0)
	}
	return setUpSite(t, network)
}

// isValidNow judges the certificate in a folder as a browser or an older version would.
func (s *site) isValidNow(host, dir string) bool {
	_, rest := pem.Decode(must(os.ReadFile(s.Host(host).Path(dir + "/keys.pem"))))
	block, _ := pem.Decode(rest)
	certificate := must(x509.ParseCertificate(block.Bytes))
	return certificate.NotBefore.Before(time.Now()) && certificate.NotAfter.After(time.Now().Add(300*day))
}

// recovers restarts the nodes, so that every certificate is checked, and uses the cluster.
func (s *site) recovers() {
	s.t.Helper()
	s.Host("nn1").Shell("systemctl restart dfs-namenode; ssh dn1 systemctl restart dfs-datanode")
	s.WaitFor("certificates that are valid now", func() bool {
		s.Host("nn1").Try("dfs status")
		return s.isValidNow("nn1", namenodeKeys) && s.isValidNow("nn1", adminKeys) && s.isValidNow("dn1", datanodeKeys)
	})
	s.waitForAll()
	s.Host("nn1").Shell("echo works | dfs fs -put -f - /f; dfs fs -cat /f")
}

func TestANamenodeThatRanWithAWrongClockRecovers(t *testing.T) {
	s := newSiteWithClocks(t, "nn1", "dn1")
	nn1 := s.Host("nn1")
	invitation := nn1.Shell("dfs invite admin later")
	for _, ahead := range []time.Duration{60 * day, -800 * day} {
		before := string(must(os.ReadFile(nn1.Path(adminKeys + "/keys.pem"))))
		nn1.Shell("systemctl stop dfs-namenode")
		s.SetClock("nn1", ahead)
		nn1.Shell("systemctl start dfs-namenode")
		// The admin's certificate is on the same machine, and is renewed by the same clock.
		s.WaitFor("a renewal under the wrong clock", func() bool {
			nn1.Try("dfs status")
			return string(must(os.ReadFile(nn1.Path(adminKeys+"/keys.pem")))) != before
		})
		s.waitForAll()
		s.SetClock("nn1", 0)
		s.recovers()
	}
	s.Host("dn1").Shell("dfs join --dir /srv/later " + invitation)
}

func TestCertificatesFromTheFutureAreReplaced(t *testing.T) {
	s := newSite(t, "nn1 dn1")
	authority := s.authority()
	s.Host("nn1").Shell("ssh dn1 systemctl stop dfs-datanode; systemctl stop dfs-namenode")
	for _, dir := range []string{s.Host("nn1").Path(namenodeKeys), s.Host("nn1").Path(adminKeys), s.Host("dn1").Path(datanodeKeys)} {
		reissue(t, dir, authority, authority, -60*day)
	}
	s.recovers()
}

func TestALeaderWithAWrongClockIssuesGoodCertificates(t *testing.T) {
	s := newSiteWithClocks(t, "nn1", "dn1", "dn3")
	s.SetClock("nn1", 60*day)
	s.Host("dn1").Shell("ssh nn1 dfs invite admin other | dfs join --dir /srv/other")
	if !s.isValidNow("dn1", "/srv/other/keys") {
		t.Error("the new certificate is dated by the leader's clock")
	}
}
