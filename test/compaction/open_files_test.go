package compaction

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/rpc"
	"dfs/test/cluster"
)

func (r *rig) allowOverwriting() { r.Shell("setfattr -n user.dfs.overwrite -v on $M") }

func (r *rig) open(name string) *os.File {
	r.t.Helper()
	file, err := os.OpenFile(filepath.Join(r.Mount, name), os.O_RDWR, 0)
	require.OK(r.t, err)
	r.t.Cleanup(func() { _ = file.Close() })
	return file
}

// scribble writes random bytes at a random place past from, in a file and in its model.
func scribble(t *testing.T, random *rand.Rand, file *os.File, model []byte, from, length int) {
	t.Helper()
	offset := from + random.IntN(len(model)-from-length)
	copy(model[offset:], randomBytes(byte(random.Uint32()), length))
	_, err := file.WriteAt(model[offset:][:length], int64(offset))
	require.OK(t, err)
}

func TestAnOpenDatabaseIsCompacted(t *testing.T) {
	r := start(t, cluster.Options{})
	r.allowOverwriting()
	const script = `
import os, sqlite3, time
db = sqlite3.connect(os.environ["M"] + "/db", isolation_level=None)
db.executescript("pragma locking_mode=exclusive; pragma journal_mode=memory; create table t(v)")
for i in range(2000):
    db.execute("insert into t values (?)", ("%01200d" % i,))
print("written", flush=True)
while not os.path.exists("go-on"):
    time.sleep(0.01)
db.execute("insert into t values (1)")
print(db.execute("pragma integrity_check").fetchone()[0], db.execute("select count(*) from t").fetchone()[0])
`
	writer := r.Background("sqlite", r.Command("python3", "-c", script))
	writer.WaitForLog("written")
	info, err := os.Stat(filepath.Join(r.Mount, "db"))
	require.OK(t, err)
	size := uint64(info.Size())
	r.WaitFor("the transactions' dead pages to be freed", func() bool { return r.metric(freedBytes) > 10*miB })
	r.waitForUse(3*size, 3*(2*size+miB))
	r.Shell("touch go-on")
	require.OK(t, writer.Wait())
	if !strings.Contains(writer.Log(), "ok 2001") {
		t.Errorf("the database ends as %q", writer.Log())
	}
}

func TestAFileThatWasEditedInManyRunsEndsInFewExtents(t *testing.T) {
	r := start(t, cluster.Options{})
	r.allowOverwriting()
	model, random := randomBytes(1, 8*miB), rand.New(rand.NewPCG(1, 1))
	r.put("f", model)
	for range 300 {
		file := r.open("f")
		for range 5 {
			scribble(t, random, file, model, 0, 100)
		}
		require.OK(t, file.Close())
	}
	r.Shell("chattr +i $M/f")
	r.WaitFor("the extents to be joined", func() bool {
		listed, err := r.dfs.GetXattr(ctx, "/f", rpc.BlocksXattr) // which fails while they are too many
		return err == nil && bytes.Count(listed, []byte("\n")) <= 8+8*4
	})
	r.waitForUse(3*8*miB, 3*9*miB)
	r.expect("f", model)
	r.Shell("chattr -i $M/f")
}

func TestAFileThatIsNeverIdleStaysBounded(t *testing.T) {
	r := start(t, cluster.Options{Settings: []string{"block_size=1MiB", "compact_after=10s"}})
	r.allowOverwriting()
	const size, untouched, chunk = 4 * miB, miB / 2, 16 << 10
	model, random := randomBytes(1, size), rand.New(rand.NewPCG(1, 1))
	r.put("f", model)

	// Another client keeps reading bytes that the writer leaves alone, and that compaction moves.
	var stop atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop.Store(true)
	opened, err := r.Client().Open(ctx, "/f")
	require.OK(t, err)
	want := bytes.Clone(model[untouched-chunk : untouched])
	reader.Go(func() {
		for got := make([]byte, chunk); !stop.Load(); {
			if _, err := opened.ReadAt(got, untouched-chunk); err != nil || !bytes.Equal(got, want) {
				t.Errorf("a reader got other bytes, or %v", err)
				return
			}
		}
	})

	file, written := r.open("f"), 0
	writeSome := func() {
		for range 16 {
			for range 4 {
				scribble(t, random, file, model, untouched, chunk)
			}
			require.OK(t, file.Sync())
			written += 4 * chunk
		}
	}
	for written < 10*size {
		writeSome()
	}
	r.WaitFor("the blocks to shrink while the file is written", func() bool {
		writeSome()
		return r.metric(freedBytes) > 0 && r.Status().UsedBytes < 3*(2*size+16*miB)
	})
	if copied := r.metric(copiedBytes); copied > float64(written) {
		t.Errorf("%v bytes were copied for %d that were written", copied, written)
	}
	require.OK(t, file.Close())
	r.expect("f", model)
}

func TestKillingNodesDuringCompactionLosesAndLeaksNothing(t *testing.T) {
	r := start(t, cluster.Options{Namenodes: 3, Datanodes: 4, Settings: []string{"block_size=1MiB", "compact_after=50ms"}})
	r.allowOverwriting()
	model, random := randomBytes(1, 6*miB), rand.New(rand.NewPCG(1, 1))
	r.put("f", model)
	file := r.open("f")
	for round := range 4 {
		victim := fmt.Sprint("dn", 1+random.IntN(4))
		if round%2 == 0 {
			victim = r.Status().Leader
		}
		for range 200 {
			scribble(t, random, file, model, 0, 64<<10)
		}
		require.OK(t, file.Sync())
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		r.Restart(victim)
	}
	require.OK(t, file.Close())
	r.expect("f", model)
	r.WaitFor("the datanodes to hold only the file's blocks, and few", func() bool {
		listed, err := r.dfs.GetXattr(ctx, "/f", rpc.BlocksXattr)
		extents, status := uint64(bytes.Count(listed, []byte("\n"))), r.Status()
		return err == nil && extents <= 8+6*4 && status.Blocks <= extents && status.UsedBytes <= 3*13*miB && status.UnderReplicated+status.Missing == 0
	})
	r.expect("f", model)
}
