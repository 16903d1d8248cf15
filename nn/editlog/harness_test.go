package editlog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// list is a Machine whose state is all the edits that it was given. A payload is
// where to report the edit's fate.
type list struct {
	lastLed atomic.Pointer[time.Time]

	mu       sync.Mutex
	edits    []string
	term     uint64
	restores int
}

type fate chan error

func (m *list) Apply(entry Entry[fate]) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, edit := range entry.Edits {
		m.edits = append(m.edits, string(edit))
	}
	if entry.Local != nil && len(entry.Local) != len(entry.Edits) {
		panic("payloads and edits differ in number")
	}
	for _, payload := range entry.Local {
		payload <- nil
	}
	return nil
}

type lines []string

func (l lines) WriteTo(w io.Writer) (int64, error) {
	buffered := bufio.NewWriter(w)
	for _, line := range l {
		fmt.Fprintln(buffered, line)
	}
	return 0, buffered.Flush()
}

func (m *list) Image() io.WriterTo { return lines(m.all()) }

func (m *list) Restore(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.edits = strings.Fields(string(data))
	m.restores++
	return nil
}

func (m *list) Lead(term uint64, lastLed time.Time) {
	m.lastLed.Store(&lastLed)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term = term
}

func (m *list) Follow(abandoned []fate) {
	m.Lead(0, time.Time{})
	for _, payload := range abandoned {
		payload <- errNotLeader
	}
}

func (m *list) all() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.edits)
}

func (m *list) leads() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.term
}

// small makes segments roll, and checkpoints and images happen, within a few edits.
var small = limits{segment: 32 << 10, checkpoint: 40 << 10, cache: 8 << 10}

const logDir = "/node/log"

func newDisk(seed uint64) *faultdisk.FS { return faultdisk.New(seed, "/node") }

func configOn(fs *faultdisk.FS, name string) Config {
	return Config{
		FS: fs, Dir: logDir, Name: name, Endpoint: &rpc.Endpoint{Socket: name},
		Logger: slog.New(slog.DiscardHandler), limits: &small,
	}
}

// node is a running member.
type node struct {
	*list
	log    *Log[fate]
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func start(config Config) (*node, error) {
	n := &node{list: &list{}, done: make(chan struct{})}
	log, err := Open(config, n.list)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.log, n.cancel = log, cancel
	go func() {
		defer close(n.done)
		n.err = log.Run(ctx)
	}()
	return n, nil
}

func (n *node) stop() error {
	n.cancel()
	<-n.done
	return n.err
}

func (n *node) stopped() bool {
	select {
	case <-n.done:
		return true
	default:
		return false
	}
}

// awaitLead waits until the node leads or has stopped.
func (n *node) awaitLead() error {
	if !poll(func() bool { return n.leads() != 0 || n.stopped() }) {
		return errors.New("the node does not come to lead")
	}
	if n.stopped() {
		return errors.Join(errStopped, n.err)
	}
	return nil
}

func (n *node) propose(edit string) fate {
	outcome := make(fate, 1)
	if err := n.log.Propose(n.leads(), []byte(edit), outcome); err != nil {
		outcome <- err
	}
	return outcome
}

func (n *node) commit(edit string) error { return <-n.propose(edit) }

// commitEitherWay is commit, which at random goes through Assist.
func (n *node) commitEitherWay(random *rand.Rand, edit string) error {
	if random.IntN(2) == 0 {
		return n.commit(edit)
	}
	var outcome fate
	work := n.log.Assist(func() { outcome = n.propose(edit) })
	work()
	return <-outcome
}

// callerSyncs counts the syncs that were made by a caller who ran Raft's loop.
type callerSyncs struct {
	byProposers, byReceivers atomic.Int64
}

// observe is a hook for a faultdisk. It tells who syncs from the goroutine's stack.
func (s *callerSyncs) observe(op faultdisk.Op) error {
	if op.Kind != faultdisk.Sync {
		return nil
	}
	stack := make([]uintptr, 64)
	frames := runtime.CallersFrames(stack[:runtime.Callers(0, stack)])
	isCaller := false
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		isCaller = isCaller || strings.HasSuffix(frame.Function, ".runAsCaller")
		switch {
		case !isCaller:
		case strings.HasSuffix(frame.Function, ".HandleMessages"):
			s.byReceivers.Add(1)
		case strings.Contains(frame.Function, ".assist."):
			s.byProposers.Add(1)
		}
	}
	return nil
}

// lead starts an only voter, and waits until it serves.
func lead(t testing.TB, config Config) *node {
	t.Helper()
	n, err := start(config)
	must(t, err)
	t.Cleanup(func() { _ = n.stop() })
	must(t, n.awaitLead())
	return n
}

func createAndLead(t testing.TB, config Config) *node {
	t.Helper()
	must(t, Create(config))
	return lead(t, config)
}

// edit returns the ith edit of a workload. Some take several pages.
func edit(i int) string {
	return fmt.Sprintf("%d:%s", i, strings.Repeat("x", []int{3, 700, 40, 9000, 100}[i%5]))
}

func edits(count int) (all []string) {
	for i := range count {
		all = append(all, edit(i))
	}
	return all
}

// commitUpTo commits the edits that the node lacks of edits(count), one at a time.
func (n *node) commitUpTo(t testing.TB, count int) {
	t.Helper()
	for i := len(n.all()); i < count; i++ {
		must(t, n.commit(edit(i)))
	}
}

func (n *node) mustHave(t testing.TB, count int) {
	t.Helper()
	if got := n.all(); !slices.Equal(got, edits(count)) {
		t.Fatalf("the machine has %d edits, which are not the first %d", len(got), count)
	}
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code rpc.Code) {
	t.Helper()
	if rpc.CodeOf(err) != code {
		t.Fatalf("got %v (%v), want %v", err, rpc.CodeOf(err), code)
	}
}

func poll(holds func() bool) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("it never came true that %s", what)
	}
}

// filesOf returns the paths on a disk that hold a part, in order.
func filesOf(fs *faultdisk.FS, part string) (paths []string) {
	for path := range fs.Files() {
		if strings.Contains(path, part) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

func readFile(t testing.TB, fs disk.FS, path string) string {
	t.Helper()
	data, err := disk.ReadFile(fs, path)
	must(t, err)
	return string(data)
}

// copyOf returns a new disk with the same log.
func copyOf(t testing.TB, fs *faultdisk.FS) *faultdisk.FS {
	clone := faultdisk.New(0, logDir)
	for _, path := range filesOf(fs, logDir+"/") {
		must(t, disk.WriteFile(clone, path, []byte(readFile(t, fs, path))))
	}
	return clone
}
