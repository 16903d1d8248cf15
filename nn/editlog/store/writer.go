package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/disk"
)

// Writer appends to a log. One goroutine uses it. A call that fails with ErrNoSpare,
// or with an error that IsFull, may be repeated. After any other error the log must be loaded again.
type Writer struct {
	folder Folder
	spares *spares
	file   disk.File
	// The file's size, and where its next batch goes.
	size, offset int64
	next         uint64         // the next batch's number
	base         uint64         // see State.base
	segments     []segmentIndex // the last is for the open file
	buffer       []byte
	written      int64
}

// ErrNoSpare says that the next segment is needed and is not ready. Nothing was
// written, and the call can be repeated.
var ErrNoSpare = errors.New("the next segment is not ready")

// Resume starts writing where the log ends. New segments get the given size.
func (r *Recovered) Resume(segmentSize int64) (*Writer, error) {
	w := &Writer{folder: r.folder, offset: r.end, next: r.next, base: r.State.base, segments: r.segments, written: r.Bytes}
	for _, path := range r.files.temporary {
		if err := w.folder.FS.Remove(path); err != nil {
			return nil, err
		}
	}
	if err := w.open(w.segment()); err != nil {
		return nil, err
	}
	if err := w.syncRecovered(r.start); err != nil {
		return nil, errors.Join(err, w.file.Close())
	}
	w.spares = startSpares(w.folder, w.segment(), slices.Max(r.files.segments), segmentSize)
	return w, nil
}

// syncRecovered makes durable what Load read. After a kill, the newest file names and the
// last batch may be only in the kernel's cache. After a failed sync, the kernel segments the
// batch's pages as clean, so the batch is written again before it is synced.
func (w *Writer) syncRecovered(lastBatch int64) error {
	last := make([]byte, w.offset-lastBatch)
	if _, err := w.file.ReadAt(last, lastBatch); err != nil {
		return err
	}
	if _, err := w.file.WriteAt(last, lastBatch); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	for _, dir := range []string{w.folder.Dir, filepath.Dir(w.folder.Dir)} {
		if err := w.folder.FS.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) segment() uint64 { return w.segments[len(w.segments)-1].segment }

func (w *Writer) open(segment uint64) (err error) {
	file, err := w.folder.FS.OpenFile(w.folder.segmentPath(segment), os.O_RDWR)
	if err != nil {
		return err
	}
	w.size, err = file.Size()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	w.file = file
	return nil
}

// roll moves on to the next segment, unless this one is still unused.
func (w *Writer) roll() error {
	if w.offset == 0 {
		return nil
	}
	next, old := w.segment()+1, w.file
	if err := w.spares.take(next); err != nil {
		return err
	}
	if err := w.open(next); err != nil {
		return err
	}
	w.offset, w.segments = 0, append(w.segments, segmentIndex{segment: next})
	return old.Close()
}

// Append durably writes one batch, with one write and one sync.
func (w *Writer) Append(state State, entries []*raftpb.Entry) error {
	b := batch{number: w.next, state: state, entries: entries}
	size := int64(b.size())
	// A batch that is larger than a whole segment makes its segment grow.
	if w.offset+size > w.size {
		if err := w.roll(); err != nil {
			return err
		}
	}
	b.state.base, b.state.newestSegment, b.state.segmentSize = w.base, w.spares.newest.Load(), uint64(w.size)
	w.buffer = b.appendTo(w.buffer[:0])
	if _, err := w.file.WriteAt(w.buffer, w.offset); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return errors.New(err.Error()) // a failed sync must not be retried, so IsFull must not see its cause
	}
	w.next++
	w.offset += size
	w.written += size
	if len(entries) > 0 {
		highest := &w.segments[len(w.segments)-1].index
		*highest = max(*highest, entries[len(entries)-1].GetIndex())
	}
	return nil
}

// Install makes a received image the start of the log, in place of all entries.
// The state must not yet count the image as committed. Its errors are as Append's.
func (w *Writer) Install(state State, received *Received) (Image, error) {
	// Replay will start in a fresh segment, where no stale entry can be.
	if err := w.roll(); err != nil {
		return Image{}, err
	}
	if err := w.Append(state, nil); err != nil {
		return Image{}, err
	}
	image := Image{Index: received.Index, Segment: w.segment()}
	err := w.folder.FS.Rename(received.path, w.folder.imagePath(image))
	if err == nil {
		err = w.folder.FS.SyncDir(w.folder.Dir)
	}
	if err != nil {
		return Image{}, errors.New(err.Error()) // not safe to retry, so IsFull must not see its cause
	}
	w.base, w.segments = image.Index, w.segments[len(w.segments)-1:]
	return image, nil
}

// ImageAt names an image that ends with an entry which has been appended. Each
// call's index is at least that of the one before.
func (w *Writer) ImageAt(index uint64) Image {
	for len(w.segments) > 1 && w.segments[0].index < index {
		w.segments = w.segments[1:]
	}
	return Image{Index: index, Segment: w.segments[0].segment}
}

// Written returns the size of the batches replayed and appended so far.
func (w *Writer) Written() int64 { return w.written }

// Spare signals when a call that failed with ErrNoSpare is worth repeating.
func (w *Writer) Spare() <-chan struct{} { return w.spares.changed }

// Full says that the next segment cannot be made for lack of room. Any goroutine may ask.
func (w *Writer) Full() bool { return w.spares.full.Load() }

// Err returns the failure of the disk, if any, that was met in the background.
func (w *Writer) Err() error { return w.spares.err() }

// Close stops the writer.
func (w *Writer) Close() error {
	w.spares.stop()
	return w.file.Close()
}
