//go:build interop

package interop

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"dfs/test/cluster"
)

func TestContract(t *testing.T) {
	checkContract(t, start(t, cluster.Options{}), "### Contract tests through WebHDFS")
}

func TestContractThroughTheGateway(t *testing.T) {
	checkContract(t, startHDFS(t, cluster.Options{}), "### Contract tests through hdfs://")
}

// TestContractOnHDFS runs the same tests on Apache HDFS, for the manual's comparison.
func TestContractOnHDFS(t *testing.T) {
	t.Setenv("HDFS_SETTING", "dfs.namenode.fs-limits.min-block-size=0") // some tests ask for blocks of 1 KiB
	c := startHDFS(t, cluster.Options{Datanodes: 1})
	// An append may find that a replica is not reported yet. Its pipeline then needs a fourth datanode.
	c.Background("hdfs", c.Script(`$HERE/hdfs up hdfs 4 > hdfs.uri || { touch hdfs.failed; exit 1; }; exec sleep infinity`))
	expect(t, c, `
		javac -cp "$(hadoop classpath)" -d classes $HERE/contract/Contract.java
		until [ -s hdfs.uri ]; do [ ! -e hdfs.failed ]; sleep 0.5; done
		HADOOP_CLASSPATH=classes hadoop Contract $(cat hdfs.uri) > outcomes
		grep -c ^PASS outcomes
		grep -v ^PASS outcomes | sort
	`, `292
FAIL GetEnclosingRoot.testEnclosingRootEquivalence
FAIL GetEnclosingRoot.testEnclosingRootPathDNE
FAIL GetEnclosingRoot.testEnclosingRootPathExists
FAIL GetEnclosingRoot.testEnclosingRootWrapped
SKIP BulkDelete.testChildPaths
SKIP BulkDelete.testDeletePathsDirectory
SKIP BulkDelete.testDeleteSamePathsMoreThanOnce
`)
}

// checkContract holds the manual to its word: a test of Hadoop's either passes on $FS, or
// is in the table of exceptions under a heading.
func checkContract(t *testing.T, c *cluster.Cluster, heading string) {
	manual, err := os.ReadFile("../../docs/hadoop.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), heading)
	section, _, _ = strings.Cut(section, "\n#")
	exceptions := map[string]bool{}
	for _, match := range regexp.MustCompile("`([A-Za-z]+\\.test\\w+)`").FindAllStringSubmatch(section, -1) {
		exceptions[match[1]] = false
	}

	result := c.TryShell(`javac -cp "$(hadoop classpath)" -d classes $HERE/contract/Contract.java
		HADOOP_CLASSPATH=classes hadoop Contract $FS`)
	counts := map[string]int{}
	for line := range strings.Lines(result.Stdout) {
		outcome, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, _, _ = strings.Cut(name, "[") // its parameters
		counts[outcome]++
		if _, listed := exceptions[name]; outcome != "PASS" && listed {
			exceptions[name] = true
		} else if outcome == "FAIL" || outcome == "SKIP" {
			t.Errorf("%s, and the manual does not say why", strings.TrimSpace(line))
		}
	}
	for name, needed := range exceptions {
		if !needed {
			t.Errorf("the manual lists %s, which is no exception", name)
		}
	}
	t.Logf("%d passed, %d failed and %d were skipped", counts["PASS"], counts["FAIL"], counts["SKIP"])
	if t.Failed() || result.Status != 0 || counts["PASS"] == 0 {
		t.Errorf("exit status %d:\n%s", result.Status, result.Stderr)
	}
}
