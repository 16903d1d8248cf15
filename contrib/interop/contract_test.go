//go:build interop

package interop

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"dfs/test/cluster"
)

// TestContract holds the manual to its word: a test of Hadoop's either passes, or
// is in its table of exceptions.
func TestContract(t *testing.T) {
	manual, err := os.ReadFile("../../docs/hadoop.md")
	if err != nil {
		t.Fatal(err)
	}
	exceptions := map[string]bool{}
	for _, match := range regexp.MustCompile("`([A-Za-z]+\\.test\\w+)`").FindAllSubmatch(manual, -1) {
		exceptions[string(match[1])] = false
	}

	c := start(t, cluster.Options{})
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
