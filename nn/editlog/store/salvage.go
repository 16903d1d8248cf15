package store

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// Remains are all that can be read of a log.
type Remains struct {
	Term uint64
	// Entries follow the image. The last of them may never have been committed.
	Entries []*raftpb.Entry
	// Image is nil if the entries start from the empty state.
	Image io.Reader
	// Damage is what ended the entries early, if anything did.
	Damage error
}

// Salvage calls use with the newest good image and the entries that follow it, up to any damage.
func (f Folder) Salvage(use func(Remains) error) error {
	files, err := f.listLog()
	if err != nil {
		return err
	}
	image, skipped := f.newestGoodImage(files)
	if skipped != nil && !isDamage(skipped) {
		return skipped
	}
	var remains Remains
	replayed, err := f.replay(files.segments, image, func(entries []*raftpb.Entry) error {
		remains.Entries = append(remains.Entries, entries...)
		return nil
	})
	if err != nil && !isDamage(err) {
		return err
	}
	remains.Term, remains.Entries, remains.Damage = replayed.State.Term, append(remains.Entries, replayed.Uncommitted...), err
	if image != emptyState {
		return f.read(f.imagePath(image), func(file *io.SectionReader) error {
			remains.Image = file
			return use(remains)
		})
	}
	if len(remains.Entries) == 0 {
		return cmp.Or(skipped, err, damaged("%s has no entries yet", f.Dir))
	}
	return use(remains)
}

// newestGoodImage also returns what is wrong with the last image that it passed over.
func (f Folder) newestGoodImage(files listing) (good Image, skipped error) {
	for _, image := range slices.Backward(files.images) {
		err := f.read(f.imagePath(image), func(file *io.SectionReader) error { return CheckImage(file) })
		if err == nil {
			return image, skipped
		}
		if skipped = fmt.Errorf("%s: %w", f.imagePath(image), err); !isDamage(err) {
			break
		}
	}
	return emptyState, skipped
}
