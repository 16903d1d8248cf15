package deploy

import (
	"bytes"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/health"
)

func TestTheGuideMakesAClusterOnThreeRacks(t *testing.T) {
	s := newSite(t, wholeSite+" nn4")
	if status := s.Status(); len(status.Namenodes) != 3 || len(status.Datanodes) != 6 || len(status.Health.Problems) != 0 {
		t.Fatalf("the new cluster has the status %+v", status)
	}
	s.checkFoldersArePrivate()
	s.checkReadsAreNear()
	s.checkWireIsOpaque()
	s.checkPeople()
	s.checkRootIsSquashed("app2")
	s.checkOneMachineWithEveryRole("nn1")
	s.checkNamenodeIsReplaced()
}

func (s *site) checkFoldersArePrivate() {
	const list = "stat -c '%U %a %n' "
	contains(s.t, s.Host("nn1").Shell(list+"/var/lib/dfs/namenode{,/keys/keys.pem,/audit.log} /etc/dfs/admin"),
		"dfs 700 /var/lib/dfs/namenode\n", "dfs 600 /var/lib/dfs/namenode/keys/keys.pem", "dfs 600 /var/lib/dfs/namenode/audit.log", "root 700 /etc/dfs/admin")
	contains(s.t, s.Host("dn1").Shell(list+"/var/lib/dfs/datanode /srv/disk?/dfs"),
		"dfs 700 /var/lib/dfs/datanode", "dfs 700 /srv/disk1/dfs", "dfs 700 /srv/disk2/dfs")
	contains(s.t, s.Host("app1").Shell(list+"/etc/dfs/keys"), "root 700")
}

// checkReadsAreNear gives a file a replica on every datanode, and sees which of them send it.
func (s *site) checkReadsAreNear() {
	const size = 8 << 20
	s.Host("app1").Shell(`cd /mnt/dfs/shared; head -c 8M /dev/urandom >/srv/near
		touch near; setfattr -n user.dfs.replication -v 6 near; dd if=/srv/near of=near bs=1M oflag=append conv=notrunc`)
	s.WaitForHealth()
	for reader, rack := range map[string][]string{"app1": {"dn1", "dn2"}, "app2": {"dn5", "dn6"}} {
		sent := func() (near, far int) {
			for _, name := range strings.Fields("dn1 dn2 dn3 dn4 dn5 dn6") {
				if slices.Contains(rack, name) {
					near += s.Host(name).Sent()
				} else {
					far += s.Host(name).Sent()
				}
			}
			return near, far
		}
		nearBefore, farBefore := sent()
		s.Host(reader).Shell("umount /mnt/dfs; mount /mnt/dfs; ssh app1 cat /srv/near | cmp - /mnt/dfs/shared/near")
		if near, far := sent(); near-nearBefore < size || far-farBefore > size/4 {
			s.t.Errorf("%s read %d bytes from its own rack, and %d from others", reader, near-nearBefore, far-farBefore)
		}
	}
}

func (s *site) checkWireIsOpaque() {
	wire := s.Record(func() {
		s.Host("app1").Shell(`printf 'telltale-content %.0s' {1..60000} >/mnt/dfs/shared/telltale-name`)
		s.Host("app2").Shell("ls /mnt/dfs/shared; grep -q telltale /mnt/dfs/shared/telltale-name; echo in-the-clear >/dev/udp/dn1/9")
	})
	// The contents went to three replicas, and came back.
	if !bytes.Contains(wire, []byte("in-the-clear")) || len(wire) < 3*17*60000 {
		s.t.Errorf("the recording of %d bytes misses what was sent", len(wire))
	}
	if at := bytes.Index(wire, []byte("telltale")); at >= 0 {
		s.t.Errorf("the wire shows %q", wire[at:min(at+40, len(wire))])
	}
}

