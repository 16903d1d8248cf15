package client_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/rpc"
)

// model drives random operations on one file, through several descriptors of one
// client at a time, and keeps what the file should hold.
type model struct {
	t         *testing.T
	cluster   *cluster
	random    *rand.Rand
	clients   []*client.Client
	client    *client.Client // whose turn it is
	data      []byte
	held      []bool // for each byte, that it is in no hole
	overwrite bool
	open      []*descriptor
	trash     []string // what cuts and stores have put there since it was last checked

	hadQuota  bool // since the trash was last emptied, so versions may have expired early
	quota     int  // on the file's directory
	snapshots map[string]contents
}

// contents is what a snapshot holds of the file.
type contents struct {
	data []byte
	held []bool
}

type descriptor struct {
	*client.File
	floor   int
	filled  []bool // for each byte below floor, that it filled a hole there
	ownFrom int    // no other descriptor wrote from here on
	refused bool   // one of its writes was
	kept    bool   // it has put old contents in the trash
}

const (
	modelDir  = "/dir"
	modelFile = modelDir + "/file"
)

func TestRandomOperationsMatchAModel(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := newFailoverCluster(t, 1+2*int(seed%2), 6)
			m := &model{t: t, cluster: c, random: rand.New(rand.NewPCG(seed, 0)), clients: []*client.Client{c.client(4 * miB), c.client(0)}}
			m.client, m.quota, m.snapshots = m.clients[0], noQuota, map[string]contents{}
			check(t, m.client.Mkdir(ctx, modelDir, 0o755))
			m.openOne()
			for range 500 {
				m.step()
			}
			m.handOver()
			m.closeAll()
			for _, each := range m.clients {
				eventually(t, "the client to hold nothing", func() bool { return each.IsIdle() && each.MemoryUsed() == 0 })
			}
			m.deleteEverything()
			c.awaitEmpty()
		})
	}
}

func (m *model) step() {
	d := m.open[m.random.IntN(len(m.open))]
	switch roll := m.random.IntN(222); {
	case roll < 40:
		data := m.bytes()
		offset, _, err := d.Append(ctx, data)
		if m.exceedsQuota(len(m.data)+len(data), err) {
			break
		}
		if int(offset) != len(m.data) {
			m.t.Fatalf("appended at %d of %d", offset, len(m.data))
		}
		m.put(d, data, len(m.data))
	case roll < 48:
		m.store(d, m.bytes(), m.offset())
	case roll < 100:
		m.write(d, m.bytes(), m.offset())
	case roll < 105:
		offset := m.offset()
		m.write(d, slices.Clone(m.part(offset, m.length())), offset)
	case roll < 112:
		m.punch(d, m.offset(), m.length())
	case roll < 150:
		m.read(d)
	case roll < 160 || len(m.data) > 8*miB:
		m.truncate(d, m.offset()*min(m.random.IntN(6), 1))
	case roll < 175:
		check(m.t, d.Sync())
	case roll < 183:
		m.openOne()
	case roll < 192 && len(m.open) > 1:
		check(m.t, d.Close())
		m.open = slices.DeleteFunc(m.open, func(other *descriptor) bool { return other == d })
	case roll < 197:
		m.handOver()
	case roll < 200:
		m.cluster.restart(fmt.Sprint("dn", 1+m.random.IntN(6)))
	default:
		m.featureStep()
	}
	if size := m.open[0].Attr().Size; int(size) != len(m.data) {
		m.t.Fatalf("the size is %d, want %d", size, len(m.data))
	}
}

func (m *model) length() int {
	return 1 + m.random.IntN([]int{10, 5000, 5000, 200 * kiB, 2 * miB}[m.random.IntN(5)])
}

func (m *model) bytes() []byte { return randomBytes(m.random.Uint64(), m.length()) }

func (m *model) offset() int {
	switch m.random.IntN(4) {
	case 0:
		return len(m.data) + m.length()/2
	case 1:
		return m.random.IntN(len(m.data) + 1)
	}
	return max(len(m.data)-m.length(), 0)
}

func (m *model) part(offset, length int) []byte {
	return m.data[min(offset, len(m.data)):min(offset+length, len(m.data))]
}

func (m *model) resize(size int) {
	m.data = append(m.data[:min(size, len(m.data))], make([]byte, max(size-len(m.data), 0))...)
	m.held = append(m.held[:min(size, len(m.held))], make([]bool, max(size-len(m.held), 0))...)
}

// nextHeld returns the first offset in a range whose byte is neither in a hole, nor in one that
// the descriptor filled, or -1. The race detector would make such loops most of the test's time.
//
//go:norace
func (m *model) nextHeld(d *descriptor, start, end int) int {
	for i := start; i < min(end, len(m.held)); i++ {
		if m.held[i] && (i >= d.floor || !d.filled[i]) {
			return i
		}
	}
	return -1
}

