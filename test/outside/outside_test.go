// Package outside follows the manual's steps for using the Go client from another module.
package outside

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

const heading = "## Import it into your own module"

// codeBlock returns the first block of code in a language from the manual's section.
func codeBlock(t *testing.T, language string) string {
	page, err := os.ReadFile("../../docs/client.md")
	require.OK(t, err)
	_, section, _ := strings.Cut(string(page), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, block, _ := strings.Cut(section, "```"+language+"\n")
	block, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("docs/client.md has no %s block under %q", language, heading)
	}
	return block
}

func TestAnotherModuleUsesTheClientAsTheManualSays(t *testing.T) {
	source, err := filepath.Abs("../..")
	require.OK(t, err)
	c := cluster.Start(t, cluster.Options{})
	steps := c.Script(codeBlock(t, "sh"))
	steps.Dir = t.TempDir()
	steps.Env = append(steps.Env, "DFS_SOURCE="+source, "GOPROXY=off", "GOWORK=off")
	require.OK(t, os.WriteFile(filepath.Join(steps.Dir, "main.go"), []byte(codeBlock(t, "go")), 0o644))

	if result := c.Exec(steps); result.Status != 0 {
		t.Fatalf("the manual's steps fail: %s%s", result.Stdout, result.Stderr)
	}
	if got := c.Shell("cat $M/hello"); got != "hello\n" {
		t.Errorf("the program wrote %q", got)
	}
}
