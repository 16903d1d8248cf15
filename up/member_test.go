package up

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"dfs/internal/config"
	"dfs/internal/require"
	"dfs/rpc"
)

func TestANodeStartsBesideABrokenNamenodeFolder(t *testing.T) {
	for name, damage := range map[string]func(file string) error{
		"no configuration": func(file string) error { return os.Rename(file, file+".away") },
		"a garbled one":    func(file string) error { return os.WriteFile(file, []byte("\x00\x00"), 0o600) },
	} {
		dir := t.TempDir()
		_, err := grow(dir, Options{Namenodes: 3})
		require.OK(t, err)
		require.OK(t, damage(filepath.Join(dir, "nn3", config.NodeName)))
		node, err := config.LoadNode(filepath.Join(dir, "nn2"), rpc.RoleNamenode)
		require.OK(t, err)
		peers, err := Peers(node)
		if got := slices.Sorted(maps.Keys(peers)); err != nil || !slices.Equal(got, []string{"nn1", "nn2"}) {
			t.Errorf("with %s in nn3, nn2 has the peers %v: %v", name, got, err)
		}
	}
}
