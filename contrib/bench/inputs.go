package main

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// sourceFiles is how many files the source tree has, at a scale of 1.
const sourceFiles = 3600

// inputs is what the workloads write. Each part is made when it is first needed.
type inputs struct {
	scale           float64
	random, scratch []byte
	// sources returns a local folder that holds tree and tree.tar.
	sources    func() (string, error)
	sourcesDir string
}

func newInputs(ctx context.Context, scale float64) *inputs {
	in := &inputs{scale: scale}
	in.sources = sync.OnceValues(func() (_ string, err error) {
		if in.sourcesDir, err = os.MkdirTemp("", "bench-sources-"); err != nil {
			return "", err
		}
		if err := copyGoSources(ctx, filepath.Join(in.sourcesDir, "tree"), in.scaled(sourceFiles)); err != nil {
			return "", err
		}
		_, err = shell(ctx, in.sourcesDir, `tar -cf tree.tar --sort=name -C tree .`, "")
		return in.sourcesDir, err
	})
	return in
}

func (in *inputs) remove() error { return os.RemoveAll(in.sourcesDir) }

func (in *inputs) scaled(n int) int { return max(int(float64(n)*in.scale), 1) }

// data returns the start of a fixed stream of incompressible bytes.
func (in *inputs) data(size int) []byte {
	if len(in.random) < size {
		in.random = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(in.random) // It cannot fail.
	}
	return in.random[:size]
}

// buffer returns zeros to read into, whose pages have been touched.
func (in *inputs) buffer(size int) []byte {
	if len(in.scratch) < size {
		in.scratch = make([]byte, size)
	}
	clear(in.scratch[:size])
	return in.scratch[:size]
}

// copyGoSources copies the first files of Go's standard library, without its test data.
func copyGoSources(ctx context.Context, to string, count int) error {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("the source tree is made from Go's own, so put go on the PATH: %w", err)
	}
	source := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))
	return fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case count == 0:
			return fs.SkipAll
		case entry.IsDir() && (path == "cmd" || entry.Name() == "testdata"):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		count--
		data, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(filepath.Join(to, path)), 0o755); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, path), data, 0o644)
	})
}
