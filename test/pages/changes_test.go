package pages_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"dfs/test/cluster"
)

func TestAChangeNeitherExposesNorLosesFiles(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	site, admin := c.Status().HTTP, []string{"Authorization", "Bearer " + strings.TrimSpace(c.Run("dfs", "token"))}

	c.Shell(`cd $M; echo old | tee own team barred; chmod 600 own; chmod 664 team; chmod 604 barred; chgrp 50 team barred
		mkdir -m 2775 shared; chgrp 50 shared; echo old | tee shared/{own,team}; chmod 660 shared/*; chgrp 0 shared/own`)
	datanode, err := url.Parse(get(t, site+"/download/own", admin...).header.Get("Location"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"own": "new 600\n", "team": "new 644\n", "barred": "new 600\n", "fresh": "new 644\n", "shared/own": "new 600\n", "shared/team": "new 660\n",
	} {
		dir, base := path.Split(name)
		ticket := call(t, "POST", site+"/upload/"+dir, "replace=true&name="+base, admin...).body
		call(t, "PUT", "http://"+datanode.Host+strings.TrimSpace(ticket), "new")
		if got := c.Shell("cat $M/" + name + "; stat -c ' %a' $M/" + name); got != want {
			t.Errorf("after an upload, %s is %q, and not %q", name, got, want)
		}
	}

	c.Shell("cd $M; mkdir scratch; setfattr -n user.dfs.trash -v off scratch; dfs snapshot create scratch s; echo newer > scratch/f")
	if got := call(t, "POST", site+"/rollback/scratch/.snapshot/s", "", admin...); !strings.Contains(got.body, "--force") {
		t.Errorf("a restore without a trash gets %+v", got)
	}
	c.Shell("grep newer $M/scratch/f")
}
