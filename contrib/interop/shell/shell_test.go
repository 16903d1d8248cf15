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

// pair is a dfs cluster and an HDFS, whose folder is "hdfs" in the first one's.
type pair struct {
	*cluster.Cluster
	here string
}

// hadoop stands in for Hadoop's own launcher.
const hadoop = `#!/bin/bash
case $1 in
fs) class=org.apache.hadoop.fs.FsShell ;;
distcp) class=org.apache.hadoop.tools.DistCp ;;
esac
exec "$HERE/../hdfs" java "$(dirname "$0")/../hdfs" "$class" "${@:2}"
`

func TestBesideHDFS(t *testing.T) {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	p := pair{cluster.Start(t, cluster.Options{Timeout: 20 * time.Minute}), here}
	t.Setenv("HERE", here)
	t.Setenv("HDFS_JAVA_FLAGS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	t.Setenv("PATH", filepath.Join(p.Dir, "bin")+":"+os.Getenv("PATH"))
	p.Shell("mkdir bin")
	if err := os.WriteFile(filepath.Join(p.Dir, "bin/hadoop"), []byte(hadoop), 0o755); err != nil {
		t.Fatal(err)
	}
	// The script stays, so that the cluster's janitor ends the daemons with it.
	p.Background("hdfs", p.Script(`$HERE/../hdfs up hdfs 1 > hdfs.uri || { touch hdfs.failed; exit 1; }; exec sleep infinity`))
	p.Shell(`until [ -s hdfs.uri ]; do [ ! -e hdfs.failed ]; sleep 0.5; done`)

	t.Run("ShellAnswersAsHadoopDoes", p.compareShells)
	t.Run("MigrationRecipe", p.migrate)
}

func (p pair) compareShells(t *testing.T) {
	p.Shell(`mkdir ours theirs
		(cd ours && $HERE/transcript dfs) > ours.txt 2>&1
		(cd theirs && $HERE/transcript hdfs ../hdfs) > theirs.txt 2> theirs.log`)
	if difference := p.Try("diff", "-u", "theirs.txt", "ours.txt"); difference.Status != 0 {
		t.Errorf("dfs fs differs from hadoop fs:\n%s%s", difference.Stdout, p.Run("cat", "theirs.log"))
	}
	if ours := p.Run("cat", "ours.txt"); !strings.HasSuffix(ours, "/t/typed\n") {
		t.Errorf("the script did not run to its end:\n%s", ours)
	}
}

// oldTree makes /data on HDFS, and the same in the local folder data.
const oldTree = `
	mkdir -p data/{logs,void,'100% a+b;c żółć'}
	seq 500000 > data/logs/large
	echo one > data/logs/small
	echo odd | tee 'data/100% a+b;c żółć/p%20q' > 'data/[x]'
	: > data/empty
	chown -R daemon:bin data
	chown nobody:sys data/logs/large data/void
	chmod 640 data/logs/large
	chmod 1770 data/void
	chmod 750 data
	find data -exec touch -d '2001-02-03 04:05:06' {} +
	hadoop fs -D dfs.blocksize=1m -put -p data /
`

func (p pair) migrate(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(p.here, "../../../docs/migrating.md"))
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if err != nil || len(blocks) != 2 {
		t.Fatalf("the page has %d blocks of commands: %v", len(blocks), err)
	}
	copyTree, compare := blocks[0][1], blocks[1][1]
	t.Setenv("TREE", "/data")
	t.Setenv("DFS", strings.Replace(p.Status().HTTP, "http", "webhdfs", 1))
	p.Shell(oldTree)

	p.Shell(`mkdir $M/data; setfattr -n user.dfs.quota.bytes -v 1m $M/data`)
	if broken := p.TryShell(copyTree); broken.Status == 0 {
		t.Fatal("the copy went past a quota")
	}
	kept := p.Shell(`test ! -e $M/data/logs/large; setfattr -x user.dfs.quota.bytes $M/data; stat -c %i "$M/data/[x]"`)

	p.Shell(`echo two | dfs fs -put -f - /data/logs/small`)
	p.Shell(copyTree)
	if now := p.Shell(`stat -c %i "$M/data/[x]"`); now != kept {
		t.Error("resuming copied a file again")
	}
	p.Shell(compare)
	if changes := p.Shell(`sleep 1; rsync -anci --delete data/ $M/data/`); changes != "" { // the mount may lag by a second
		t.Errorf("the copy differs:\n%s", changes)
	}

	p.Shell(`echo two | dfs fs -put -f - /data/logs/small`)
	if result := p.TryShell(compare); result.Status == 0 || !strings.Contains(result.Stdout, "/data/logs/small") {
		t.Errorf("the comparison misses a changed file: %+v", result)
	}
}
