package store

import (
	"bytes"
	"io"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/disk"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// replayBytes replays a segment, and checks that what comes out is a log.
func replayBytes(t *testing.T, segment []byte) {
	next := uint64(1)
	inOrder := func(entries []*raftpb.Entry) error {
		for _, entry := range entries {
			if entry.GetIndex() != next {
				t.Fatalf("entry %d comes in place of %d", entry.GetIndex(), next)
			}
			next++
		}
		return nil
	}
	r := &replayer{image: emptyState, apply: inOrder}
	if err := r.segment(1, segment); err != nil && !isDamage(err) && rpc.CodeOf(err) != rpc.Code_UNSUPPORTED {
		t.Fatal(err)
	}
	must(t, inOrder(r.Uncommitted))
}

func FuzzSegment(f *testing.F) {
	sample := sampleBatch()
	f.Add(sample.appendTo(nil))
	f.Fuzz(replayBytes)
}

// FuzzBatchBodies gets past the checksums, which FuzzSegment seldom does.
func FuzzBatchBodies(f *testing.F) {
	small := batch{state: State{Commit: 1}, entries: []*raftpb.Entry{entry(1, 1, 3), entry(2, 1, 0)}}
	body := small.appendTo(nil)[pageHeaderSize:][:stateSize+2*entryHeaderSize+3]
	f.Add(body, body)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		segment := make([]byte, 2*pageSize)
		for i, body := range [][]byte{first, second} {
			page := segment[i*pageSize:][:pageSize]
			length := copy(page[pageHeaderSize:], body)
			pageHeader{number: uint64(i + 1), length: length, sum: crc.Sum(body[:length])}.put(page)
		}
		replayBytes(t, segment)
	})
}

func FuzzImage(f *testing.F) {
	f.Add(imageOf(f, 9, 1, []byte("state")))
	f.Fuzz(func(t *testing.T, data []byte) {
		var copied bytes.Buffer
		switch _, err := copyImage(&copied, bytes.NewReader(data)); {
		case err == nil:
			if _, err := copyImage(io.Discard, &copied); err != nil {
				t.Fatalf("the copy of a good image is bad: %v", err)
			}
		case !isDamage(err) && rpc.CodeOf(err) != rpc.Code_UNSUPPORTED:
			t.Fatal(err)
		}
	})
}

func BenchmarkLoadImage(b *testing.B) {
	const size = 64 << 20
	folder := Folder{disk.OS, b.TempDir()}
	must(b, folder.Create(Contents{}))
	saveImage(b, folder, Image{1, 1}, imageOf(b, 1, 1, make([]byte, size)))
	b.SetBytes(size)
	for b.Loop() {
		_, _, err := load(folder)
		must(b, err)
	}
}
