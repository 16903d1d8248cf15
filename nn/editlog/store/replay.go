package store

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// maxSegmentSize is far above that of any segment that a Writer makes.
const maxSegmentSize = 1 << 30

// Tail is the end of a log, as replay found it.
type Tail struct {
	State State
	// Torn says that a last batch was found incomplete, and left out.
	Torn bool
	// Uncommitted are the entries that follow State.Commit.
	Uncommitted []*raftpb.Entry
	// Bytes is the size of the batches that were replayed.
	Bytes int64

	next       uint64         // the number of the next batch; 0 before the first
	segments   []segmentIndex // the last is for the segment of the last batch
	start, end int64          // of the last batch
}

// segmentIndex is the highest index that a segment holds.
type segmentIndex struct{ segment, index uint64 }

// replayer reads the batches that follow an image.
type replayer struct {
	Tail
	image Image
	apply func([]*raftpb.Entry) error
	// imageTerm is the term that the log gives the image's last entry, if it has it.
	imageTerm uint64
	// garbled is damage after the last batch. It is cleared if a later segment has the next batch.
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
		data, err = f.readSegment(segment, data)
		if err == nil {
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
	err = f.read(f.segmentPath(segment), func(file *io.SectionReader) error {
		size := file.Size()
		if size == 0 || size > maxSegmentSize {
			return damaged("it is %d bytes long", size)
		}
		data = slices.Grow(buffer[:0], int(size))[:size]
		_, err := io.ReadFull(file, data)
		return err
	})
	return data, err
}

func (r *replayer) segment(segment uint64, data []byte) error {
	offset := 0
	for {
		b, ok := parseBatch(data[offset:])
		if !ok || r.next != 0 && b.number != r.next {
			return r.checkRest(segment, data, offset)
		}
		if offset == 0 {
			r.segments = append(r.segments, segmentIndex{segment: segment})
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
		index, highest := entry.GetIndex(), &r.segments[len(r.segments)-1].index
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

// checkRest tells a torn write from damage, in the pages that follow a segment's last whole
// batch. Such a page may be unwritten, or left from a torn batch that was since written again,
// or part of the next batch, which is then torn. A page of any later batch proves that the
// next batch had been synced, and so is damaged.
func (r *replayer) checkRest(segment uint64, data []byte, offset int) error {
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