func (m *model) isHole(d *descriptor, start, end int) bool { return m.nextHeld(d, start, end) < 0 }

//go:norace
func setAll(flags []bool, start, end int, value bool) {
	for i := start; i < min(end, len(flags)); i++ {
		flags[i] = value
	}
}

func (m *model) punch(d *descriptor, offset, length int) {
	err := d.PunchHole(ctx, int64(offset), int64(length))
	if !m.overwrite {
		fails(m.t, err, rpc.Code_UNSUPPORTED)
		return
	}
	check(m.t, err)
	clear(m.part(offset, length))
	setAll(m.held, offset, offset+length, false)
}

func (m *model) write(d *descriptor, data []byte, offset int) {
	if d.refused && offset == len(m.data) {
		return // it might be taken for the refused copy going on: see TestAfterARefusal
	}
	_, err := d.WriteAt(data, int64(offset))
	guarded := !m.overwrite && (d.refused || !m.isHole(d, offset, min(offset+len(data), d.floor)))
	switch {
	case len(data) == 0, guarded && bytes.Equal(data, m.part(offset, len(data))):
		check(m.t, err)
	case guarded:
		fails(m.t, err, rpc.Code_NOT_PERMITTED)
		d.refused = true
	case !m.exceedsQuota(offset+len(data), err):
		m.put(d, data, offset)
		setAll(d.filled, offset, offset+len(data), true)
	}
}

func (m *model) put(d *descriptor, data []byte, offset int) {
	m.resize(max(len(m.data), offset+len(data)))
	copy(m.data[offset:], data)
	setAll(m.held, offset, offset+len(data), true)
	for _, other := range m.open {
		if other != d {
			other.ownFrom = max(other.ownFrom, offset+len(data))
		}
	}
}

// store is a store through a shared mapping.
func (m *model) store(d *descriptor, data []byte, offset int) {
	must(d.WriteMapped(ctx, data, int64(offset)))
	data = data[:len(m.part(offset, len(data)))]
	if len(data) == 0 {
		return
	}
	old := min(len(data), max(d.ownFrom-offset, 0))
	changed := m.nextHeld(d, offset, offset+old)
	for changed >= 0 && m.data[changed] == data[changed-offset] {
		changed = m.nextHeld(d, changed+1, offset+old)
	}
	switch {
	case d.kept || m.overwrite:
	case bytes.Equal(data[:old], m.part(offset, old)):
		if data, offset = data[old:], offset+old; len(data) == 0 {
			return
		}
	case changed >= 0:
		m.trash, d.kept = append(m.trash, string(m.data[:d.ownFrom])), true
	case m.isHole(d, offset, offset+old):
		setAll(d.filled, offset, offset+len(data), true)
	}
	m.put(d, data, offset)
}

// checkTrash empties the trash too. A store's copy may run on into the descriptor's own bytes.
func (m *model) checkTrash() {
	got := m.cluster.trashed(modelFile)
	unmatched := got
	for _, want := range m.trash {
		if len(unmatched) > 0 && strings.HasPrefix(unmatched[0], want) {
			unmatched = unmatched[1:]
		}
	}
	if len(unmatched) > 0 || len(got) < len(m.trash) && !m.hadQuota {
		m.t.Fatalf("the trash has %d old versions, which are not the model's %d", len(got), len(m.trash))
	}
	m.emptyTrash()
}

func (m *model) emptyTrash() {
	_, _, err := m.client.EmptyTrash(ctx, client.EmptyOptions{})
	check(m.t, err)
	m.trash, m.hadQuota = nil, m.quota != noQuota
}

// read reads a run of pieces, so that read-ahead comes into it.
func (m *model) read(d *descriptor) {
	offset, length := m.offset(), m.length()
	for range 1 + m.random.IntN(4) {
		want := m.part(offset, length)
		if m.random.IntN(2) == 0 {
			view := must(d.View(ctx, int64(offset), length))
			same(m.t, bytes.Join(view.Slices, nil), want)
			view.Release()
		} else {
			got := make([]byte, length)
			n, err := d.ReadAt(got, int64(offset))
			if (n < length) != errors.Is(err, io.EOF) || (n == length && err != nil) {
				m.t.Fatalf("read %d of %d bytes: %v", n, length, err)
			}
			same(m.t, got[:n], want)
		}
		offset += length
	}
}

