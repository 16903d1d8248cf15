package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The rows of this file run a tool that finds nothing to do, and so only looks at names
// and attributes. Each has a step that first brings the tree up to date.

// expectSilence times a script that prints only if it finds something to do.
func (t *turn) expectSilence(script string, args ...string) error {
	changes, err := t.script(script, args...)
	if len(changes) > 0 {
		return fmt.Errorf("%s finds %d things to do, such as %q", script, len(changes), changes[0])
	}
	return err
}

// refreshIndex rewrites git's index. Until then, git reads every file that is as new as the index.
func refreshIndex(t *turn) error {
	time.Sleep(t.pause)
	_, err := shell(t.ctx, t.dir, `git -C tree status --porcelain`)
	return err
}

func gitStatus(t *turn) error { return t.expectSilence(`git -C tree status --porcelain`) }

// build writes a Makefile that has a target for each directory of the tree, and runs it.
func (tr tree) build(t *turn) error {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	dirs, _, err := entries(filepath.Join(sources, "tree"))
	if err != nil {
		return err
	}
	var makefile strings.Builder
	for i, dir := range dirs {
		fmt.Fprintf(&makefile, "all: out/%d\nout/%[1]d: $(wildcard tree/%s/*.*)\n\t@touch $@ && echo $@\n", i, dir)
	}
	if err := os.WriteFile(t.path("Makefile"), []byte(makefile.String()), 0o644); err != nil {
		return err
	}
	_, err = shell(t.ctx, t.dir, `mkdir out && make -s -j 8`)
	return err
}

func makeNothing(t *turn) error { return t.expectSilence(`make -s`) }

// mirror makes a local copy of the tree, with the times and modes that it has on the target.
func (tr tree) mirror(t *turn) error {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	_, err = shell(t.ctx, t.dir, `[ -d "$1/mirror" ] || cp -a "$1/tree" "$1/mirror"
		rsync -a --size-only --exclude /.git tree/ "$1/mirror"`, sources)
	return err
}

func (tr tree) rsyncNothing(t *turn) error {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	return t.expectSilence(`rsync -a --itemize-changes "$1/mirror/" tree`, sources)
}
