package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"dfs/internal/config"
)

// Binary returns the path of a dfs program built from this tree. Its folder also
// has mount.dfs, and every user may run both.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) { return buildVariant("", nil) })

// buildVariant links into a folder that the tests of all packages share. For all but
// the first of them, go build finds the program up to date. If prepare is not nil, it
// may write to that folder, and returns more flags for go build.
func buildVariant(variant string, prepare func(dir string) ([]string, error)) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("dfs-bin-%d-%s", os.Geteuid(), config.Socket(root+os.Getenv("GOFLAGS")+variant)))
	lock, err := lockOwnFolder(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	var flags []string
	if prepare != nil {
		if flags, err = prepare(dir); err != nil {
			return "", err
		}
	}
	program := filepath.Join(dir, "dfs")
	command := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-o", program}, flags, []string{"./cmd/dfs"})...)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	if err := os.Symlink("dfs", filepath.Join(dir, "mount.dfs")); err != nil && !os.IsExist(err) {
		return "", err
	}
	return program, os.Chmod(program, 0o755)
}

// dependOnSources lists the tree, so that go test's cache of results notices a
// change in code that the test runs and does not import.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

func lockOwnFolder(dir string) (*os.File, error) {
	if err := os.Mkdir(dir, 0o755); err != nil && !os.IsExist(err) {
		return nil, err
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s is not this user's folder: remove it", dir)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	return folder, syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
}
