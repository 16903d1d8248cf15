package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// tree is a source tree: the first entries, in order of name, of a folder of Go's src.
type tree struct {
	folder  string
	entries int // files and directories, with the root
}

// sources returns a local folder that holds the tree, as tree and as tree.tar.
func (tr tree) sources(t *turn) (string, error) {
	return t.local(fmt.Sprint("tree-", tr.entries), func(dir string) error {
		if err := tr.copy(t.ctx, filepath.Join(dir, "tree"), max(t.scaled(tr.entries), 4)); err != nil {
			return err
		}
		_, err := shell(t.ctx, dir, `tar -cf tree.tar --sort=name -C tree .`, "")
		return err
	})
}

func (tr tree) copy(ctx context.Context, to string, count int) error {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("the source tree is made from Go's own, so put go on the PATH: %w", err)
	}
	source := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src", tr.folder))
	return fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if count == 0 {
			return fs.SkipAll
		}
		count--
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(to, path), 0o755)
		}
		data, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, path), data, 0o644)
	})
}

// checkCopy checks that every file under original has the same bytes under copied. It uses
// many threads, as `diff -r` across a wire takes longer than most rows.
func checkCopy(original, copied string) error {
	var group errgroup.Group
	group.SetLimit(16)
	err := fs.WalkDir(os.DirFS(original), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			group.Go(func() error { return checkFile(filepath.Join(original, path), filepath.Join(copied, path)) })
		}
		return err
	})
	if failed := group.Wait(); failed != nil {
		return failed
	}
	return err
}

func checkFile(original, copied string) error {
	want, err := os.ReadFile(original)
	if err != nil {
		return err
	}
	got, err := os.ReadFile(copied)
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("%s has the wrong bytes", copied)
	}
	return err
}
