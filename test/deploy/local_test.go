package deploy

import (
	"testing"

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
