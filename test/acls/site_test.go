// Package acls tests ACLs, root's attributes and the permissions of snapshots, through real mounts and the shell.
package acls

import (
	"path/filepath"
	"testing"

	"dfs/client"
	"dfs/internal/require"
	"dfs/test/cluster"
)

// site is a cluster with certificates, so that it can have a squashed mount.
type site struct {
	*cluster.Cluster
	admin string // the admin's client file
	dfs   *client.Client
	// The mounts. The first two are trusted, and the last is mounted with noacl.
	trusted, second, squashed, plain string
}

func TestACLs(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	c.Shell("dfs init --dir nn --name nn1 --admin-dir admin --address " + cluster.FreeAddress(t))
	c.Spawn("nn", "namenode", "nn").WaitForLog("msg=serving")
	c.Shell("dfs invite datanode --cluster admin | dfs join --dir dn --name dn1 --address " + cluster.FreeAddress(t))
	c.Spawn("dn", "datanode", "dn").WaitForLog("msg=serving")
	c.Shell(`dfs invite mount --cluster admin | dfs join --dir trusted
		dfs invite mount --squash-root --cluster admin | dfs join --dir squashed
		until dfs status --cluster admin --json | grep -q '"live"'; do sleep 0.1; done`)
	mount := func(keys string, flags ...string) string {
		return c.NewMount(append(flags, "--cluster", filepath.Join(c.Dir, keys))...).Dir
	}
	s := &site{Cluster: c, admin: filepath.Join(c.Dir, "admin")}
	s.trusted, s.second, s.squashed, s.plain = mount("trusted"), mount("trusted"), mount("squashed"), mount("trusted", "-o", "noacl")
	var err error
	s.dfs, err = client.Open(t.Context(), s.admin)
	require.OK(t, err)
	t.Cleanup(func() { _ = s.dfs.Close() })

	t.Run("random", s.testRandomOperations)
	t.Run("cases", s.testCases)
}
