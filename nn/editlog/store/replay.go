package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/disk"
)

// maxSegmentSize is far above that of any segment that a Writer makes.
const maxSegmentSize = 1 << 30

// Tail is the end of a log, as replaying it left things.
type Tail struct {
	State State
	// Torn says that a last batch was found incomplete, and left out.
	Torn bool
	// Uncommitted are the entries that follow State.Commit.
	Uncommitted []*raftpb.Entry
	// Bytes is the size of the batches that were replayed.
	Bytes int64

	next       uint64 // the number of the next batch; 0 before the first
	marks      []mark // the last is for the segment of the last batch
	start, end int64  // of the last batch
}

// mark is the highest index that a segment holds.
type mark struct{ segment, index uint64 }

// replayer reads the batches that follow an image.
type replayer struct {
	Tail
	image Image
	apply func([]*raftpb.Entry) error
	// imageTerm is the term that the log gives the image's last entry, if it has it.
	imageTerm uint64
	// garbled is damage at the end, which stands unless a later segment goes on from there.
	garbled error
}

// replay gives apply the committed entries that follow an image. With an error,
// the replayer describes what comes before the damage.
func (f Folder) replay(segments []uint64, image Image, apply func([]*raftpb.Entry) error) (*replayer, error) {
	r := &replayer{image: image, apply: apply}
	r.State.Commit = image.Index
	want := image.Segment
	var data []byte
	for _, segment := range segments {
		if segment < want {
			continue
		}
		if segment > want {
			return r, damaged("%s is missing", f.segmentPath(want))
		}
		var err error
		if data, err = f.readSegment(segment, data); err == nil {
			err = r.segment(segment, data)
		}
		if err != nil {
			return r, fmt.Errorf("%s: %w", f.segmentPath(segment), err)
		}
		want++
	}
	switch {
	case want <= max(r.State.newestSegment, image.Segment):
		return r, damaged("%s is missing", f.segmentPath(want))
	case r.next == 0:
		return r, damaged("%s: its first batch is damaged", f.segmentPath(image.Segment))
	case r.garbled != nil:
		return r, fmt.Errorf("%s: %w", f.Dir, r.garbled)
	}
	return r, nil
}

// readSegment reads a segment whole, into buffer if it fits.
func (f Folder) readSegment(segment uint64, buffer []byte) (data []byte, err error) {
	err = f.read(f.segmentPath(segment), func(file disk.File, size int64) error {
		if size == 0 || size > maxSegmentSize {
			return damaged("it is %d bytes long", size)
		}
		data = slices.Grow(buffer[:0], int(size))[:size]
		_, err := io.ReadFull(io.NewSectionReader(file, 0, size), data)
		return err
	})
	return data, err
}

func (r *replayer) segment(segment uint64, data []byte) error {
	offset := 0
	for {
		b, ok := parseBatch(data[offset:])
		if !ok || r.next != 0 && b.number != r.next {
			return r.inspect(segment, data, offset)
		}
		if offset == 0 {
			r.marks = append(r.marks, mark{segment: segment})
		}
		if err := r.batch(b); err != nil {
			return err
		}
		if uint64(len(data)) < b.state.segmentSize {
			return damaged("it is cut short, from %d bytes to %d", b.state.segmentSize, len(data))
		}
		size := b.size()
		r.next, r.Torn, r.garbled = b.number+1, false, nil
		r.start, r.end = int64(offset), int64(offset+size)
		r.Bytes += int64(size)
		offset += size
	}
}

func (r *replayer) batch(b batch) error {
	if b.state.base > r.image.Index {
		return damaged("it needs the image of entry %d", b.state.base)
	}
	applied := r.State.Commit
	for _, entry := range b.entries {
		index, highest := entry.GetIndex(), &r.marks[len(r.marks)-1].index
		*highest = max(*highest, index)
		switch {
		case index <= r.image.Index && applied == r.image.Index:
			r.Uncommitted, r.imageTerm = nil, 0
			if index == r.image.Index {
				r.imageTerm = entry.GetTerm()
			}
		case index <= applied || index-applied-1 > uint64(len(r.Uncommitted)):
			return damaged("entry %d is out of place", index)
		default:
			r.Uncommitted = append(r.Uncommitted[:index-applied-1], entry)
		}
	}
	count := max(b.state.Commit, applied) - applied
	if count > uint64(len(r.Uncommitted)) {
		return damaged("committed entries up to %d are missing", b.state.Commit)
	}
	committed := r.Uncommitted[:count]
	r.State, r.Uncommitted = b.state, r.Uncommitted[count:]
	r.State.Commit = applied + count
	return r.apply(committed)
}

// inspect judges the pages of a segment that follow its last whole batch. They
// may be unwritten, or left from torn batches that have since been written again,
// or be of the next batch, torn. A page of any later batch proves that the next
// one had been synced.
func (r *replayer) inspect(segment uint64, data []byte, offset int) error {
	torn, tornEnd := isGarbled(data[offset:]), offset+pageSize
	for at := offset; at < len(data); at += pageSize {
		header, ok := parseHeader(data[at:])
		switch {
		case !ok:
		case header.version != version:
			return tooNew("it", uint32(header.version))
		case header.number > r.next:
			return damaged("a batch is damaged at or before byte %d, and it is not the last", offset)
		case header.number == r.next:
			torn = true
			tornEnd = max(tornEnd, at+(pagesFor(header.length)-header.place)*pageSize)
		}
	}
	if torn && tornEnd < len(data) && isGarbled(data[tornEnd:]) {
		r.garbled = cmp.Or(r.garbled, damaged("segment %d is damaged from byte %d, further than one batch can account for", segment, offset))
	}
	r.Torn = r.Torn || torn
	return nil
}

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

// Load hands restore the newest good image, if the log has one yet, and then
// apply the committed entries that follow it. It changes nothing on disk. If it
// fails with CORRUPT, neither of the two has had any effect.
func (f Folder) Load(restore RestoreFunc, apply func([]*raftpb.Entry) error) (*Recovered, error) {
	files, err := f.listLog()
	if err != nil {
		return nil, err
	}
	found := &Recovered{folder: f, files: files}
	for _, found.Image = range files.candidates() {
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

// candidates returns the images that a replay could start from, newest first.
func (l listing) candidates() []Image {
	images := append([]Image{emptyState}, l.images...)
	slices.Reverse(images)
	return images
}

func (r *Recovered) load(restore RestoreFunc, apply func([]*raftpb.Entry) error) error {
	// A dry run comes first, as the machine cannot take entries back.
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
		err = errors.New(err.Error())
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
