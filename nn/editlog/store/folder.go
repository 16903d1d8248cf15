// Package store keeps one member's copy of the edit log on disk: segments of
// checksummed batches, and images. It knows nothing of the network.
//
// A folder holds:
//
//	segment-N      batches, in order (batch.go); N counts from 1
//	image-INDEX-N  the state as of entry INDEX (image.go); what follows it starts in segment N
//	dated/         a checkpoint node's copies of images (dated.go)
//
// Before the first image, replay starts from the empty state, at index 0 and segment 1.
//
// A file gets its name only when it is whole and synced. After that, only the
// unused pages of a segment ever change, a batch at a time, and a batch is synced
// before the next is written. So a power cut can harm the last batch and nothing
// else, and any other damage is reported as CORRUPT.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"dfs/internal/disk"
	"dfs/rpc"
)

// version is the format version of batches and of images.
const version = 1

const (
	segmentName = "segment-%010d"
	imageName   = "image-%020d-%010d"
)

// ErrNoLog says that a folder is missing or empty.
var ErrNoLog = rpc.Errorf(rpc.Code_NOT_FOUND, "there is no edit log")

// Folder is where a log is kept.
type Folder struct {
	FS  disk.FS
	Dir string
}

// Image names an image, and the first segment that must be replayed on top of it.
type Image struct{ Index, Segment uint64 }

// emptyState is the image that needs no file.
var emptyState = Image{Index: 0, Segment: 1}

func (f Folder) segmentPath(number uint64) string {
	return filepath.Join(f.Dir, fmt.Sprintf(segmentName, number))
}

func (f Folder) imagePath(image Image) string {
	return filepath.Join(f.Dir, fmt.Sprintf(imageName, image.Index, image.Segment))
}

// listing is what a folder holds, oldest first.
type listing struct {
	segments  []uint64
	images    []Image
	temporary []string
}

func (l listing) empty() bool { return len(l.segments)+len(l.images) == 0 }

func (f Folder) list() (listing, error) {
	var files listing
	names, err := f.FS.List(f.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return files, err
	}
	for _, name := range names {
		var segment uint64
		var image Image
		switch {
		case strings.HasSuffix(name, disk.TemporarySuffix):
			files.temporary = append(files.temporary, filepath.Join(f.Dir, name))
		case scan(name, segmentName, &segment) && name == filepath.Base(f.segmentPath(segment)):
			files.segments = append(files.segments, segment)
		case scan(name, imageName, &image.Index, &image.Segment) && name == filepath.Base(f.imagePath(image)):
			files.images = append(files.images, image)
		}
	}
	slices.Sort(files.segments)
	slices.SortFunc(files.images, func(a, b Image) int { return cmp.Compare(a.Index, b.Index) })
	return files, nil
}

func scan(name, format string, numbers ...any) bool {
	_, err := fmt.Sscanf(name, format, numbers...)
	return err == nil
}

// Prune removes the images other than these two, and the segments that neither needs.
func (f Folder) Prune(previous, newest Image) error {
	files, err := f.list()
	for _, image := range files.images {
		if image != previous && image != newest {
			err = errors.Join(err, f.FS.Remove(f.imagePath(image)))
		}
	}
	for _, segment := range files.segments {
		if segment < previous.Segment {
			err = errors.Join(err, f.FS.Remove(f.segmentPath(segment)))
		}
	}
	return err
}

// mkdir durably makes a directory, unless it exists.
func (f Folder) mkdir(dir string) error {
	if err := f.FS.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return f.FS.SyncDir(filepath.Dir(dir))
}

// read calls use with the contents of a file.
func (f Folder) read(path string, use func(file *io.SectionReader) error) error {
	file, err := f.FS.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	return use(io.NewSectionReader(damageReporter{file}, 0, size))
}

// damageReporter is a file whose unreadable sectors (EIO) are reported as CORRUPT.
type damageReporter struct{ disk.File }

func (r damageReporter) ReadAt(data []byte, offset int64) (int, error) {
	n, err := r.File.ReadAt(data, offset)
	if errors.Is(err, syscall.EIO) {
		err = damaged("the disk cannot read byte %d: %v", offset+int64(n), err)
	}
	return n, err
}

// IsFull says whether an error is for lack of room on the disk.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func damaged(format string, args ...any) error {
	return rpc.Errorf(rpc.Code_CORRUPT, format, args...)
}

func isDamage(err error) bool { return rpc.CodeOf(err) == rpc.Code_CORRUPT }

func tooNew(what string, found uint32) error {
	return rpc.Errorf(rpc.Code_UNSUPPORTED, "%s has format %d and this dfs reads up to %d: run a newer dfs", what, found, version)
}
