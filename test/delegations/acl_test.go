package delegations

import (
	"fmt"
	"testing"

	"dfs/test/cluster"
)

func TestATreeWithoutACLsCostsNoRoundTripsForThem(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1})
	m := newMount(t, c)
	const look = "cd %s; ls -l --color=always; getfacl *; cat f*"
	m.expect(c, "a listing with ACLs", trips{},
		func(dir string) {
			c.Shell(fmt.Sprintf("cd %s; touch f1 f2 f3; chown 7001 f*; setfattr -n user.x -v 1 f1; "+look, dir, dir))
		},
		func(dir string) { c.Shell(fmt.Sprintf(look, dir)) })
}
