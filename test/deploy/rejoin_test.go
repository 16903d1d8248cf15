package deploy

import (
	"strings"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/internal/version"
)

func TestDatanodesRejoin(t *testing.T) {
	s := newSite(t, "nn1 nn2 dn1 dn3 dn5")
	s.Host("nn1").Shell("echo kept | dfs fs -put - /f; dfs fs -setrep -w 3 /f")
	s.checkFactsOfNodes()
	s.checkAddressChanges()
	s.checkReinstalledDatanode()
}

func (s *site) checkFactsOfNodes() {
	known := func(name string, facts health.Facts) bool {
		return strings.HasPrefix(facts.Address, s.Host(name).IP+":") && facts.Version == version.Number && facts.ClockOffset != nil &&
			facts.CertificateExpires != nil && time.Until(*facts.CertificateExpires).Round(24*time.Hour) == 365*24*time.Hour
	}
	s.WaitForStatus("each node's address, version, clock and certificate", func(status health.Status) bool {
		return known("nn1", status.Namenodes[0].Facts) && known("nn2", status.Namenodes[1].Facts) && known("dn1", status.Datanodes[0].Facts)
	})
	day := s.Status().Datanodes[0].Certificate()
	contains(s.t, s.Host("nn1").Shell("dfs status | grep ^dn1"), s.Host("dn1").IP+":9866", version.Number, day)
	contains(s.t, s.Host("nn1").Shell("dfs token ca > /srv/ca.pem; "+fetch+s.Status().HTTP+"/datanodes"), s.Host("dn1").IP+":9866", version.Number, day)
}

const fetch = `curl -sSf --noproxy '*' --cacert /srv/ca.pem -H "Authorization: Bearer $(dfs token)" `

// checkAddressChanges gives dn1 a new address, and dn3 its old one too.
func (s *site) checkAddressChanges() {
	old := s.Host("dn1").IP
	moved := old[:strings.LastIndex(old, ".")] + ".200"
	s.Host("dn1").Shell("systemctl stop dfs-datanode; ip address flush dev eth0; ip address add " + moved + "/24 dev eth0; systemctl start dfs-datanode")
	s.Host("dn3").Shell("ip address add " + old + "/24 dev eth0")
	s.Host("nn1").Shell("ip neigh flush all")
	s.await("nn1", "dfs status | grep 'dn3 answers there.*dfs invite datanode dn1' > /dev/null")
	contains(s.t, s.Host("nn1").Shell("dfs status"), "Needs attention now: dn1 is running, but cannot be reached", "unreachable")

	s.Host("dn1").Shell("systemctl stop dfs-datanode; ssh nn1 dfs invite datanode dn1 | dfs join --address " + moved + "; systemctl start dfs-datanode")
	s.waitForAll()
	s.Host("nn1").Shell(fetch + "https://" + moved + ":9864/metrics")
}

// checkReinstalledDatanode takes away dn1's folder, and gives its disks to another user.
func (s *site) checkReinstalledDatanode() {
	s.Host("dn1").Shell("systemctl stop dfs-datanode; rm -r /var/lib/dfs; chown -R 4242 /srv/disk?/dfs")
	s.refuses("dn1", "ssh nn1 dfs invite datanode other | dfs join --disk /srv/disk1/dfs", "replicas of datanode dn1")
	s.Host("dn3").Shell("systemctl stop dfs-datanode")
	s.Host("dn5").Shell("systemctl stop dfs-datanode")
	s.follow("Rejoin a datanode")
	s.WaitForState("dn1", "live")
	contains(s.t, s.Host("nn1").Shell("dfs fs -cat /f"), "kept")
}
