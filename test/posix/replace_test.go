package posix

import (
	"fmt"
	"testing"

	"dfs/test/cluster"
)

// scp writes over its target without O_TRUNC, goes on after a refusal, and then truncates.
func TestARefusedScpLeavesTheFileWhole(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	c.Shell(`cd in; head -c 3M /dev/urandom > new; head -c 4M /dev/urandom > other`)
	const piece = 261120 // of scp's writes
	olds := map[string]string{
		"larger":             "cat $IN/other",
		"smaller":            "head -c 1000000 $IN/other",
		"tiny":               "echo precious",
		"same-size":          "head -c 3M $IN/other",
		"one-piece":          fmt.Sprint("head $IN/other -c ", piece),
		"three-pieces":       fmt.Sprint("head $IN/other -c ", 3*piece),
		"one-small-piece":    "head -c 32K $IN/other",
		"same-prefix":        "head -c 1M $IN/new; cat $IN/other",
		"prefix-of-new":      fmt.Sprint("head $IN/new -c ", 2*piece),
		"sparse":             "dd if=$IN/text bs=1M seek=2 status=none",
		"sparse-and-smaller": "echo head; dd if=$IN/text bs=1M seek=1 status=none",
	}
	copies := map[string]string{
		"upload":   "scp -D /usr/lib/openssh/sftp-server $IN/new localhost:$M/f",
		"download": "scp -D /usr/lib/openssh/sftp-server localhost:$IN/new $M/f",
		"legacy":   `{ echo C0644 3145728 f; cat $IN/new; printf '\0'; } | scp -t $M/f`,
		// Older sinks of that protocol stop writing at a refusal, but still truncate.
		"older-legacy": `python3 -c "
import os
f = os.open('f', os.O_WRONLY | os.O_CREAT)
try:
    for _ in range(192):
        os.write(f, b'x' * 16384)
finally:
    os.ftruncate(f, 3 << 20)"`,
	}
	for how, copy := range copies {
		for name, old := range olds {
			c.run(t, how+"-"+name, func(t *testing.T, dir folder) {
				c.shell(t, dir, caseFunctions+fmt.Sprintf(`{ %s; } > f
					copy() { %s; }
					refused copy
					test -z "$(trashed)"`, old, copy))
			})
		}
	}
	c.run(t, "new-file", func(t *testing.T, dir folder) {
		c.shell(t, dir, copies["upload"]+"; cmp $IN/new $N/f")
	})
}
