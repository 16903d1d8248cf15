// Package posix tests what programs see on real mounts.
package posix

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// twoMounts is a cluster with a second mount, and local files to copy into it.
type twoMounts struct {
	*cluster.Cluster
	second *cluster.Mount
	inputs string
}

// folder is one folder of the cluster, as each mount sees it.
type folder struct{ m, n string }

func startTwoMounts(t *testing.T, options cluster.Options) twoMounts {
	c := cluster.Start(t, options)
	c.Shell(`mkdir in; cd in
		head -c 3000000 /dev/urandom > random
		seq 20000 > text
		dd if=text of=sparse bs=1M seek=3 status=none; truncate -s 9M sparse
		echo 'int puts(const char *); int main(void) { puts("hello"); }' > hello.c
		echo 'package main; func main() { println("hello") }' > hello.go
		touch -d 2001-02-03 *`)
	return twoMounts{Cluster: c, second: c.NewMount(), inputs: filepath.Join(c.Dir, "in")}
}

// run runs a subtest in an empty folder of its own.
func (c twoMounts) run(t *testing.T, name string, test func(*testing.T, folder)) {
	t.Run(name, func(t *testing.T) {
		base := strings.ReplaceAll(t.Name(), "/", "-")
		dir := folder{m: filepath.Join(c.Mount, base), n: filepath.Join(c.second.Dir, base)}
		must(t, os.Mkdir(dir.m, 0o755))
		test(t, dir)
	})
}

// shell runs a script in the folder that it knows as $M, and returns its output.
func (c twoMounts) shell(t *testing.T, dir folder, script string) string {
	t.Helper()
	result := c.TryShell(fmt.Sprintf("M=%q N=%q IN=%q; cd $M; trap 'echo failed: $BASH_COMMAND >&2' ERR\n%s", dir.m, dir.n, c.inputs, script))
	if result.Status != 0 {
		t.Fatalf("exit status %d in %s\n%s%s", result.Status, dir.m, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

var must = require.OK

func wantSame(t *testing.T, wantName, want, gotName, got string) {
	t.Helper()
	if want != got {
		t.Errorf("%s", diff.Diff(wantName, []byte(want), gotName, []byte(got)))
	}
}

// runScripts runs a subtest for each script of an archive.
func (c twoMounts) runScripts(t *testing.T, archive string, test func(t *testing.T, dir folder, script string)) {
	scripts, err := txtar.ParseFile(filepath.Join("testdata", archive))
	must(t, err)
	for _, script := range scripts.Files {
		c.run(t, script.Name, func(t *testing.T, dir folder) {
			t.Parallel()
			test(t, dir, string(script.Data))
		})
	}
}

const describeTree = `
	find . -mindepth 1 \( -type d -printf '%P %M %U:%G %n\n' -o -printf '%P %M %U:%G %n %s %l\n' \) | sort
	find . -type f -exec cksum {} + | sort`

func TestToolsWorkAsOnALocalDisk(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	c.runScripts(t, "tools.txtar", func(t *testing.T, dir folder, script string) {
		local := folder{m: filepath.Join(c.Dir, filepath.Base(dir.m))}
		must(t, os.Mkdir(local.m, 0o755))
		wantSame(t, "local output", c.shell(t, local, script), "mount's output", c.shell(t, dir, script))
		tree := c.shell(t, local, describeTree)
		wantSame(t, "local tree", tree, "mount's tree", c.shell(t, dir, describeTree))
		wantSame(t, "local tree", tree, "second mount's tree", c.shell(t, folder{m: dir.n}, describeTree))
	})
}

const caseFunctions = `
refused() {
	local before=$(cksum < $M/f) output
	if output=$("$@" 2>&1); then echo "it was accepted"; return 1; fi
	echo "$output"
	grep -q 'Operation not permitted\|^scp: write remote .*Permission denied' <<< "$output"
	test "$(cksum < $M/f)" = "$before"
	test "$(cksum < $N/f)" = "$before"
}
trashed() {
	find "$(df --output=target $M | tail -1)/.trash" -type f -size +0 -path "*/$(basename $M)/*" 2>/dev/null | sort || true
}
eventually() {
	until "$@"; do
		test $SECONDS -lt 90
		sleep 0.05
	done
}
`

func TestCases(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	c.runScripts(t, "cases.txtar", func(t *testing.T, dir folder, script string) {
		c.shell(t, dir, caseFunctions+script)
	})
	c.run(t, "log-says-why", func(t *testing.T, dir folder) {
		c.shell(t, dir, "echo old > f; ! /bin/echo new 1<> f")
		c.WaitFor("the refusal in the log", func() bool {
			return regexp.MustCompile(`write was refused.*log-says-why/f reason=".*write-once.*user.dfs.overwrite`).MatchString(c.Logs())
		})
	})
}

// TestTheManualsExamples types each console block into a shell, and expects the output that it shows.
func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../docs/semantics.md")
	must(t, err)
	examples := regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	c := startTwoMounts(t, cluster.Options{})
	for i, example := range examples {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			script, want := "set +e; trap - ERR; exec 2>&1\n", ""
			for line := range strings.Lines(example[1]) {
				if command, ok := strings.CutPrefix(line, "$ "); ok {
					script += command
				} else {
					want += line
				}
			}
			got := c.shell(t, folder{m: c.Mount, n: c.second.Dir}, script+"true")
			wantSame(t, "manual", want, "output", got)
		})
	}
}
