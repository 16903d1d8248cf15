package owners

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/rpc"
)

// getent stands in for that of a machine with LDAP. Each run adds a line to the file "runs".
const getent = `#!/bin/sh
echo >> "${0%/*}/runs"
[ ! -e "${0%/*}/broken" ] || exit 1
case "$2 $3" in
'passwd 70001') echo 'ldap user:*:70001:500::/home/l:/bin/sh' ;;
'group ldap group' | 'group 70500') echo 'ldap group:*:70500:' ;;
*) exit 2 ;;
esac
`

// useDirectory puts the stand-in on PATH. It returns its folder, and a function that counts its runs.
func useDirectory(t *testing.T) (folder string, runs func() int) {
	folder = t.TempDir()
	require.OK(t, os.WriteFile(filepath.Join(folder, "getent"), []byte(getent), 0o755))
	t.Setenv("PATH", folder)
	entries.Purge()
	failed.Store(nil)
	return folder, func() int {
		text, err := os.ReadFile(filepath.Join(folder, "runs"))
		require.OK(t, err)
		return strings.Count(string(text), "\n")
	}
}

func TestOwnersOfADirectoryGoByName(t *testing.T) {
	_, runs := useDirectory(t)
	for range 2 {
		var names Names
		if got := []string{names.User(70001), names.Group(70500), names.Group(70501)}; !slices.Equal(got, []string{"ldap user", "ldap group", "70501"}) {
			t.Errorf("the names are %q", got)
		}
		gid, err := GroupID("ldap group")
		require.OK(t, err)
		if *gid != 70500 {
			t.Errorf("the group is %d", *gid)
		}
	}
	if runs() != 4 {
		t.Errorf("four questions took %d runs", runs())
	}
	_, err := GroupID("no group")
	require.Code(t, err, rpc.Code_INVALID)
}

func TestAListingAsksAFailingDatabaseOnce(t *testing.T) {
	folder, runs := useDirectory(t)
	entries.Add(entryKey{users, "70001"}, cachedEntry{entry: &entry{name: "old name"}})
	require.OK(t, os.WriteFile(filepath.Join(folder, "broken"), nil, 0o644))
	var names Names
	if got := []string{names.User(70001), names.User(70002), names.Group(70500)}; !slices.Equal(got, []string{"old name", "70002", "70500"}) || runs() != 1 {
		t.Errorf("after %d runs, the names are %q", runs(), got)
	}
	_, err := GroupID("ldap group")
	require.Code(t, err, rpc.Code_UNAVAILABLE)
}