func (m *model) truncate(d *descriptor, size int) {
	var err error
	if m.random.IntN(2) == 0 {
		err = d.Truncate(int64(size))
	} else {
		d, err = &descriptor{ownFrom: len(m.data)}, m.client.Truncate(ctx, modelFile, int64(size))
	}
	if d.refused && (size < d.ownFrom || size > len(m.data)) {
		fails(m.t, err, rpc.Code_NOT_PERMITTED)
		return
	}
	if m.exceedsQuota(size, err) {
		return
	}
	if size < d.ownFrom && !m.overwrite || size == 0 && len(m.data) > 0 {
		m.trash, d.kept = append(m.trash, string(m.data)), d.kept || size > 0
	}
	m.resize(size)
	for _, open := range m.open {
		open.floor, open.ownFrom = min(open.floor, size), min(open.ownFrom, size)
		open.filled = open.filled[:open.floor]
	}
}

func (m *model) openOne() {
	f := must(m.client.OpenFile(ctx, modelFile, os.O_RDWR|os.O_CREATE, 0o644))
	m.open = append(m.open, &descriptor{File: f, floor: len(m.data), ownFrom: len(m.data), filled: make([]bool, len(m.data))})
}

func (m *model) closeAll() {
	for _, d := range m.open {
		check(m.t, d.Close())
	}
	m.open = nil
}

// handOver checks the whole file, and goes on with either client.
func (m *model) handOver() {
	m.closeAll()
	m.cluster.expect(modelFile, m.data)
	m.checkTrash()
	for _, each := range m.clients { // so that none remembers the old setting
		eventually(m.t, "the file to be forgotten", each.IsIdle)
	}
	m.overwrite = m.random.IntN(3) == 0
	m.cluster.setOverwrite("/", map[bool]string{true: "on", false: "off"}[m.overwrite])
	m.client = m.clients[m.random.IntN(len(m.clients))]
	m.openOne()
}

// The file's byte at each offset is fixed, so any read can be checked whenever it is made.
func TestReadersSeeAPrefixOfAGrowingFile(t *testing.T) {
	c, _ := setUp(t, 4)
	m, data := c.client(8*miB), randomBytes(1, 12*miB)
	f := must(m.Create(ctx, "/f"))
	var written, synced atomic.Int64
	var group errgroup.Group
	for i, reader := range []*client.Client{m, m, c.admin} {
		group.Go(func() error {
			f, random := must(reader.Open(ctx, "/f")), rand.New(rand.NewPCG(uint64(i), 0))
			defer f.Close()
			got := make([]byte, 300*kiB)
			for offset := 0; offset < len(data); {
				least := int(synced.Load())
				if reader == m {
					least = int(written.Load())
				}
				p := got[:1+random.IntN(len(got))]
				n, err := f.ReadAt(p, int64(offset))
				if (err != nil && !errors.Is(err, io.EOF)) || offset+n < min(least, offset+len(p)) || !bytes.Equal(p[:n], data[offset:][:n]) {
					return fmt.Errorf("%d bytes at %d of %d are wrong or too few: %v", n, offset, least, err)
				}
				offset += n
				if n == 0 {
					time.Sleep(time.Millisecond)
				}
			}
			return nil
		})
	}
	random := rand.New(rand.NewPCG(9, 0))
	for end := 0; end < len(data); {
		start := max(end-random.IntN(2)*random.IntN(miB), 0) // half of the writes go back over the same bytes
		end = min(end+random.IntN(100*kiB), len(data))
		must(f.WriteAt(data[start:end], int64(start)))
		written.Store(int64(end))
		if random.IntN(8) == 0 {
			check(t, f.Sync())
			synced.Store(int64(end))
		}
	}
	check(t, errors.Join(f.Close(), group.Wait()))
}

// Whichever calls are interrupted, a file holds exactly the bytes that they accepted.
func TestInterruptsAtRandomLoseNothing(t *testing.T) {
	c, _ := setUp(t, 3)
	m := c.client(4 * miB)
	var group errgroup.Group
	wants := make([][]byte, 4)
	for i := range wants {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for round := range 150 {
				brief, cancel := context.WithCancel(ctx)
				timer := time.AfterFunc(time.Duration(random.IntN(1<<random.IntN(14)))*time.Microsecond, cancel)
				f, err := m.OpenFile(brief, fmt.Sprint("/f", i), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
				if err == nil {
					data := randomBytes(uint64(round), 1+random.IntN(1<<random.IntN(22)))
					var n int
					n, err = f.Write(data)
					wants[i], err = append(wants[i], data[:n]...), cmp.Or(err, f.Close())
				}
				timer.Stop()
				if err != nil && rpc.CodeOf(err) != rpc.Code_INTERRUPTED {
					return err
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
	eventually(t, "the commits", func() bool { return m.IsIdle() && m.MemoryUsed() == 0 })
	for i, want := range wants {
		c.expect(fmt.Sprint("/f", i), want)
		check(t, c.admin.Truncate(ctx, fmt.Sprint("/f", i), 1)) // no lease is left behind
	}
}
