package programs

import (
	"fmt"
	"strings"

	"dfs/internal/require"
)

// counter returns the start of a command line: see testdata/counter.py.
func counter(kind string) string { return "$PYTHON $TESTDATA/counter.py " + kind }

func survivesRestarts(kind string) func(*desk) {
	return func(d *desk) {
		d.expect(counter(kind)+" $M 20", "counted 20")
		d.restartMount()
		d.expect(counter(kind)+" $M 20", "counted 40")

		// The mount dies while the database is open.
		holder := d.c.Background(d.name, d.script("exec "+counter(kind)+" $M 20 hold"))
		holder.WaitForLog("counted 60")
		d.c.Kill(d.mounts[0].Name)
		holder.Kill()
		d.c.Restart(d.mounts[0].Name)
		d.expect(counter(kind)+" $M 20", "counted 80")
		d.expect(counter(kind)+" $N 20", "counted 100")
	}
}

// staysOnOneMount is for a database whose processes share memory through a mapped file.
func staysOnOneMount(kind string) func(*desk) {
	return func(d *desk) {
		holder := d.c.Background(d.name, d.script("exec "+counter(kind)+" $M 20 hold"))
		holder.WaitForLog("counted 20")
		d.shell(fmt.Sprintf("seq 3 | xargs -P 3 -I {} %s $M 20", counter(kind)))

		second := d.c.Exec(d.script("BUSY_TIMEOUT=0.2 " + counter(kind) + " $N 20"))
		if second.Status != 1 || !strings.Contains(second.Stderr, "\nlmdb.") && !strings.Contains(second.Stderr, "\nsqlite3.OperationalError") {
			d.t.Fatalf("the database gave no error on a second mount: %+v", second)
		}

		d.shell("touch go")
		require.OK(d.t, holder.Wait())
		holder.WaitForLog("counted 100")
		d.expect(counter(kind)+" $N 20", "counted 120")
		d.expect(counter(kind)+" $M 20", "counted 140")
	}
}
