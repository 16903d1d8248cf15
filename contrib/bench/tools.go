package main

import (
	"errors"
	"path/filepath"
	"slices"
)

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

func (tr tree) zip(t *turn) error {
	sources, err := tr.sources(t)
	if err != nil {
		return err
	}
	if _, err := t.script(`zip -qr tree.zip tree`, sources); err != nil {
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
