package store

import (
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
const (
	datedFolder = "dated"
	datedName   = "2006-01-02T15-04-05Z.image"
	keptNewest  = 24
	keptDays    = 30
)

// KeepDated copies an image among the dated ones, and thins those out.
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
	names, err := f.FS.List(dir)
	for _, name := range surplus(names) {
		if failed := f.FS.Remove(filepath.Join(dir, name)); !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// surplus picks the dated images to remove. It leaves other files alone.
func surplus(names []string) (remove []string) {
	var dated []string
	for _, name := range names {
		finished, temporary := strings.CutSuffix(name, disk.TemporarySuffix)
		switch _, err := time.Parse(datedName, finished); {
		case err != nil:
		case temporary:
			remove = append(remove, name)
		default:
			dated = append(dated, name)
		}
	}
	slices.Sort(dated)
	day := func(i int) string { return dated[i][:len(time.DateOnly)] }
	days := 0
	for i, name := range slices.Backward(dated) {
		first := i == 0 || day(i-1) != day(i)
		if first {
			days++
		}
		if i < len(dated)-keptNewest && (!first || days > keptDays) {
			remove = append(remove, name)
		}
	}
	return remove
}
