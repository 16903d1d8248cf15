package posix

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/test/cluster"
)

// sharedLog is one file, which each of eight mounts keeps open for appending.
type sharedLog struct {
	path  string
	files []*os.File
}

func openSharedLog(tb testing.TB) sharedLog {
	c := cluster.Start(tb, cluster.Options{})
	log := sharedLog{path: filepath.Join(c.Mount, "log")}
	for dir := c.Mount; ; dir = c.NewMount().Dir {
		file, err := os.OpenFile(filepath.Join(dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		must(tb, err)
		tb.Cleanup(func() { file.Close() })
		if log.files = append(log.files, file); len(log.files) == 8 {
			return log
		}
	}
}

// appendFromAll has each mount append lines of the given lengths, and returns the longest that a write took.
func (l sharedLog) appendFromAll(tb testing.TB, lengths []int) time.Duration {
	var group errgroup.Group
	longest := make([]time.Duration, len(l.files))
	for i, file := range l.files {
		group.Go(func() error {
			buffer := bytes.Repeat([]byte{byte('a' + i)}, slices.Max(lengths)+100)
			buffer[len(buffer)-1] = '\n'
			for _, length := range lengths {
				began := time.Now()
				if _, err := file.Write(buffer[len(buffer)-length:]); err != nil { // a long line does not begin where a page does
					return err
				}
				longest[i] = max(longest[i], time.Since(began))
			}
			return file.Sync()
		})
	}
	must(tb, group.Wait())
	return slices.Max(longest)
}

func TestEightMountsAppendToOneOpenLog(t *testing.T) {
	log := openSharedLog(t)
	short := slices.Repeat([]int{2, 80, 5000}, 50)
	lengths := slices.Concat(short, []int{1 << 20, 1 << 20, 1<<20 - 10}, short)
	log.appendFromAll(t, lengths)

	contents, err := os.ReadFile(log.path)
	must(t, err)
	got := map[byte][]int{}
	for line := range bytes.Lines(contents) {
		if bytes.Count(line, line[:1]) != len(line)-1 {
			t.Fatalf("a line of %d bytes is mixed", len(line))
		}
		got[line[0]] = append(got[line[0]], len(line))
	}
	for i := range log.files {
		wantSame(t, "written", fmt.Sprint(lengths), "read", fmt.Sprint(got[byte('a'+i)]))
	}
}

func BenchmarkSharedLog(b *testing.B) {
	const lines = 5000
	log := openSharedLog(b)
	var longest time.Duration
	for b.Loop() {
		longest = max(longest, log.appendFromAll(b, slices.Repeat([]int{80}, lines)))
	}
	b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
	b.ReportMetric(float64(b.N*lines*len(log.files))/b.Elapsed().Seconds(), "lines/s")
}
