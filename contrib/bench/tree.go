package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// tree is a source tree: the first entries, in order of name, of a folder of Go's src.
type tree struct {
	folder  string
	entries int // files and directories, with the root
}

// sources returns a local folder that holds the tree, as tree and as tree.tar.
func (tr tree) sources(t *turn) (string, error) {
	count := max(t.scaled(tr.entries), 4)
	return t.local(fmt.Sprint(tr.folder, "-", count), func(dir string) error {
		if err := tr.copy(t.ctx, filepath.Join(dir, "tree"), count); err != nil {
			return err
		}
		// The last entry may be an empty directory, which git would leave out.
		_, err := shell(t.ctx, dir, `find tree -mindepth 1 -type d -empty -delete
			tar -cf tree.tar --sort=name -C tree .`)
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
