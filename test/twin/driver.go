package twin

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	page    = 4 << 10
	maxSize = 2 << 20
	// shownOperations is how many of the last operations a failure lists.
	shownOperations = 60
)

// driver carries out a plan. It changes the twin first, so that a failed call is part of the doubt.
type driver struct {
	plan   Plan
	noise  *rand.ChaCha8
	random *rand.Rand
	// remote is the file of dfs, open through plan.Paths[mount].
	local, remote *file
	mount         int
	// recent is where the last operation began. Many begin near it, so that they overlap.
	recent  int
	doubt   Doubt
	history []string
}

func newDriver(plan Plan) *driver {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], plan.Seed)
	noise := rand.NewChaCha8(seed)
	local, err := openFile(plan.Local)
	check(err)
	check(local.mapShared())
	return &driver{plan: plan, noise: noise, random: rand.New(noise), local: local}
}

func (d *driver) run() Outcome {
	outcome := Outcome{Counts: map[string]int{}}
	var weighted []operation
	for _, kind := range operations {
		weighted = append(weighted, slices.Repeat([]operation{kind}, kind.weight)...)
	}
	d.synced()
	err := d.open()
	done := 0
	for ; err == nil && done < d.plan.Operations; done++ {
		kind := weighted[d.random.IntN(len(weighted))]
		if err = kind.run(d); err == nil {
			outcome.Counts[kind.name]++
		}
	}
	if err == nil {
		err = d.close()
	}
	if err == nil {
		err = d.compareWhole(d.otherMount())
	}
	if err != nil {
		outcome.Failure = fmt.Sprintf("seed %d, operation %d: %v, in the last of these:\n%s", d.plan.Seed, done, err, strings.Join(d.history, "\n"))
		outcome.Errno, _ = errors.AsType[unix.Errno](err)
		outcome.Doubt = d.doubt
		outcome.Doubt.Newest = d.expected(0, maxSize)
	}
	return outcome
}

// unlessLost takes a wrong answer that the last commit could have given. A mount that has lost its
// uncommitted bytes shows that commit to stat and to other descriptors, whose cached pages a mapping
// shares. That counts as a failed call if fsync reports the loss.
func (d *driver) unlessLost(wrong error) error {
	if err := unix.Fsync(d.remote.writer); errors.Is(err, unix.EIO) {
		return fmt.Errorf("%w, and then fsync: %w", wrong, err)
	}
	return wrong
}

func (d *driver) note(format string, args ...any) {
	d.history = append(d.history[max(len(d.history)-shownOperations+1, 0):], fmt.Sprintf(format, args...))
}

func (d *driver) otherMount() int { return (d.mount + 1) % len(d.plan.Paths) }

func (d *driver) open() (err error) {
	d.note("open on mount %d", d.mount)
	d.remote, err = openFile(d.plan.Paths[d.mount])
	return err
}

func (d *driver) close() error {
	d.note("close")
	err := d.remote.close()
	if err == nil {
		d.synced()
	}
	return err
}

// size returns the twin's size.
func (d *driver) size() int {
	var stat unix.Stat_t
	check(unix.Fstat(d.local.reader, &stat))
	return int(stat.Size)
}

// expected returns the twin's bytes.
func (d *driver) expected(offset, length int) []byte {
	data, err := read(d.local.reader, offset, length)
	check(err)
	return data
}

func (d *driver) synced() { d.doubt = Doubt{Least: d.size(), Most: d.size()} }

// change makes a call on both files. The range holds every byte that the call may change.
func (d *driver) change(offset, length int, call func(*file) error) error {
	old := make([]byte, length)
	copy(old, d.expected(offset, length))
	check(call(d.local))
	size := d.size()
	d.doubt.Replaced = append(d.doubt.Replaced, Piece{offset, old})
	d.doubt.Least, d.doubt.Most = min(d.doubt.Least, size), max(d.doubt.Most, size)
	return call(d.remote)
}

// compare checks what a read of a range returned.
func (d *driver) compare(got []byte, offset, length int) error {
	want := d.expected(offset, length)
	if bytes.Equal(got, want) {
		return nil
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Errorf("got %d bytes where the twin has %d; from offset %d they are %.16x, not %.16x",
		len(got), len(want), offset+at, got[at:], want[at:])
}

// compareCached is compare for bytes that come through the kernel's cache.
func (d *driver) compareCached(got []byte, offset, length int) error {
	wrong := d.compare(got, offset, length)
	if wrong == nil || len(got) < length && offset+len(got) < d.doubt.Least {
		return wrong
	}
	doubt := d.doubt
	doubt.Newest = d.expected(0, maxSize)
	if doubt.checkBytes(got, offset) != nil {
		return wrong
	}
	return d.unlessLost(wrong)
}

func (d *driver) compareRead(fd, offset, length int) error {
	got, err := read(fd, offset, length)
	if err != nil {
		return err
	}
	return d.compare(got, offset, length)
}

func (d *driver) compareWhole(mount int) error {
	d.note("open and read everything on mount %d", mount)
	fd, err := unix.Open(d.plan.Paths[mount], unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	if err := d.compareRead(fd, 0, maxSize+1); err != nil {
		return err
	}
	return unix.Close(fd)
}

// span chooses a range that ends by limit, which is above zero. A third of the ranges are whole pages.
func (d *driver) span(limit int) (offset, length int) {
	switch d.random.IntN(8) {
	case 0:
		offset = d.size()
	case 1, 2, 3, 4:
		offset = d.recent + d.random.IntN(4*page) - 2*page
	default:
		offset = d.random.IntN(d.size() + 16*page)
	}
	longest := []int{16, 500, page, 4 * page}[d.random.IntN(4)]
	if d.random.IntN(100) == 0 {
		longest = 100 * page
	}
	offset, length = min(max(offset, 0), limit-1), 1+d.random.IntN(longest)
	if d.random.IntN(3) == 0 {
		offset, length = offset/page*page, roundUp(length)
	}
	d.recent = offset
	return offset, min(length, limit-offset)
}

func roundUp(n int) int { return (n + page - 1) / page * page }

func (d *driver) someBytes(length int) []byte {
	data := make([]byte, length)
	_, _ = d.noise.Read(data) // It cannot fail.
	return data
}
