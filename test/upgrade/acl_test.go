package upgrade

import (
	"testing"

	"dfs/test/cluster"
)

func TestAReleasedMountObeysACLs(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1})
	c.UseProgram(cluster.Release(t, released))
	c.NewMount()
	c.Shell(`cd $M; mkdir -m 777 d closed; echo data | tee d/plain d/masked d/named closed/f; chmod 666 d/*
		chgrp 7001 d/masked; chmod 600 d/masked; setfacl -m u:7002:rw d/masked
		setfacl -m u:7001:- d/named closed; setfacl -m d:u:7002:r d
		ls -lR $N`) // the old mount's kernel now has every name
	c.ShellAs(cluster.User{UID: 7001, GID: 7001}, `cd $N
		cat d/plain; echo more >> d/plain; echo new > d/new
		for refused in 'cat d/masked' 'cat d/named' 'tee -a d/masked' 'tee d/named' 'ln d/masked d/link' 'cat closed/f' 'ls closed' 'rm -f closed/f' 'mkdir closed/d'; do
			if said=$($refused 2>&1 < /dev/null); then echo "$refused was allowed"; exit 1; fi
			grep 'denied\|not permitted' <<< "$said"
		done
		getfacl -n $M/d/new | grep user:7002:r--`)
	c.ShellAs(cluster.User{UID: 7003, GID: 7003}, "cat $N/d/named $N/closed/f")
}
