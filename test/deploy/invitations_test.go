package deploy

import (
	"strings"
	"testing"
)

func TestInvitationsAreManaged(t *testing.T) {
	t.Parallel()
	s := newSite(t, "nn1 nn2")
	admin := s.Host("nn1")
	admin.Shell(`cd /srv; dfs invite admin >leaked; dfs invite user ann --uid 1001 >ann; dfs invite mount --squash-root >mount`)
	listed := admin.Shell("dfs admin invitations")
	contains(t, listed, "root@nn1", "uid 1001", "root squashed")
	if strings.Count(listed, "\n") != 4 {
		t.Errorf("three invitations are listed as:\n%s", listed)
	}

	t.Log("nobody joins under a name that another has, or is invited under")
	for _, name := range []string{"root@nn1", "ann"} {
		s.refuses("nn2", "ssh nn1 cat /srv/leaked | dfs join --name "+name, "named "+name+" already")
	}
	contains(t, admin.Shell("dfs invite admin | dfs join --dir /srv/second-admin"), "admin root@nn1-")
	admin.Shell("dfs invite admin root@nn1 | dfs join --dir /srv/same-admin")

	t.Log("one is revoked by its id, or by itself")
	contains(t, admin.Shell("dfs admin revoke $(dfs admin invitations | awk '/ann/ { print $1 }')"), "invitation for the user ann")
	admin.Shell("dfs admin revoke - </srv/leaked")
	for _, file := range []string{"ann", "leaked"} {
		s.refuses("nn1", "dfs join --dir /srv/refused </srv/"+file, "revoked")
		s.refuses("nn1", "dfs admin revoke $(cat /srv/"+file+")", "not in force")
	}
	s.refuses("nn1", "dfs admin revoke $(head -c 90 /srv/mount)", "cut short")
	admin.Shell("dfs join --dir /srv/m --name m </srv/mount")
	s.refuses("nn1", "dfs admin revoke $(cat /srv/mount)", "the mount m has joined with that invitation")
}

// Of the namenodes that the invitation names, one is gone, and the other no longer leads.
func TestAnInvitationOutlivesAReplacedNamenode(t *testing.T) {
	t.Parallel()
	s := newSite(t, "nn1 nn2 new1 new2")
	admin := s.Host("nn1")
	admin.Shell("dfs invite mount >/srv/early; dfs invite admin >/srv/earlier")
	for _, host := range []string{"new1", "new2"} {
		s.Host(host).Shell("ssh nn1 dfs invite namenode | dfs join; systemctl start dfs-namenode")
		s.waitForAll()
	}
	admin.Shell("dfs admin remove-namenode nn2")
	s.Host("nn2").Shell("systemctl stop dfs-namenode")
	for s.leader() == "nn1" {
		admin.Shell("systemctl restart dfs-namenode")
		s.waitForAll()
	}
	admin.Shell("dfs join </srv/early")

	admin.Shell("systemctl stop dfs-namenode")
	s.refuses("nn1", "dfs join --dir /srv/admin --name late </srv/earlier", "name a new one with --namenode")
	admin.Shell("dfs join --dir /srv/admin --name late --namenode new1 </srv/earlier")
}
