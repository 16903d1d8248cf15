//go:build interop

// Package shell tests dfs beside a real HDFS: the file shell's answers, and moving data in.
package shell

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"dfs/test/cluster"
)

// hadoop stands in for Hadoop's own launcher.
const hadoop = `#!/bin/bash
case $1 in
fs) class=org.apache.hadoop.fs.FsShell ;;
distcp) class=org.apache.hadoop.tools.DistCp ;;
esac
exec "$HERE/../hdfs" java "$(dirname "$0")/../hdfs" "$class" "${@:2}"
`

// startBoth starts dfs, and an HDFS in its folder "hdfs". Scripts have `hadoop`, and this folder as $HERE.
func startBoth(t *testing.T) *cluster.Cluster {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	c := cluster.Start(t, cluster.Options{Timeout: 20 * time.Minute})
	t.Setenv("HERE", here)
	t.Setenv("HDFS_JAVA_FLAGS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	t.Setenv("PATH", filepath.Join(c.Dir, "bin")+":"+os.Getenv("PATH"))
	c.Shell("mkdir bin")
	if err := os.WriteFile(filepath.Join(c.Dir, "bin/hadoop"), []byte(hadoop), 0o755); err != nil {
		t.Fatal(err)
	}
	// The script stays, so that the cluster's janitor ends the daemons with it.
	c.Background("hdfs", c.Script(`$HERE/../hdfs up hdfs 1 > hdfs.uri || { touch hdfs.failed; exit 1; }; exec sleep infinity`))
	c.Shell(`until [ -s hdfs.uri ]; do [ ! -e hdfs.failed ]; sleep 0.5; done`)
	return c
}

func TestTheShellAnswersAsHadoopDoes(t *testing.T) {
	c := startBoth(t)
	c.Shell(`mkdir ours theirs
		(cd ours && $HERE/transcript dfs) > ours.txt 2>&1
		(cd theirs && $HERE/transcript hdfs ../hdfs) > theirs.txt 2> theirs.log`)
	if difference := c.Try("diff", "-u", "theirs.txt", "ours.txt"); difference.Status != 0 {
		t.Errorf("dfs fs differs from hadoop fs:\n%s%s", difference.Stdout, c.Run("cat", "theirs.log"))
	}
	if ours := c.Run("cat", "ours.txt"); !strings.HasSuffix(ours, "/t/typed\n") {
		t.Errorf("the script did not run to its end:\n%s", ours)
	}
}

// oldTree makes /old on HDFS, and the same in the local folder old.
const oldTree = `
	mkdir -p old/{logs,void,'100% a+b;c żółć'}
	seq 500000 > old/logs/large
	echo one > old/logs/small
	echo odd | tee 'old/100% a+b;c żółć/p%20q' > 'old/[x]'
	: > old/empty
	chown -R daemon:bin old
	chown nobody:sys old/logs/large old/void
	chmod 640 old/logs/large
	chmod 1770 old/void
	chmod 750 old
	find old -exec touch -d '2001-02-03 04:05:06' {} +
	hadoop fs -D dfs.blocksize=1m -put -p old /
`

func TestTheMigrationRecipe(t *testing.T) {
	c := startBoth(t)
	page, err := os.ReadFile("../../../docs/migrating.md")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if err != nil || len(blocks) != 2 {
		t.Fatalf("the page has %d blocks of commands: %v", len(blocks), err)
	}
	copyTree, compare := blocks[0][1], blocks[1][1]
	t.Setenv("TREE", "/old")
	t.Setenv("DFS", c.Status().HDFS)
	c.Shell(oldTree)

	c.Shell(`mkdir $M/old; setfattr -n user.dfs.quota.bytes -v 1m $M/old`)
	if broken := c.TryShell(copyTree); broken.Status == 0 || !strings.Contains(broken.Stderr, "quota") {
		t.Fatalf("the copy was not stopped by the quota: %+v", broken)
	}
	c.Shell(`test ! -e $M/old/logs/large; setfattr -x user.dfs.quota.bytes $M/old`)

	// distcp copies in no fixed order, so put a right file and a wrong one among what it has left.
	kept := c.Shell(`dfs fs -D dfs.blocksize=1m -put -f 'old/[x]' /old
		echo two | dfs fs -D dfs.blocksize=1m -put -f - /old/logs/small
		stat -c %i - < "$M/old/[x]"`)
	c.Shell(copyTree)
	if now := c.Shell(`stat -c %i - < "$M/old/[x]"`); now != kept {
		t.Error("resuming copied a file again")
	}
	c.Shell(compare)
	c.NewMount() // which has cached nothing
	if changes := c.Shell(`rsync -anci --delete old/ $N/old/`); changes != "" {
		t.Errorf("the copy differs:\n%s", changes)
	}

	c.Shell(`echo two | dfs fs -put -f - /old/logs/small`)
	if result := c.TryShell(compare); result.Status == 0 || !strings.Contains(result.Stdout, "/old/logs/small") {
		t.Errorf("the comparison misses a changed file: %+v", result)
	}
}
