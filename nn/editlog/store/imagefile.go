package store

import (
	"errors"
	"fmt"
	"io"

	"dfs/internal/disk"
	"dfs/rpc"
)

// SaveImage durably writes an image, and returns its size.
func (f Folder) SaveImage(image Image, write func(io.Writer) error) (size int64, err error) {
	if err := disk.Replace(f.FS, f.imagePath(image), write); err != nil {
		return 0, err
	}
	return f.size(f.imagePath(image))
}

func (f Folder) size(path string) (size int64, err error) {
	err = f.read(path, func(file *io.SectionReader) error {
		size = file.Size()
		return nil
	})
	return size, err
}

// RestoreFunc replaces a machine's state. It must fail if reading does.
type RestoreFunc func(header Header, state io.Reader) error

// LoadImage hands an image to restore. An error is CORRUPT only if the file is at fault.
func (f Folder) LoadImage(image Image, restore RestoreFunc) error {
	err := f.read(f.imagePath(image), func(file *io.SectionReader) error {
		header, state, err := readImage(file)
		if err != nil {
			return err
		}
		if header.Index != image.Index {
			return damaged("it ends at entry %d", header.Index)
		}
		err = restore(header, state)
		if err != nil && state.err != nil && !errors.Is(state.err, io.EOF) {
			return state.err
		}
		if isDamage(err) {
			return rpc.Errorf(rpc.Code_IO, "its checksums hold, but %v", err)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", f.imagePath(image), err)
	}
	return nil
}

// Received is an image that is on disk but not yet part of the log.
type Received struct {
	Header
	Size   int64
	folder Folder
	path   string
}

// Receive checks an image and stores it under a temporary name, which the id makes unique.
func (f Folder) Receive(id uint64, r io.Reader) (*Received, error) {
	received := &Received{folder: f, path: fmt.Sprintf("%s/received-%d%s", f.Dir, id, disk.TemporarySuffix)}
	err := disk.Replace(f.FS, received.path, func(w io.Writer) (err error) {
		received.Header, err = copyImage(w, r)
		return err
	})
	if err == nil {
		received.Size, err = f.size(received.path)
	}
	return received, err
}

// Discard removes the image unless it was installed. If that fails, the next start removes it.
func (r *Received) Discard() { _ = r.folder.FS.Remove(r.path) }
