package store

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
	"dfs/rpc/crc"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func entry(index, term uint64, size int) *raftpb.Entry {
	return &raftpb.Entry{Index: &index, Term: &term, Type: new(raftpb.EntryNormal), Data: bytes.Repeat([]byte{byte(index)}, size)}
}

func sameEntries(a, b []*raftpb.Entry) bool {
	return slices.EqualFunc(a, b, func(a, b *raftpb.Entry) bool { return proto.Equal(a, b) })
}

func sampleBatch() batch {
	return batch{
		number:  7,
		state:   State{1, 2, 3, 4, 1, LostLastBatch, 1, 0, 1, 2 * pageSize},
		entries: []*raftpb.Entry{entry(1, 3, 0), entry(2, 3, 5000)},
	}
}

func imageOf(t failer, index, term uint64, state []byte) []byte {
	var image bytes.Buffer
	members := []*rpc.Member{{Id: 2, Name: "nn1", Voter: true, Endpoint: &rpc.Endpoint{Address: "nn1:8020"}}}
	must(t, WriteImage(&image, Header{Index: index, Term: term, Members: members}, bytes.NewReader(state)))
	return image.Bytes()
}

func saveImage(t failer, folder Folder, image Image, data []byte) {
	_, err := folder.SaveImage(image, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	must(t, err)
}

func newFolder() (*faultdisk.FS, Folder) {
	fs := faultdisk.New(1, "/log")
	return fs, Folder{fs, "/log"}
}

// load returns a log and all its entries after the image.
func load(folder Folder) (log *Recovered, entries []*raftpb.Entry, err error) {
	log, err = folder.Load(func(_ Header, state io.Reader) error {
		_, err := io.Copy(io.Discard, state)
		return err
	}, func(committed []*raftpb.Entry) error {
		entries = append(entries, committed...)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return log, append(entries, log.Uncommitted...), nil
}

// patiently repeats a write while its segment is being made.
func patiently(w *Writer, write func() error) error {
	err := write()
	for ; errors.Is(err, ErrNoSpare); err = write() {
		<-w.Spare()
	}
	return err
}

var update = flag.Bool("update", false, "rewrite the golden files, for a new version of the format")

func TestTheBytesWrittenAreThoseOfThisVersion(t *testing.T) {
	sample := sampleBatch()
	for path, got := range map[string][]byte{"testdata/batch-1": sample.appendTo(nil), "testdata/image-1": imageOf(t, 9, 1, []byte("state"))} {
		if *update {
			must(t, os.WriteFile(path, got, 0o644))
		}
		want, err := os.ReadFile(path)
		must(t, err)
		if !bytes.Equal(got, want) {
			t.Errorf("the format differs from %s", path)
		}
	}
}

// model is a log as a slice, beside the real one.
type model struct {
	fs      *faultdisk.FS
	folder  Folder
	writer  *Writer
	state   State
	entries []*raftpb.Entry // entry i+1; nil if an installed image covers it
	images  [2]Image        // the previous and the newest
}

func (m *model) append(t *rapid.T) {
	if keep := rapid.IntRange(int(m.state.Commit), len(m.entries)).Draw(t, "keep"); keep < len(m.entries) {
		m.entries = m.entries[:keep]
		m.state.Term++
	}
	from := len(m.entries)
	for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 10, pageCapacity - stateSize - entryHeaderSize, 20000}), 1, 3).Draw(t, "sizes") {
		m.entries = append(m.entries, entry(uint64(len(m.entries)+1), m.state.Term, size))
	}
	m.state.Commit = rapid.Uint64Range(m.state.Commit, uint64(len(m.entries))).Draw(t, "commit")
	must(t, patiently(m.writer, func() error { return m.writer.Append(m.state, m.entries[from:]) }))
}

func (m *model) checkpoint(t *rapid.T) {
	if m.state.Commit > m.images[1].Index {
		m.images = [2]Image{m.images[1], m.writer.ImageAt(m.state.Commit)}
		saveImage(t, m.folder, m.images[1], imageOf(t, m.state.Commit, m.entries[m.state.Commit-1].GetTerm(), nil))
		must(t, m.folder.Prune(m.images[0], m.images[1]))
	}
}

func (m *model) install(t *rapid.T) {
	index := m.state.Commit + rapid.Uint64Range(1, 4).Draw(t, "ahead")
	received, err := m.folder.Receive(0, bytes.NewReader(imageOf(t, index, m.state.Term, nil)))
	must(t, err, patiently(m.writer, func() (err error) {
		m.images[1], err = m.writer.Install(m.state, received)
		return err
	}))
	m.images[0], m.state.Commit, m.entries = m.images[1], index, make([]*raftpb.Entry, index)
}

func (m *model) restart(t *rapid.T) {
	m.fs = m.fs.PowerCut()
	m.folder.FS = m.fs
	if m.writer != nil {
		_ = m.writer.Close()
	}
	log, entries, err := load(m.folder)
	must(t, err)
	if log.Image != m.images[1] || log.State.Commit != m.state.Commit || log.Torn || !sameEntries(entries, m.entries[log.Image.Index:]) {
		t.Fatalf("the log is %v, %+v and %d entries", log.Image, log.State, len(entries))
	}
	m.writer, err = log.Resume(4 * pageSize)
	must(t, err)
}

