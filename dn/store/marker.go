package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"dfs/dn/memo"
	"dfs/internal/disk"
	"dfs/rpc"
)

// adoptName is the file by which an admin says that a folder is to be used,
// although it is not the disk that the datanode knew at that path.
const adoptName = "adopt"

// marker says which disk a folder is.
type marker struct {
	Disk uint64 `json:"disk"`
	Node uint64 `json:"node"`
}

func markerFile(files disk.FS, path string) memo.File[marker] {
	return memo.File[marker]{FS: files, Path: path + "/" + markerName, Kind: "disk", Version: formatVersion}
}

func (v *volume) markerFile() memo.File[marker] { return markerFile(v.fs, v.path) }

// OwnerOf returns the identity of the datanode that has used a folder as a disk, or 0 if none has.
func OwnerOf(path string) (uint64, error) {
	found, err := markerFile(disk.OS, path).Read()
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return found.Node, err
}

// identify reads the disk's marker, or marks a new disk. One that is expected
// has been used at this path before.
func (v *volume) identify(expected bool) error {
	found, err := v.markerFile().Read()
	blank := errors.Is(err, fs.ErrNotExist)
	if err != nil && !blank {
		return err
	}
	v.id = found.Disk
	if !blank && found.Node == v.node {
		return nil
	}
	names, _ := v.fs.List(v.path)
	adopt := slices.Contains(names, adoptName)
	cure := fmt.Sprintf("create the file %s and reload the datanode", v.pathOf(adoptName))
	packs, err := v.fs.List(v.pathOf(packsName))
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case blank && len(packs) > 0:
		return fmt.Errorf("it has lost the file %s: empty it, and then %s", markerName, cure)
	case blank && expected && !adopt:
		return fmt.Errorf("it is empty, and was not before: mount it or, if it is a new disk, %s", cure)
	case !blank && !adopt:
		return fmt.Errorf("it belongs to another datanode: if that one is gone, %s", cure)
	case blank:
		v.id = rand.Uint64()
	}
	return v.mark(adopt)
}

// recognize is identify for a disk that is no longer listed. It changes nothing.
func (v *volume) recognize() error {
	found, err := v.markerFile().Read()
	if err == nil && found.Node != v.node {
		return errors.New("it belongs to another datanode")
	}
	v.id = found.Disk
	return err
}

func (v *volume) mark(adopt bool) error {
	for _, path := range []string{v.path, v.pathOf(packsName), v.pathOf(blocksName)} {
		if err := v.fs.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if adopt {
		if err := v.fs.Remove(v.pathOf(adoptName)); err != nil {
			return err
		}
	}
	// The folders must be durable before the marker that vouches for them.
	if err := errors.Join(v.fs.SyncDir(filepath.Dir(v.path)), v.fs.SyncDir(v.path)); err != nil {
		return err
	}
	return v.markerFile().Write(marker{Disk: v.id, Node: v.node})
}

// checkMarker fails the disk if its folder has become something else.
func (v *volume) checkMarker() error {
	found, err := v.markerFile().Read()
	if err == nil && found != (marker{Disk: v.id, Node: v.node}) {
		err = rpc.Errorf(rpc.Code_IO, "it has been swapped, or given to another datanode")
	}
	if err == nil || isShortage(err) {
		return err
	}
	return v.fail(err)
}
