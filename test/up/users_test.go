package up_test

import (
	"os/exec"
	"strings"
	"testing"

	"dfs/test/cluster"
)

// isolated runs a script in a mount namespace of its own, with an empty /run and
// /etc/dfs and a private home, so that defaults lead to nothing of the machine's.
// There, `await FILE` waits for a dfs up that logs to it, and `nobody` runs a command.
func isolated(c *cluster.Cluster, script string) *exec.Cmd {
	return c.Command("unshare", "--mount", "bash", "-euo", "pipefail", "-c", `
		mount -t tmpfs none /run
		if [ -d /etc/dfs ]; then mount -t tmpfs none /etc/dfs; fi
		unset DFS_CLUSTER XDG_DATA_HOME XDG_CONFIG_HOME
		export HOME=$PWD/home
		await() { until grep -qs Ctrl-C $1; do kill -0 $! || { cat $1; exit 1; }; sleep 0.05; done; }
		drop="setpriv --reuid 65534 --regid 65534 --clear-groups"
		nobody() { $drop "$@"; }
		openfuse() { mknod -m 666 /run/fuse c 10 229; mount --bind /run/fuse /dev/fuse; }
	`+script)
}

func TestNoCommandNeedsAFlagAfterAPlainUp(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	result := c.Exec(isolated(c, `
		mkdir -m 700 home
		dfs up mnt > log 2>&1 &
		await log
		cat log
		dfs status
		mkdir -m 777 mnt/shared
		nobody sh -ec 'echo mine > mnt/shared/f; rm mnt/shared/f; dfs status --json; dfs trash restore /shared/f; cat mnt/shared/f'
		nobody dfs admin safemode enter 2>&1 || true
		kill $!
		wait $!
		test ! -e /run/dfs/cluster.toml`))
	for _, want := range []string{"/home/.local/share/dfs\n", `"leader": "nn1"`, "\nmine\n", "needs the admin role"} {
		if result.Status != 0 || !strings.Contains(result.Stdout, want) || strings.Contains(result.Stdout, "export") {
			t.Fatalf("want %q, got %+v", want, result)
		}
	}
}

func TestUpWorksWithoutRoot(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	result := c.Exec(isolated(c, `
		openfuse
		install -d -o 65534 home
		$drop dfs up home/mnt > log 2>&1 &
		await log
		nobody sh -ec 'echo mine > home/mnt/f; cat home/mnt/f; dfs admin checkpoint; dfs fsck home/mnt'
		kill $!
		wait $!
		! grep "$PWD/home/mnt" /proc/mounts`))
	if result.Status != 0 || !strings.HasPrefix(result.Stdout, "mine\n") {
		t.Errorf("got %+v", result)
	}
}