func TestALogAgreesWithAModel(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		m := &model{state: State{Term: 1}, images: [2]Image{emptyState, emptyState}}
		m.fs, m.folder = newFolder()
		must(t, m.folder.Create(Contents{State: m.state}))
		m.restart(t)
		defer func() { _ = m.writer.Close() }()
		t.Repeat(map[string]func(*rapid.T){"append": m.append, "checkpoint": m.checkpoint, "install": m.install, "restart": m.restart})
		m.restart(t)

		// Without the newest image, the log is the same or refused.
		if newest := m.images[1]; newest != emptyState {
			must(t, patiently(m.writer, func() error { return m.writer.Append(m.state, nil) }), m.fs.Corrupt(m.folder.imagePath(newest), 0))
			log, entries, err := load(Folder{m.fs.PowerCut(), m.folder.Dir})
			if m.images[0] == newest && isDamage(err) {
				return
			}
			must(t, err)
			if log.Image != m.images[0] || !sameEntries(entries, m.entries[log.Image.Index:]) {
				t.Fatalf("from %v, there are %d entries", log.Image, len(entries))
			}
		}
	})
}

func TestALongLogIsCreatedInSeveralSegments(t *testing.T) {
	fs, folder := newFolder()
	want := []*raftpb.Entry{entry(1, 1, firstSegmentsSize), entry(2, 1, 5)}
	must(t, folder.Create(Contents{State: State{Commit: 2}, Entries: want}))
	log, entries, err := load(folder)
	must(t, err)
	if !sameEntries(entries, want) || log.State.Commit != 2 || len(fs.Files()) != 2 {
		t.Errorf("%v hold %d entries", fs.Files(), len(entries))
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	sample := sampleBatch()
	segment, image := sample.appendTo(nil), imageOf(t, 1, 1, nil)
	segment[3]++
	le.PutUint32(segment[24:], crc.Sum(segment[:24]))
	image[8]++
	le.PutUint32(image[12:], crc.Sum(image[:12]))
	for _, newer := range []func(Folder){
		func(folder Folder) { must(t, disk.WriteFile(folder.FS, folder.segmentPath(2), segment)) },
		func(folder Folder) { saveImage(t, folder, Image{1, 1}, image) },
	} {
		fs, folder := newFolder()
		must(t, folder.Create(Contents{}))
		newer(folder)
		before := fs.Ops()
		_, _, err := load(folder)
		for _, err := range []error{err, folder.Salvage(func(Salvaged) error { return nil })} {
			if rpc.CodeOf(err) != rpc.Code_UNSUPPORTED || fs.Ops() != before {
				t.Errorf("got %v, after %d changes to the disk", err, fs.Ops()-before)
			}
		}
	}
}

func TestAMachinesRefusalIsNotDamage(t *testing.T) {
	_, folder := newFolder()
	must(t, folder.Create(Contents{}))
	saveImage(t, folder, Image{1, 1}, imageOf(t, 1, 1, []byte("state")))
	_, err := folder.Load(func(Header, io.Reader) error { return damaged("no") }, nil)
	if err == nil || isDamage(err) {
		t.Errorf("got %v", err)
	}
}

func TestImagesOfSeveralChunks(t *testing.T) {
	for _, size := range []int{0, chunkSize, 2*chunkSize + 1} {
		want := bytes.Repeat([]byte("abcdefg"), size)[:size]
		image := imageOf(t, 1, 1, want)
		for _, cut := range []int{0, 1, 9} {
			var got []byte
			_, state, err := readImage(bytes.NewReader(image[:len(image)-cut]))
			if err == nil {
				got, err = io.ReadAll(state)
			}
			if isDamage(err) != (cut > 0) || (cut == 0 || size > 0) && bytes.Equal(got, want) != (cut == 0) {
				t.Errorf("%d bytes, less %d: read %d, %v", size, cut, len(got), err)
			}
		}
	}
}

func TestDatedImagesAreThinnedOut(t *testing.T) {
	fs, folder := newFolder()
	saveImage(t, folder, Image{1, 1}, imageOf(t, 1, 1, nil))
	must(t, fs.Mkdir("/log/dated"), disk.WriteFile(fs, "/log/dated/mine", nil))
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for hours := 0; hours < 40*24; hours += 6 {
		must(t, folder.KeepDated(Image{1, 1}, start.Add(time.Duration(hours)*time.Hour)))
	}
	names, err := fs.List("/log/dated")
	must(t, err)
	slices.Sort(names)
	// The newest 24 cover 6 of the 30 days.
	if len(names) != 24+24+1 || names[0] != "2030-01-11T00-00-00Z.image" || names[47] != "2030-02-09T18-00-00Z.image" {
		t.Errorf("%q are left", names)
	}
}
