// Package programs runs real programs that fill holes or overwrite in place, on real mounts.
package programs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// TestPrograms has one cluster for all scenarios. Each has two mounts and a directory of its own.
func TestPrograms(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	for _, scenario := range []struct {
		name      string
		overwrite bool
		run       func(*desk)
	}{
		{"restic", false, resticRestores},
		{"fio", false, fioRuns},
		{"dd", false, ddNeedsOverwriting},
		{"rsync", true, rsyncUpdatesInPlace},
		{"ext4", true, ext4RunsOnAnImage},
		{"h5py", true, h5pyReopens},
		{"sqlite-journal", true, survivesRestarts("delete")},
		{"sqlite-wal", true, survivesRestarts("wal")},
		{"sqlite-wal-shared", true, staysOnOneMount("wal")},
		{"lmdb", true, survivesRestarts("lmdb")},
		{"lmdb-shared", true, staysOnOneMount("lmdb")},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			d := &desk{t: t, c: c, name: scenario.name, mounts: [2]*cluster.Mount{c.NewMount(), c.NewMount()}}
			require.OK(t, os.Mkdir(filepath.Join(c.Dir, d.name), 0o755))
			d.shell("mkdir $M")
			if scenario.overwrite {
				d.shell("setfattr -n user.dfs.overwrite -v on $M")
			}
			scenario.run(d)
		})
	}
}

// desk is where one scenario works.
type desk struct {
	t      *testing.T
	c      *cluster.Cluster
	name   string
	mounts [2]*cluster.Mount
}

// script returns a command that starts in a local folder. $M and $N are the scenario's directory
// on its two mounts, and $PYTHON is the Python for which the system's packages are installed.
func (d *desk) script(script string) *exec.Cmd {
	testdata, err := filepath.Abs("testdata")
	require.OK(d.t, err)
	command := d.c.Script(script)
	command.Dir = filepath.Join(d.c.Dir, d.name)
	command.Env = append(command.Env, "M="+filepath.Join(d.mounts[0].Dir, d.name), "N="+filepath.Join(d.mounts[1].Dir, d.name),
		"PYTHON=/usr/bin/python3", "TESTDATA="+testdata)
	return command
}

// shell runs a script that must succeed, and returns its output.
func (d *desk) shell(script string) string {
	d.t.Helper()
	result := d.c.Exec(d.script(script))
	if result.Status != 0 {
		d.t.Fatalf("%s\nexit status %d\n%s%s", script, result.Status, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

func (d *desk) expect(script, format string, args ...any) {
	d.t.Helper()
	if got, want := d.shell(script), fmt.Sprintf(format, args...); got != want {
		d.t.Fatalf("%s\nprinted %q, not %q", script, got, want)
	}
}

// restartMount stops the mount of $M, and starts it again.
func (d *desk) restartMount() {
	d.c.Stop(d.mounts[0].Name)
	d.c.Restart(d.mounts[0].Name)
}
