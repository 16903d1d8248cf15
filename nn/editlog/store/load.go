package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// Recovered is a log that has been read, and not changed.
type Recovered struct {
	Tail
	Image     Image
	ImageSize int64
	// Skipped is what was wrong with any newer image.
	Skipped error

	folder Folder
	files  listing
}

// Load calls restore with the newest good image, if the log has one yet. It then calls
// apply with the committed entries that follow the image. It changes nothing on disk.
// If it fails with CORRUPT, neither function has had any effect.
func (f Folder) Load(restore RestoreFunc, apply func([]*raftpb.Entry) error) (*Recovered, error) {
	files, err := f.listLog()
	if err != nil {
		return nil, err
	}
	found := &Recovered{folder: f, files: files}
	for _, found.Image = range slices.Backward(append([]Image{emptyState}, files.images...)) {
		err := found.load(restore, apply)
		if err == nil {
			return found, nil
		}
		if !isDamage(err) {
			return nil, err
		}
		found.Skipped = cmp.Or(found.Skipped, err)
	}
	return nil, found.Skipped
}

func (f Folder) listLog() (listing, error) {
	files, err := f.list()
	if err == nil && files.empty() {
		err = fmt.Errorf("%w in %s", ErrNoLog, f.Dir)
	}
	return files, err
}

func (r *Recovered) load(restore RestoreFunc, apply func([]*raftpb.Entry) error) error {
	// A dry run comes first, as the machine cannot undo entries.
	_, err := r.folder.replay(r.files.segments, r.Image, func([]*raftpb.Entry) error { return nil })
	if err != nil {
		return err
	}
	var imageTerm uint64
	if r.Image != emptyState {
		if r.ImageSize, err = r.folder.size(r.folder.imagePath(r.Image)); err != nil {
			return err
		}
		err = r.folder.LoadImage(r.Image, func(header Header, state io.Reader) error {
			imageTerm = header.Term
			return restore(header, state)
		})
		if err != nil {
			return err
		}
	}
	replayed, err := r.folder.replay(r.files.segments, r.Image, apply)
	if isDamage(err) {
		err = errors.New(err.Error()) // no longer CORRUPT: it is too late to start from another image
	}
	r.Tail = replayed.Tail
	if replayed.imageTerm != imageTerm {
		r.State.base = r.Image.Index // the log does not lead up to this image
	}
	if imageTerm > r.State.Term {
		r.State.Term, r.State.Vote = imageTerm, 0
	}
	return err
}

// LastState returns the state in the last batch that can be read, whatever damage surrounds it.
func (f Folder) LastState() (State, bool) {
	files, _ := f.list()
	for _, segment := range slices.Backward(files.segments) {
		data, _ := f.readSegment(segment, nil)
		for page := len(data)/pageSize - 1; page >= 0; page-- {
			if b, ok := parseBatch(data[page*pageSize:]); ok {
				return b.state, true
			}
		}
	}
	return State{}, false
}
