package store

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// Salvaged is all that can be read of a log.
type Salvaged struct {
	Term uint64
	// Entries follow the image. The last of them may never have been committed.
	Entries []*raftpb.Entry
	// Image is nil if the entries start from the empty state.
	Image io.Reader
	// Damage is what ended the entries early, if anything did.
	Damage error
}

// Salvage calls use with the newest good image and the entries that follow it, up to any damage.
func (f Folder) Salvage(use func(Salvaged) error) error {
	files, err := f.listLog()
	if err != nil {
		return err
	}
	image, skipped := f.newestGoodImage(files)
	if skipped != nil && !isDamage(skipped) {
		return skipped
	}
	var salvaged Salvaged
	replayed, err := f.replay(files.segments, image, func(entries []*raftpb.Entry) error {
		salvaged.Entries = append(salvaged.Entries, entries...)
		return nil
	})
	if err != nil && !isDamage(err) {
		return err
	}
	salvaged.Term, salvaged.Entries, salvaged.Damage = replayed.State.Term, append(salvaged.Entries, replayed.Uncommitted...), err
	if image != emptyState {
		return f.read(f.imagePath(image), func(file *io.SectionReader) error {
			salvaged.Image = file
			return use(salvaged)
		})
	}
	if len(salvaged.Entries) == 0 {
		return cmp.Or(skipped, err, damaged("%s has no entries yet", f.Dir))
	}
	return use(salvaged)
}

// newestGoodImage also returns what is wrong with the last image that it passed over.
func (f Folder) newestGoodImage(files listing) (good Image, skipped error) {
	for _, image := range slices.Backward(files.images) {
		err := f.read(f.imagePath(image), func(file *io.SectionReader) error { return CheckImage(file) })
		if err == nil {
			return image, skipped
		}
		skipped = fmt.Errorf("%s: %w", f.imagePath(image), err)
		if !isDamage(err) {
			break
		}
	}
	return emptyState, skipped
}
