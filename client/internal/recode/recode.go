// Package recode gives an existing tree its directory's erasure coding, and waits for the
// datanodes to convert its blocks. It moves no data itself, so it can be interrupted and run again.
package recode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"
	"time"

	"dfs/client/internal/byref"
	"dfs/internal/printable"
	"dfs/rpc"
)

const poll = 500 * time.Millisecond

// Tree is a directory to convert.
type Tree struct {
	Calls byref.Calls
	Dir   string
	// Converting returns how many blocks of the cluster wait to be converted.
	Converting func(context.Context) (uint64, error)
	// Progress is told the size of each file that a step has finished with.
	Progress func(bytes uint64)
}

// A visitor gets a directory or a regular file, and the coding that it should have.
type visitor func(name string, attr *rpc.Attr, want *rpc.Coding) error

// failures collects the errors of a walk that goes on after them.
type failures struct {
	count int
	first error
}

// walk visits the tree. A subdirectory that has a coding of its own keeps it, for all under it.
func (t Tree) walk(ctx context.Context, visit visitor) error {
	top, err := t.Calls.ForPath("convert", t.Dir).Stat(ctx, byref.Path(t.Dir))
	if err != nil {
		return err
	}
	if !isDir(top) {
		return &fs.PathError{Op: "convert", Path: t.Dir, Err: syscall.ENOTDIR}
	}
	var failed failures
	if err := t.walkIn(ctx, t.Dir, top, top.Coding, visit, &failed); err != nil {
		return err
	}
	if failed.count > 0 {
		return fmt.Errorf("%s cannot be converted. The first: %w", printable.Count(failed.count, "path"), failed.first)
	}
	return nil
}

func isDir(attr *rpc.Attr) bool { return attr.Mode&syscall.S_IFMT == syscall.S_IFDIR }

func (t Tree) walkIn(ctx context.Context, dir string, attr *rpc.Attr, inherited *rpc.Coding, visit visitor, failed *failures) error {
	for entry, err := range t.Calls.ForPath("list", dir).Entries(ctx, byref.Inode(attr), "") {
		if err == nil && (isDir(entry.Attr) || entry.Attr.Mode&syscall.S_IFMT == syscall.S_IFREG) {
			name, want := path.Join(dir, string(entry.Name)), inherited
			if isDir(entry.Attr) && entry.Attr.Coding != nil {
				want = entry.Attr.Coding
			}
			if err := failed.note(visit(name, entry.Attr, want)); err != nil {
				return err
			}
			if isDir(entry.Attr) {
				err = t.walkIn(ctx, name, entry.Attr, want, visit, failed)
			} else {
				t.Progress(entry.Attr.Size)
			}
		}
		if err := failed.note(err); err != nil {
			return err
		}
	}
	return nil
}

var errNotConverted = errors.New("it is being written, or shares blocks with a snapshot or the trash that need a safer form")

// note counts an error that concerns one path, and returns any other. A file that has just been deleted needs nothing.
func (f *failures) note(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, errNotConverted) || errors.Is(err, syscall.EDQUOT):
		if f.count == 0 {
			f.first = err
		}
		f.count++
	case !errors.Is(err, syscall.ESTALE):
		return err
	}
	return nil
}

// SetCoding gives every file and subdirectory its coding, and returns how many files lacked it.
func (t Tree) SetCoding(ctx context.Context) (changed uint64, err error) {
	err = t.walk(ctx, func(name string, attr *rpc.Attr, want *rpc.Coding) error {
		if attr.Coding.Name() == want.Name() {
			return nil
		}
		set := &rpc.SetXattr{Ref: byref.Inode(attr), Name: []byte(rpc.CodingXattr), Value: []byte(want.Name())}
		_, err := t.Calls.ForPath("convert", name).SetXattr(ctx, set)
		if err == nil && !isDir(attr) {
			changed++
		}
		return err
	})
	return changed, err
}

// Wait returns when every block of the tree has the form that its file asks for.
func (t Tree) Wait(ctx context.Context) error {
	return t.walk(ctx, func(name string, attr *rpc.Attr, _ *rpc.Coding) error {
		for offset, idle := uint64(0), 0; offset < attr.Size; {
			next, err := t.convertedUpTo(ctx, name, attr, offset)
			if err != nil {
				return err
			}
			if next > offset {
				offset, idle = next, 0
				continue
			}
			// A block that was finished just now needs another look, so the cluster must be idle repeatedly.
			if left, err := t.Converting(ctx); err != nil {
				return err
			} else if left == 0 {
				idle++
			}
			if idle == 3 {
				return &fs.PathError{Op: "convert", Path: name, Err: errNotConverted}
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(poll):
			}
		}
		return nil
	})
}

// convertedUpTo looks at a file's blocks from an offset on, and returns an offset up to which all are converted.
func (t Tree) convertedUpTo(ctx context.Context, name string, file *rpc.Attr, offset uint64) (uint64, error) {
	now, layout, err := t.Calls.ForPath("convert", name).Locate(ctx, byref.Inode(file), 0o4, offset)
	if err != nil {
		return 0, err
	}
	for i, extent := range layout.GetExtents() {
		want := now.Coding
		if !want.IsWorthIt(layout.Locations[i].BlockLength) {
			want = nil
		}
		if layout.Locations[i].Coding.Name() != want.Name() {
			return extent.Offset, nil
		}
	}
	if layout.GetEnd() >= now.Size {
		return rpc.MaxFileSize, nil
	}
	return layout.GetEnd(), nil
}
