package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"dfs/internal/parallel"
)

// The functions of this file are not timed. They use many threads, because one thread
// across a wire would take longer than most rows.
const untimedThreads = 16

// entries returns the relative paths of the directories, and of the other entries, under root.
func entries(root string) (dirs, others []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			dirs = append(dirs, path)
		default:
			others = append(others, path)
		}
		return nil
	})
	return dirs, others, err
}

// eachPair calls do with each of the paths, under both roots.
func eachPair(original, copied string, paths []string, do func(original, copied string) error) error {
	group := parallel.Limited(untimedThreads)
	for _, path := range paths {
		group.Go(func() error { return do(filepath.Join(original, path), filepath.Join(copied, path)) })
	}
	return group.Wait()
}

// makeCopy copies a local tree, with its symbolic links and its files' times.
func makeCopy(original, copied string) error {
	dirs, others, err := entries(original)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := os.Mkdir(filepath.Join(copied, dir), 0o755); err != nil {
			return err
		}
	}
	return eachPair(original, copied, others, copyEntry)
}

func copyEntry(original, copied string) error {
	info, err := os.Lstat(original)
	if err != nil {
		return err
	}
	if info.Mode().Type() == fs.ModeSymlink {
		link, err := os.Readlink(original)
		return errors.Join(err, os.Symlink(link, copied))
	}
	data, err := os.ReadFile(original)
	if err != nil {
		return err
	}
	if err := os.WriteFile(copied, data, info.Mode()); err != nil {
		return err
	}
	return os.Chtimes(copied, info.ModTime(), info.ModTime())
}

// checkCopy checks that every file under original has the same bytes under copied.
func checkCopy(original, copied string) error {
	_, others, err := entries(original)
	if err != nil {
		return err
	}
	return eachPair(original, copied, others, checkFile)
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
