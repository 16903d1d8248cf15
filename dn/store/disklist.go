package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"dfs/dn/memo"
)

// diskNames is the file "disks" in the node's folder. A disk within that folder
// has a relative name, so that the folder can be moved.
type diskNames struct {
	// Paths is where the node has had a listed disk, and still expects one.
	Paths []string `json:"paths"`
	// Draining is the disks that are no longer listed, and not yet empty.
	Draining []string `json:"draining,omitempty"`
}

// diskStatus is what the list of disks says of a path.
type diskStatus int

const (
	unknownDisk diskStatus = iota
	listedDisk
	drainingDisk
)

// diskList remembers the node's disks across restarts.
type diskList struct {
	dir string

	mu    sync.Mutex
	file  memo.File[diskNames]
	names diskNames // as on disk
}

func (r *diskList) load(file memo.File[diskNames]) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	names, err := file.Read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.file, r.names = file, names
	return nil
}

func (r *diskList) nameOf(path string) string {
	if within, err := filepath.Rel(r.dir, path); err == nil && filepath.IsLocal(within) {
		path = within
	}
	return printable(path)
}

// paths returns every path that the list of disks has.
func (r *diskList) paths() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	paths := slices.Concat(r.names.Paths, r.names.Draining)
	for i, name := range paths {
		if !filepath.IsAbs(name) {
			paths[i] = filepath.Join(r.dir, name)
		}
	}
	return paths
}

func (r *diskList) get(path string) diskStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.names.statusOf(r.nameOf(path))
}

func (n diskNames) statusOf(name string) diskStatus {
	switch {
	case slices.Contains(n.Paths, name):
		return listedDisk
	case slices.Contains(n.Draining, name):
		return drainingDisk
	}
	return unknownDisk
}

// set is durable when it returns.
func (r *diskList) set(path string, wanted diskStatus) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := r.nameOf(path)
	if r.names.statusOf(name) == wanted {
		return nil
	}
	update := func(names []string, of diskStatus) []string {
		names = slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
		if wanted == of {
			names = append(names, name)
		}
		slices.Sort(names)
		return names
	}
	next := diskNames{update(r.names.Paths, listedDisk), update(r.names.Draining, drainingDisk)}
	if err := r.file.Write(next); err != nil {
		return err
	}
	r.names = next
	return nil
}
