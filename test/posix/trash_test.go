package posix

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"dfs/test/cluster"
)

var treeFiles = flag.Int("tree-files", 1000, "how many files to delete and restore")

func TestTrash(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	// asUser runs a script in the user's own folder. $TRASH matches it in each deletion.
	asUser := func(t *testing.T, dir folder, script string) {
		t.Helper()
		must(t, os.Chown(dir.m, int(cluster.Nobody.UID), int(cluster.Nobody.GID)))
		prelude := fmt.Sprintf("cd %s; TRASH=$M/.trash/$(id -un)/*/%s\n", dir.m, filepath.Base(dir.m))
		if result := c.Exec(c.As(cluster.Nobody, c.Script(prelude+script))); result.Status != 0 {
			t.Fatalf("%+v", result)
		}
	}

	c.run(t, "one-name-twice", func(t *testing.T, dir folder) {
		asUser(t, dir, `echo one > f; rm f; echo two > f; rm f
			diff <(cat $TRASH/f | sort) <(echo one; echo two)`)
	})

	c.run(t, "closed-to-others", func(t *testing.T, dir folder) {
		c.shell(t, dir, "echo public > f; rm f")
		asUser(t, dir, "(ls $M/.trash/root 2>&1 || true) | grep 'Permission denied'")
	})

	c.run(t, "one-mv-undoes-rm", func(t *testing.T, dir folder) {
		c.shell(t, dir, fmt.Sprintf("cd $IN; mkdir -p tree/{1..%d}/{a,b}", max(*treeFiles/200, 3))+`
			for d in tree/*/*; do (cd $d; touch {1..99}; echo $d > text); done
			ln tree/1/a/text tree/hard; ln -s 1/a tree/soft; mkfifo tree/fifo
			chmod 2750 tree/2; chmod 400 tree/3/a/text; chown -Rh 65534:65534 tree
			cp -a tree $M/`)
		asUser(t, dir, `rm -rf tree; test ! -e tree; mv $TRASH/tree .`)
		if changes := c.Run("rsync", "-aHnci", "--delete", c.inputs+"/tree/", dir.n+"/tree"); changes != "" {
			t.Fatalf("the restored tree differs:\n%s", changes)
		}
	})

	c.run(t, "restore-by-a-path-in-the-mount", func(t *testing.T, dir folder) {
		asUser(t, dir, "mkdir d; echo x > d/f; rm -r d; DFS_CLUSTER= dfs trash restore d; test $(< d/f) = x")
	})

	c.run(t, "working-directory-comes-back", func(t *testing.T, dir folder) {
		asUser(t, dir, `mkdir d; echo x > d/f; exec 3< d; rm -r d; mv $TRASH/d .; test "$(ls d)" = f`)
	})
}
