// Package features tests snapshots, quotas and erasure coding as a user meets them:
// on real mounts, with real processes.
package features

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// functions is what every script can call.
const functions = `
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
is() { test "$1" = "$2" || { echo "got \"$1\", want \"$2\"" >&2; return 1; }; }
get() { getfattr --absolute-names --only-values -n "user.dfs.$1" "$2"; }
put() { setfattr -n "user.dfs.$1" -v "$2" "$3"; }
nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
await() { until eval "$1"; do sleep 0.1; test $SECONDS -lt 90; done; }
fails() {
	local output
	if output=$("${@:2}" 2>&1); then echo "accepted: ${*:2}" >&2; return 1; fi
	grep -q "$1" <<< "$output" || { echo "${*:2} said: $output" >&2; return 1; }
}
# refused is fails for a command that must also leave this directory's tree as it is.
refused() { dfs snapshot create . mark; fails "$@"; is "$(dfs snapshot diff . mark)" ""; dfs snapshot rm . mark; }
# same reads a file from the datanodes, and not from the kernel's cache.
same() { dd if="$2" iflag=direct bs=1M status=none | cmp "$1" -; }
holders() { get blocks "$1" | awk '{ print split($3, _, ",") }' | xargs; }
`

var must = require.OK

// runScripts runs each script of an archive in an empty directory, which it knows as $M
// and, through a second mount, as $N. $L is a local one.
func runScripts(t *testing.T, c *cluster.Cluster, archive string) {
	scripts, err := txtar.ParseFile(filepath.Join("testdata", archive))
	must(t, err)
	c.NewMount()
	for _, script := range scripts.Files {
		t.Run(script.Name, func(t *testing.T) {
			must(t, os.Mkdir(filepath.Join(c.Mount, script.Name), 0o755))
			place := fmt.Sprintf("M=$M/%[1]s N=$N/%[1]s L=$PWD/%[1]s; mkdir $L; cd $M\n", script.Name)
			if result := c.TryShell(functions + place + string(script.Data)); result.Status != 0 {
				t.Errorf("exit status %d\n%s%s", result.Status, result.Stdout, result.Stderr)
			}
		})
	}
}

var smallBlocks = []string{"block_size=1m", "heartbeat_interval=1s"}

func TestSnapshots(t *testing.T) {
	runScripts(t, cluster.Start(t, cluster.Options{Settings: smallBlocks}), "snapshots.txtar")
}

func TestQuotas(t *testing.T) {
	runScripts(t, cluster.Start(t, cluster.Options{Settings: smallBlocks}), "quotas.txtar")
}

func TestCoding(t *testing.T) {
	runScripts(t, cluster.Start(t, cluster.Options{Datanodes: 6, Racks: 2, Settings: smallBlocks}), "coding.txtar")
}
