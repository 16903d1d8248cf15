package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// survey lists the tree and stats each file in it.
func survey(t *turn) (sizes map[string]int, err error) {
	sizes = map[string]int{}
	return sizes, filepath.WalkDir(t.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			sizes[path] = int(info.Size())
		}
		return err
	})
}

func checkSurvey(sizes map[string]int, all []file, suffix string) error {
	if len(sizes) != len(all) {
		return fmt.Errorf("the tree has %d files, and should have %d", len(sizes), len(all))
	}
	return each(all, 1, func(one file) error {
		if size, ok := sizes[one.path+suffix]; !ok || size != one.end-one.start {
			return fmt.Errorf("%s is missing or has the wrong size", one.path+suffix)
		}
		return nil
	})
}

func (f files) list(t *turn) error {
	all, _ := f.plan(t)
	var sizes map[string]int
	err := t.time(len(all), func() (err error) {
		sizes, err = survey(t)
		return err
	})
	if err != nil {
		return err
	}
	return checkSurvey(sizes, all, "")
}

func (f files) rename(t *turn) error {
	const suffix = ".new"
	all, _ := f.plan(t)
	err := t.time(len(all), func() error {
		// os.Rename would first stat the new name.
		return each(all, f.threads, func(one file) error { return unix.Rename(one.path, one.path+suffix) })
	})
	if err != nil {
		return err
	}
	sizes, err := survey(t)
	return errors.Join(err, checkSurvey(sizes, all, suffix))
}

func (f files) remove(t *turn) error {
	all, _ := f.plan(t)
	if err := t.time(len(all), func() error { return os.RemoveAll(t.path("tree")) }); err != nil {
		return err
	}
	sizes, err := survey(t)
	return errors.Join(err, checkSurvey(sizes, nil, ""))
}

// lookForMissing tries to open headers in each directory in turn, as a compiler does
// along its include path. None exists, and no path is tried twice.
func (f files) lookForMissing(t *turn) error {
	all, _ := f.plan(t)
	dirs := (len(all) + perDirectory - 1) / perDirectory
	var missing []file
	for i := range 2 * len(all) {
		missing = append(missing, file{path: fmt.Sprintf("%s/tree/%d/header-%d.h", t.dir, i%dirs, i/dirs)})
	}
	return t.time(len(missing), func() error {
		return each(missing, 1, func(one file) error {
			err := using(one.path, os.O_RDONLY, func(*os.File) error { return fmt.Errorf("%s should not exist", one.path) })
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	})
}
