package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// shell runs one of this program's scripts in dir, with the local sources' folder as
// $1, and returns the lines that it prints, sorted.
func shell(ctx context.Context, dir, script, sources string) ([]string, error) {
	command := exec.CommandContext(ctx, "sh", "-ec", script, "sh", sources)
	command.Dir = dir
	command.Env = append(os.Environ(), "LC_ALL=C", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %.500s%.500s", script, err, &stderr, output)
	}
	return slices.Sorted(strings.Lines(string(output))), nil
}

// script times a script in the turn's directory.
func (t *turn) script(script, sources string) (output []string, err error) {
	err = t.time(1, func() error {
		output, err = shell(t.ctx, t.dir, script, sources)
		return err
	})
	return output, err
}

// copying is a row whose script makes a copy of the tree.
func (tr tree) copying(script string) func(*turn) error {
	return func(t *turn) error {
		sources, err := tr.sources(t)
		if err != nil {
			return err
		}
		if _, err := t.script(script, sources); err != nil {
			return err
		}
		if err := t.dropCaches(); err != nil {
			return err
		}
		return checkCopy(filepath.Join(sources, "tree"), t.path("tree"))
	}
}

// query is a row whose script must print what it prints of the local tree.
func (tr tree) query(script string) func(*turn) error {
	return func(t *turn) error {
		sources, err := tr.sources(t)
		if err != nil {
			return err
		}
		got, err := t.script(script, sources)
		if err != nil {
			return err
		}
		want, err := shell(t.ctx, sources, script, sources)
		if err == nil && !slices.Equal(got, want) {
			return errors.New("the output differs from that on the local disk")
		}
		return err
	}
}

func (tr tree) gitClone(t *turn) error {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	const makeRepository = `[ ! -d repository ] || exit 0
		export GIT_DIR="$1/repository" GIT_WORK_TREE="$1/tree"
		git init -q
		git add -Af
		git -c user.name=bench -c user.email= -c gc.auto=0 commit -qm sources
		git gc -q`
	if _, err := shell(t.ctx, sources, makeRepository, sources); err != nil {
		return err
	}
	return tr.copying(`git clone -q --no-local "$1/repository" tree`)(t)
}

func gitStatus(t *turn) error {
	changes, err := t.script(`git -C tree status --porcelain`, "")
	if len(changes) > 0 {
		return fmt.Errorf("git finds %d changes in a fresh clone, such as %q", len(changes), changes[0])
	}
	return err
}

func (tr tree) zip(t *turn) error {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	if _, err := t.script(`zip -qr tree.zip tree -x 'tree/.git/*'`, sources); err != nil {
		return err
	}
	if err := t.dropCaches(); err != nil {
		return err
	}
	_, err = shell(t.ctx, t.dir, `rm -rf "$1/unzipped"
		unzip -q tree.zip -d "$1/unzipped"
		diff -rq "$1/tree" "$1/unzipped/tree"`, sources)
	return err
}
