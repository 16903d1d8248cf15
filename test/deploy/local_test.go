package deploy

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"dfs/rpc"
	"dfs/test/cluster"
)

func TestAOneMachineClusterComesBackFromABackup(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Racks: 1})
	c.Shell("echo kept >$M/f; dfs admin backup backup")
	contains(t, c.TryShell("dfs admin backup $M/backup").Stderr, "is in a dfs mount")
	contains(t, c.TryShell("dfs invite mount").Stderr, "dfs init")
	c.Down()
	contains(t, c.TryShell("dfs admin restore backup --dir $DATA/nn1").Stderr, "already holds an edit log")
	c.Shell("rm -r $DATA/nn1/edits; dfs admin restore backup --dir $DATA/nn1")
	c.Up()
	contains(t, c.Shell("cat $M/f"), "kept")
}

func TestATokenStaysRevokedAfterALocalRestore(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	trust := c.Client().Trust()
	token, err := trust.IssueToken(t.Context(), &rpc.InviteRequest{Lifetime: int64(time.Hour)})
	check(t, err)
	c.Shell("dfs admin backup backup")
	check(t, second(trust.RevokeToken(t.Context(), token)))
	c.WaitFor("a datanode to remember", func() bool { return second(os.Stat(filepath.Join(c.Folder("dn1"), "revoked-tokens"))) == nil })
	c.Down()
	c.Shell("mv $DATA/nn1/edits lost; dfs admin restore backup --dir $DATA/nn1")
	c.Up()
	c.WaitFor("the token to be refused", func() bool {
		return rpc.CodeOf(second(c.Client().Trust().DescribeToken(t.Context(), token))) == rpc.Code_UNAUTHENTICATED
	})
}
