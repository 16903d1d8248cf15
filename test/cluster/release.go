package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Release returns the path of the program as it was at a commit, built from git's history.
func Release(t testing.TB, commit string) string {
	t.Helper()
	path, err := buildRelease(commit)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// buildRelease builds once for all tests, in a folder that is named for the commit.
func buildRelease(commit string) (string, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("dfs-bin-%d-%s", os.Geteuid(), commit))
	lock, err := lockOwnFolder(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	const script = `mkdir -p "$1/source"
		git -C "$(git rev-parse --show-toplevel)" archive "$2" | tar -x -C "$1/source"
		go build -C "$1/source" -buildvcs=false -o "$1/dfs" ./cmd/dfs
		chmod 755 "$1/dfs"`
	if output, err := exec.Command("bash", "-euo", "pipefail", "-c", script, "-", dir, commit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building commit %s, which a shallow clone lacks: %w\n%s", commit, err, output)
	}
	return filepath.Join(dir, "dfs"), nil
}

// UseProgram has the name dfs mean another build from now on, such as a Release.
// Processes that are running go on as they are.
func (c *Cluster) UseProgram(path string) { c.otherProgram.Store(&path) }
