package features

import (
	"testing"

	"dfs/test/cluster"
)

func TestProtection(t *testing.T) {
	t.Parallel()
	runScripts(t, cluster.Start(t, cluster.Options{Settings: smallBlocks}), "protection.txtar")
}
