package store

import (
	"errors"
	"io/fs"
	"os"
)

// spill moves the whole chunks that are staged to the file.
func (w *Writer) spill() error {
	whole := floorChunk(uint32(len(w.staged)))
	if whole == 0 {
		return nil
	}
	if err := w.writeFile(w.staged[:whole]); err != nil {
		return err
	}
	w.staged = w.staged[:copy(w.staged, w.staged[whole:])]
	return nil
}

func (w *Writer) openFile() (err error) {
	v, key := w.volume, w.lock.key
	flag := os.O_WRONLY
	if !w.filed {
		flag |= os.O_CREATE
		if err := v.makeFolder(folderName(key)); err != nil {
			return err
		}
	}
	w.file, w.direct, err = v.openFile(fileName(key, w.serial), flag, true)
	if w.filed && errors.Is(err, fs.ErrNotExist) {
		return v.confirmDamage(key, w.serial, func() error { return err })
	}
	return v.writeError(err)
}

// writeFile bypasses the page cache where it can. That saves a copy and the cost of
// fresh pages, and leaves a sync little to do.
func (w *Writer) writeFile(chunks []byte) error {
	if w.file == nil {
		if err := w.openFile(); err != nil {
			return err
		}
	}
	_, err := w.file.WriteAt(chunks, int64(w.split))
	if w.direct && w.volume.refusesDirect(err) {
		_ = w.file.Close() // a sync of the next descriptor covers what this one wrote
		w.file = nil
		return w.writeFile(chunks)
	}
	if err != nil {
		return w.volume.writeError(err)
	}
	if !w.direct {
		w.file.WriteBehind(int64(w.split), int64(len(chunks)))
	}
	w.split += uint32(len(chunks))
	return nil
}

// syncFile makes the file durable, as it must be before a record names it.
func (w *Writer) syncFile() error {
	if w.split == w.offset { // the next record has nothing in the file
		return nil
	}
	if err := w.spill(); err != nil {
		return err
	}
	if err := w.volume.sync(w.file); err != nil || w.filed {
		return err
	}
	return w.volume.syncDir(folderName(w.lock.key))
}
