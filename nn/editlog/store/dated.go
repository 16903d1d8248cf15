package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dfs/internal/disk"
)

// A dated image is a copy of an image, named for when it was taken, in UTC. The
// newest few are kept, and the first of each of the newest few days that have any.
// A name may come from a wrong clock, so images are ordered by their index in the log.
const (
	datedFolder = "dated"
	datedName   = "2006-01-02T15-04-05Z.image"
	keptNewest  = 24
	keptDays    = 30
	// keptJumps is how many more days are kept whose date is not the day after that of the image
	// before. Such a date may come from a clock that jumped, and must not push out a real day.
	keptJumps = 10
	day       = 24 * time.Hour
)

// KeepDated copies an image among the dated ones, and removes the surplus.
func (f Folder) KeepDated(image Image, now time.Time) error {
	dir := filepath.Join(f.Dir, datedFolder)
	if err := f.mkdir(dir); err != nil {
		return err
	}
	err := f.read(f.imagePath(image), func(file *io.SectionReader) error {
		return disk.Replace(f.FS, filepath.Join(dir, now.UTC().Format(datedName)), func(w io.Writer) error {
			_, err := copyImage(w, file)
			return err
		})
	})
	if err != nil {
		return err
	}
	return f.pruneDated(dir)
}

// pruneDated removes the surplus of dated images, and unfinished ones. It leaves other files alone.
func (f Folder) pruneDated(dir string) error {
	names, err := f.FS.List(dir)
	var images []datedImage
	var remove []string
	for _, name := range names {
		finished, temporary := strings.CutSuffix(name, disk.TemporarySuffix)
		switch taken, malformed := time.Parse(datedName, finished); {
		case malformed != nil:
		case temporary:
			remove = append(remove, name)
		default:
			images = append(images, datedImage{name, taken.Truncate(day), f.indexOf(filepath.Join(dir, name))})
		}
	}
	for _, name := range append(remove, surplus(images)...) {
		if failed := f.FS.Remove(filepath.Join(dir, name)); !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

type datedImage struct {
	name  string
	day   time.Time
	index uint64 // of the log; 0 if the image cannot be read
}

func (f Folder) indexOf(path string) (index uint64) {
	_ = f.read(path, func(file *io.SectionReader) error {
		header, _, err := readImage(file)
		index = header.Index
		return err
	})
	return index
}

// surplus picks the dated images to remove. It keeps any that cannot be read, as their age is unknown.
func surplus(images []datedImage) (remove []string) {
	images = slices.DeleteFunc(images, func(image datedImage) bool { return image.index == 0 })
	slices.SortFunc(images, func(a, b datedImage) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.name, b.name)) })
	days, jumps := 0, 0
	for i, image := range slices.Backward(images) {
		step := day
		if i > 0 {
			step = image.day.Sub(images[i-1].day)
		}
		if step != 0 && step != day && jumps < keptJumps {
			jumps++
		} else if step != 0 {
			days++
		}
		if i < len(images)-keptNewest && (step == 0 || days > keptDays) {
			remove = append(remove, image.name)
		}
	}
	return remove
}
