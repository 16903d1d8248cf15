// Package memo keeps a small value in a file that survives a crash while it is
// being replaced, and damage to any one of its disk blocks.
//
// The file is two equal copies, each padded with newlines to whole pages:
//
//	dfs KIND VERSION CRC
//	JSON
//
// CRC is the CRC32C, in hex, of "KIND VERSION JSON".
package memo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"

	"dfs/internal/disk"
	"dfs/rpc"
	"dfs/rpc/crc"
)

const pageSize = 4096

// File is a memo that holds a T.
type File[T any] struct {
	FS   disk.FS
	Path string
	// Kind is one word that says what the file is.
	Kind string
	// Version is what Write writes, and the newest that Read accepts.
	Version int
}

// Write durably replaces the value.
func (f File[T]) Write(value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	text := fmt.Appendf(nil, "dfs %s %d %08x\n%s", f.Kind, f.Version, f.sum(f.Version, body), body)
	text = append(text, bytes.Repeat([]byte{'\n'}, pageSize-len(text)%pageSize)...)
	return disk.WriteFile(f.FS, f.Path, bytes.Repeat(text, 2))
}

// Read returns the value. Its error is fs.ErrNotExist if there is no file,
// UNSUPPORTED for a newer version, and CORRUPT if neither copy is whole.
func (f File[T]) Read() (value T, err error) {
	file, err := f.FS.OpenFile(f.Path, 0)
	if err != nil {
		return value, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err != nil {
		return value, err
	}
	text := make([]byte, min(size/2, 1<<20))
	for _, position := range []int64{0, size / 2} {
		_, err = file.ReadAt(text, position)
		if err != nil {
			continue
		}
		value, err = f.parse(text)
		if rpc.CodeOf(err) != rpc.Code_CORRUPT {
			break
		}
	}
	return value, err
}

func (f File[T]) parse(text []byte) (value T, err error) {
	head, body, _ := bytes.Cut(text, []byte{'\n'})
	body = bytes.TrimRight(body, "\n")
	var version int
	var sum uint32
	if _, err := fmt.Sscanf(string(head), "dfs "+f.Kind+" %d %x", &version, &sum); err != nil || sum != f.sum(version, body) {
		return value, rpc.Errorf(rpc.Code_CORRUPT, "%s is damaged", f.Path)
	}
	if version > f.Version {
		return value, rpc.Errorf(rpc.Code_UNSUPPORTED, "%s has format %d and this program knows %d: run a newer dfs", f.Path, version, f.Version)
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, &fs.PathError{Op: "parse", Path: f.Path, Err: err}
	}
	return value, nil
}

func (f File[T]) sum(version int, body []byte) uint32 {
	return crc.Sum(fmt.Appendf(nil, "%s %d %s", f.Kind, version, body))
}
