//go:build interop

package interop

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// startOverwriting returns a cluster with two mounts, in which $M/home allows overwriting.
func startOverwriting(t *testing.T) *cluster.Cluster {
	t.Setenv("PYTHON", fetch(t, "python")+"/bin/python")
	c := cluster.Start(t, cluster.Options{})
	c.NewMount()
	c.Shell("mkdir $M/home; setfattr -n user.dfs.overwrite -v on $M/home")
	return c
}

// restartMount lets the mount give back its leases. A killed one would keep them from the other mount for a while.
func restartMount(c *cluster.Cluster) {
	c.Stop("mount")
	c.Restart("mount")
}

// Jupyter signs each notebook that it saves, and keeps the signatures in an SQLite file in the home directory.
func TestJupyterSavesAcrossRestarts(t *testing.T) {
	c := startOverwriting(t)
	const api = `api() { curl -sS --fail-with-body --unix-socket jupyter.socket -H 'Authorization: token test' "${@:2}" localhost/api/contents/$1; }
		`
	const notebook = `{"type": "notebook", "content": {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [{
		"cell_type": "code", "source": "run %d", "execution_count": 1, "metadata": {"trusted": true},
		"outputs": [{"output_type": "display_data", "metadata": {}, "data": {"text/html": "<b>shown only if trusted</b>"}}]}]}}`
	for run, mount := range []string{"$M", "$M", "$N", "$M"} {
		server := c.Background("jupyter", c.Script(`export HOME=`+mount+`/home
			unset XDG_DATA_HOME JUPYTER_DATA_DIR
			exec $PYTHON -m jupyter_server --allow-root --sock $PWD/jupyter.socket --IdentityProvider.token test --ServerApp.root_dir $HOME`))
		c.WaitFor("Jupyter to answer", func() bool { return server.Exited() || c.TryShell(api+`api ""`).Status == 0 })
		if run > 0 {
			saved := c.Shell(api + "api work.ipynb")
			if !strings.Contains(saved, fmt.Sprintf(`"run %d"`, run-1)) || !strings.Contains(saved, `"trusted": true`) {
				t.Fatalf("start %d does not have the last notebook, or does not trust it: %s", run, saved)
			}
		}
		c.Shell(api + "api work.ipynb -X PUT -d '" + fmt.Sprintf(notebook, run) + "'")
		server.Signal(syscall.SIGTERM)
		require.OK(t, server.Wait())
		restartMount(c)
	}
	expect(t, c, `sqlite3 $N/home/.local/share/jupyter/nbsignatures.db 'PRAGMA integrity_check; SELECT count(*) FROM nbsignatures'`, "ok\n4\n")
}

func TestDuckDBReopensAcrossRestarts(t *testing.T) {
	c := startOverwriting(t)
	// Each run adds 200,000 rows and raises every row by one. With a second argument, it exits and leaves its log behind.
	const run = `$PYTHON -c '
import duckdb, os, sys
db = duckdb.connect(sys.argv[1])
db.execute("CREATE TABLE IF NOT EXISTS t (runs INTEGER, text VARCHAR)")
db.execute("INSERT INTO t SELECT 0, md5(range::VARCHAR) FROM range(200000)")
db.execute("UPDATE t SET runs = runs + 1")
print(*db.execute("SELECT count(*), sum(runs), count(DISTINCT text) FROM t").fetchone(), flush=True)
os._exit(0) if sys.argv[2:] else db.close()
' `
	for i, arguments := range []string{"$M/home/db", "$M/home/db", "$M/home/db crash", "$N/home/db", "$M/home/db"} {
		expect(t, c, run+arguments, fmt.Sprintln(200_000*(i+1), 100_000*(i+1)*(i+2), 200_000))
		restartMount(c)
	}
}
