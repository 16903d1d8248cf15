package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/disk"
	"dfs/rpc"
)

// Contents are what a new log starts with.
type Contents struct {
	State   State
	Entries []*raftpb.Entry
	// Room is how many bytes the first segment has to spare.
	Room int64
}

// RequireEmpty fails with EXISTS if the folder holds a log, or part of one.
func (f Folder) RequireEmpty() error {
	files, err := f.list()
	if err == nil && !files.empty() {
		err = rpc.Errorf(rpc.Code_EXISTS, "%s already holds an edit log: move it away first, if it is not wanted", f.Dir)
	}
	return err
}

// Create starts a log, without an image, in a folder that has none.
func (f Folder) Create(contents Contents) error {
	if err := f.RequireEmpty(); err != nil {
		return err
	}
	if err := f.mkdir(f.Dir); err != nil {
		return err
	}
	return f.writeSegments(contents)
}

// firstSegmentsSize is how many bytes of entries writeSegments puts in each segment.
const firstSegmentsSize = 8 << 20

// writeSegments writes a log's first segments, each with one batch.
func (f Folder) writeSegments(contents Contents) error {
	rest := contents.Entries
	for number := uint64(1); number == 1 || len(rest) > 0; number++ {
		count := 0
		for size := 0; count < len(rest) && size < firstSegmentsSize; count++ {
			size += entryHeaderSize + len(rest[count].Data)
		}
		b, room := batch{number: number, state: contents.State, entries: rest[:count]}, contents.Room
		rest = rest[count:]
		if len(rest) > 0 {
			b.state.Commit, room = min(b.state.Commit, rest[0].GetIndex()-1), 0
		}
		b.state.newestSegment, b.state.segmentSize = number, uint64(int64(b.size())+room)
		err := disk.Replace(f.FS, f.segmentPath(number), func(w io.Writer) error {
			if _, err := w.Write(b.appendTo(nil)); err != nil {
				return err
			}
			return writeZeros(w, room)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Replace builds a log beside the folder, and then puts it in the folder's place.
// The log starts from a copy of image, unless that is nil; contents is told its
// header. Whatever the folder held is kept, in the folder whose name is returned.
func (f Folder) Replace(image io.Reader, contents func(Header) (Contents, error)) (old string, err error) {
	staging := Folder{f.FS, f.Dir + ".new"}
	if err := f.mkdir(staging.Dir); err != nil {
		return "", err
	}
	err = staging.clear()
	if err == nil {
		err = staging.build(image, contents)
	}
	if err != nil {
		return "", errors.Join(err, staging.clear(), f.FS.Remove(staging.Dir))
	}
	if old, err = f.setAside(); err != nil {
		return "", err
	}
	if err := f.FS.Rename(staging.Dir, f.Dir); err != nil {
		return old, err
	}
	return old, f.FS.SyncDir(filepath.Dir(f.Dir))
}

func (f Folder) clear() error {
	names, err := f.FS.List(f.Dir)
	for _, name := range names {
		err = errors.Join(err, f.FS.Remove(filepath.Join(f.Dir, name)))
	}
	return err
}

func (f Folder) build(image io.Reader, contents func(Header) (Contents, error)) error {
	var header Header
	if image != nil {
		received, err := f.Receive(0, image)
		if err != nil {
			return err
		}
		header = received.Header
		if err := f.FS.Rename(received.path, f.imagePath(Image{Index: header.Index, Segment: 1})); err != nil {
			return err
		}
	}
	start, err := contents(header)
	if err != nil {
		return err
	}
	start.State.base = header.Index
	return f.writeSegments(start)
}

// setAside renames the folder to Dir.old-N, and returns that name. It removes an empty folder instead.
func (f Folder) setAside() (string, error) {
	names, err := f.FS.List(f.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", f.FS.Remove(f.Dir)
	}
	for n := 1; ; n++ {
		old := fmt.Sprintf("%s.old-%d", f.Dir, n)
		if err := f.FS.Rename(f.Dir, old); !errors.Is(err, fs.ErrExist) {
			return old, err
		}
	}
}
