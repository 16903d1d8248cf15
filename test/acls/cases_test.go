package acls

import (
	"fmt"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"dfs/internal/require"
)

// prelude starts each case in a directory of its own: $D in the cluster, $M and $N on the trusted
// mounts, $S on the squashed one, $P on the one with noacl, and $L on the local disk.
const prelude = `
export DFS_CLUSTER=%q D=/%s; M=%q$D N=%q$D S=%q$D P=%q$D L=$PWD/local-%[2]s
mkdir -m 777 $M $L; cd $M; umask 022
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
as() { setpriv --reuid $1 --regid $1 --groups 8000 "${@:2}"; }
denied() { local said; ! said=$("$@" 2>&1) && grep -qi 'permission denied\|not permitted' <<< "$said"; }
eventually() { until "$@"; do test $SECONDS -lt 90; sleep 0.05; done; }
attributes() { (cd $1; find . | sort | xargs -d '\n' getfattr -h -d -m - -e hex; find . -printf '%%p %%M %%U:%%G\n' | sort); }
capable() { setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 "$@"; }
`

func (s *site) testCases(t *testing.T) {
	t.Parallel()
	cases, err := txtar.ParseFile("testdata/cases.txtar")
	require.OK(t, err)
	for _, c := range cases.Files {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			result := s.TryShell(fmt.Sprintf(prelude, s.admin, c.Name, s.trusted, s.second, s.squashed, s.plain) + string(c.Data))
			if result.Status != 0 {
				t.Errorf("exit status %d\n%s%s", result.Status, result.Stdout, result.Stderr)
			}
		})
	}
}