func (s *site) checkPeople() {
	if s.leader() != "nn1" { // a loaded machine may have had an election
		s.guide["Admit people"] = slices.Clone(s.guide["Admit people"])
		s.guide["Admit people"][len(s.guide["Admit people"])-1].host = s.leader()
	}
	contains(s.t, s.follow("Admit people"), "root@nn2", "root squashed", "The user alice is refused", "\ndfs1")
	s.refuses("app1", "runuser -u alice -- dfs status", "revoked")
	s.refuses("app1", "dfs admin certificates", "needs the admin role")

	s.Host("app1").Shell("runuser -u alice -- sh -c 'cd /mnt/dfs/shared; echo a >draft; mv draft report; chmod 600 report; rm report'")
	for _, namenode := range []string{"nn1", "nn2", "nn3"} {
		s.await(namenode, `grep -q '"user":"alice".*"op":"remove","path":"/shared/report"' /var/lib/dfs/namenode/audit.log`)
	}
	contains(s.t, s.Shell("cat hosts/nn?/var/lib/dfs/namenode/audit.log"),
		`"op":"write","path":"/shared/draft"`, `"op":"rename","path":"/shared/draft"`, `"to":"/shared/report"`,
		`"op":"setattr","path":"/shared/report"`, `"detail":"mode=0600"`, `"user":"root@nn2"`, `"op":"revoke"`, `"op":"join"`)
}

func (s *site) checkRootIsSquashed(host string) {
	s.Host("app1").Shell("echo secret >/mnt/dfs/secret; chmod 600 /mnt/dfs/secret")
	s.refuses(host, "cat /mnt/dfs/secret", "Permission denied")
	s.refuses(host, "touch /mnt/dfs/planted", "Permission denied")
	contains(s.t, s.Host(host).Shell("cd /mnt/dfs/shared; touch $HOSTNAME; stat -c %u $HOSTNAME"), "65534")
}

// checkOneMachineWithEveryRole adds a datanode and a squashed mount beside a namenode and an admin.
func (s *site) checkOneMachineWithEveryRole(name string) {
	host := s.Host(name)
	host.Shell(`dfs invite datanode | dfs join; systemctl start dfs-datanode
		dfs invite mount --squash-root | dfs join; mkdir /mnt/dfs; mount -t dfs dfs /mnt/dfs`)
	s.WaitForState(name, "live")
	s.checkRootIsSquashed(name)

	// Its own datanode's blocks cross no TCP connection, not even on the loopback.
	traffic := `awk '/lo:|eth0:/ { n += $2 } END { print n }' /proc/net/dev`
	host.Shell(`head -c 8M /dev/urandom >/mnt/dfs/shared/local; umount /mnt/dfs; mount -t dfs dfs /mnt/dfs
		before=$(` + traffic + `); cat /mnt/dfs/shared/local >/dev/null; (( $(` + traffic + `) - before < 2000000 ))`)
	s.refuses(name, "runuser -u alice -- dfs status", "no certificate")
}

// checkNamenodeIsReplaced ends with the newcomer as the only namenode, which all must have learnt of.
func (s *site) checkNamenodeIsReplaced() {
	s.Host("nn3").Signal("namenode", syscall.SIGKILL)
	s.leader()
	s.follow("Replace a namenode")
	s.WaitForStatus("nn4 to vote", func(status health.Status) bool {
		return slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.Name == "nn4" && node.State == "follower" })
	})
	// One that has lost its folder comes back under its own name.
	s.destroy("nn2")
	s.leader()
	s.refuses("nn2", "ssh nn1 dfs invite namenode | dfs join", "named nn2 already")
	s.Host("nn2").Shell("ssh nn1 dfs invite namenode nn2 | dfs join; systemctl start dfs-namenode")
	s.waitForAll()
	s.Host("nn1").Shell("dfs admin remove-namenode nn2; dfs admin remove-namenode nn1")
	s.WaitForStatus("nn4 to lead alone", func(status health.Status) bool { return status.Leader == "nn4" && len(status.Namenodes) == 1 })
	s.Host("app2").Shell("echo moved >/mnt/dfs/shared/moved")
	contains(s.t, s.Host("app1").Shell("cat /mnt/dfs/shared/moved; dfs status"), "moved", "the metadata has only one copy")
	s.await("dn1", "[[ $(grep address /var/lib/dfs/datanode/cluster.toml) == \"address = '"+s.Host("nn4").IP+":9820'\" ]]")
	s.await("nn1", "(( $(dfs admin certificates | grep -c 'namenode.*revoked') == 4 ))")
}
