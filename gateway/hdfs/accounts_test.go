package hdfs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/internal/owners"
	"dfs/internal/require"
	"dfs/rpc"
)

const (
	directoryUID = 70001
	proxyUID     = 70002
)

// directory stands in for getent and id on a machine with LDAP. Each run adds its arguments to the file "runs".
const directory = `#!/bin/sh
run="${0##*/}$(printf ' <%s>' "$@")"
echo "$run" >> "${0%/*}/runs"
[ ! -e "${0%/*}/broken" ] || exit 1
[ ! -e "${0%/*}/down" ] || exit 2
while [ -e "${0%/*}/slow" ]; do /bin/sleep 0.01; done
case $run in
'getent <--> <passwd> <ldap user>' | 'getent <--> <passwd> <70001>') echo 'ldap user:*:70001:500::/home/l:/bin/sh' ;;
'getent <--> <passwd> <toor>') echo 'toor:*:0:0::/:/bin/sh' ;;
'id <-G> <--> <ldap user>') echo 500 501 502 ;;
*) exit 2 ;;
esac
`

// useDirectory puts the stand-ins on PATH, and returns their folder.
func useDirectory(t *testing.T) string {
	folder := t.TempDir()
	for _, program := range []string{"getent", "id"} {
		require.OK(t, os.WriteFile(filepath.Join(folder, program), []byte(directory), 0o755))
	}
	t.Setenv("PATH", folder)
	return folder
}

func readRuns(t *testing.T, folder string) string {
	runs, err := os.ReadFile(filepath.Join(folder, "runs"))
	require.OK(t, err)
	return string(runs)
}

func requireDirectoryUser(t *testing.T, a *accounts, key accountKey) *account {
	t.Helper()
	found, err := a.find(key)
	require.OK(t, err)
	if found.Name != "ldap user" || found.Uid != directoryUID || found.Gid != 500 || !slices.Equal(found.Groups, []uint32{500, 501, 502}) {
		t.Fatalf("%+v acts as %v", key, found.Credential)
	}
	return found
}

func TestUsersOfADirectoryHaveTheirGroups(t *testing.T) {
	useDirectory(t)
	a := newAccounts(nil, []uint32{proxyUID})
	for _, key := range []accountKey{{directoryUID, ""}, {0, "ldap user"}, {proxyUID, "ldap user"}, {proxyUID, "70001"}} {
		requireDirectoryUser(t, a, key)
	}
	_, err := a.find(accountKey{proxyUID, "toor"})
	require.Code(t, err, rpc.Code_ACCESS_DENIED)

	unknown, err := a.find(accountKey{owner: proxyUID})
	require.OK(t, err)
	if unknown.Gid != owners.NoGroup || len(unknown.Groups) > 0 {
		t.Errorf("a uid without an account acts as %v", unknown.Credential)
	}
}

func TestANameStaysText(t *testing.T) {
	folder := useDirectory(t)
	a := newAccounts(nil, nil)
	for _, name := range []string{"--help", "a; $(b)", "+70001", " 70001", "4294967296", "a\x00b"} {
		_, err := a.find(accountKey{0, name})
		require.Code(t, err, rpc.Code_ACCESS_DENIED)
	}
	if runs := readRuns(t, folder); runs != "getent <--> <passwd> <--help>\ngetent <--> <passwd> <a; $(b)>\n" {
		t.Errorf("the gateway ran\n%s", runs)
	}
}

func TestConcurrentCallsShareALookup(t *testing.T) {
	folder := useDirectory(t)
	a := newAccounts(nil, nil)
	var calls errgroup.Group
	for range 100 {
		calls.Go(func() error {
			_, err := a.find(accountKey{owner: directoryUID})
			return err
		})
	}
	require.OK(t, calls.Wait())
	if runs := readRuns(t, folder); strings.Count(runs, "\n") != 2 {
		t.Errorf("the gateway ran\n%s", runs)
	}
}

func TestKnownUsersOutlastAFailingDatabase(t *testing.T) {
	folder := useDirectory(t)
	a := newAccounts(nil, nil)
	key := accountKey{owner: directoryUID}
	requireDirectoryUser(t, a, key).read = time.Time{}
	require.OK(t, os.WriteFile(filepath.Join(folder, "broken"), nil, 0o644))

	requireDirectoryUser(t, a, key)
	_, err := a.find(accountKey{0, "ldap user"})
	require.Code(t, err, rpc.Code_UNAVAILABLE)
}

// The C library says of a directory service that is down only that it has no such user.
func TestAnAccountOutlastsItsEntryForAWhile(t *testing.T) {
	folder := useDirectory(t)
	a := newAccounts(nil, nil)
	own, proxied := accountKey{owner: directoryUID}, accountKey{0, "ldap user"}
	for _, key := range []accountKey{own, proxied} {
		requireDirectoryUser(t, a, key).read = time.Time{}
	}
	require.OK(t, os.WriteFile(filepath.Join(folder, "down"), nil, 0o644))
	for _, key := range []accountKey{own, proxied} {
		kept := requireDirectoryUser(t, a, key)
		kept.read, kept.seen = time.Time{}, time.Now().Add(-vanishedTime)
	}

	_, err := a.find(proxied)
	require.Code(t, err, rpc.Code_ACCESS_DENIED)
	gone, err := a.find(own)
	require.OK(t, err)
	if gone.Gid != owners.NoGroup || len(gone.Groups) > 0 {
		t.Errorf("a user who has been removed acts as %v", gone.Credential)
	}
}

func TestABusyProgramDoesNotWaitForTheDatabase(t *testing.T) {
	slow := filepath.Join(useDirectory(t), "slow")
	a := newAccounts(nil, nil)
	key := accountKey{owner: directoryUID}
	last := requireDirectoryUser(t, a, key)
	last.read = time.Now().Add(-accountTime)
	require.OK(t, os.WriteFile(slow, nil, 0o644))
	if requireDirectoryUser(t, a, key) != last {
		t.Error("the call has waited for a new answer")
	}
	require.OK(t, os.Remove(slow))
	if next, err := a.findFresh(key); err != nil || next == last {
		t.Errorf("a new program gets the old answer, or %v", err)
	}
}

func TestRootIsFoundWithAndWithoutGetent(t *testing.T) {
	for _, path := range []string{os.Getenv("PATH"), t.TempDir()} {
		t.Setenv("PATH", path)
		root, _, err := owners.Account(0)
		require.OK(t, err)
		if root.Name != "root" || root.Gid != 0 || !slices.Contains(root.Groups, 0) {
			t.Errorf("with PATH=%s, uid 0 is %v", path, root)
		}
	}
}
