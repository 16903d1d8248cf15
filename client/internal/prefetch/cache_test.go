package prefetch

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"dfs/client/internal/memory"
	"dfs/internal/require"
	"dfs/rpc"
)

// startFetch reads the first two files of a new directory, so that the third has been asked for.
func (w *world) startFetch(files int) (third File) {
	w.addDirectories(1, files)
	directory := w.directories[len(w.directories)-1]
	w.read(directory[0])
	w.NoteRead(directory[1].Inode, extentOf(directory[1], 0))
	return directory[2]
}

func TestAReaderWaitsForARangeInFlight(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		if !w.readExtent(extentOf(w.startFetch(3), 0)) || w.requests.Load() != 1 {
			t.Fatalf("the read was not served by one request: %+v", w.Stats())
		}
	})
}

func TestOnlyAnExtentWithALocationIsServed(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		extent := extentOf(w.startFetch(3), 0)
		unlocated, longer := extent, extent
		unlocated.Location = nil
		longer.BlockOffset++
		if w.readExtent(unlocated) || w.readExtent(longer) || !w.readExtent(extent) {
			t.Fatal("the wrong extents were served")
		}
	})
}

func TestAHungFetchDelaysAllItsReadersOnce(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.fault = func(uint64) (time.Duration, bool) { return time.Hour, false }
		w.startFetch(20)
		began := time.Now()
		for _, file := range w.files {
			if w.readExtent(extentOf(file, 0)) {
				t.Fatal("bytes came from nowhere")
			}
		}
		w.atMost("the wait", int(time.Since(began)), int(patience))
	})
}

func TestAFailedRangeAndACancelledReadEndTheWait(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.fault = func(block uint64) (time.Duration, bool) { return 0, block == 3 }
		failed, began := w.startFetch(20), time.Now()
		ended, cancel := context.WithCancel(w.t.Context())
		cancel()
		if w.Read(ended, extentOf(w.files[3], 0), nil) || time.Since(began) > 0 {
			t.Fatal("a cancelled read waited")
		}
		if w.readExtent(extentOf(failed, 0)) || !w.readExtent(extentOf(w.files[6], 0)) {
			t.Fatal("the failure of one range was not its own")
		}
		w.atMost("the wait", int(time.Since(began)), int(roundTrip))
	})
}

func TestWritersAndReadAheadGetAllTheMemory(t *testing.T) {
	for name, take := range map[string]func(context.Context, *memory.Budget) *memory.Buffer{
		"Try":      func(_ context.Context, b *memory.Budget) *memory.Buffer { return b.Try(memory.MaxBuffer) },
		"TryAhead": func(_ context.Context, b *memory.Budget) *memory.Buffer { return b.TryAhead(memory.MaxBuffer) },
		"Wait": func(ctx context.Context, b *memory.Budget) *memory.Buffer {
			buffer, _ := b.Wait(ctx, memory.MaxBuffer)
			return buffer
		},
	} {
		inWorld(t, 4*memory.MaxBuffer, func(w *world) {
			w.fault = func(block uint64) (time.Duration, bool) { return time.Duration(block%2) * time.Hour, false }
			w.startFetch(100)
			time.Sleep(2 * roundTrip)
			if w.budget.Used() == 0 {
				t.Fatal("nothing was fetched")
			}
			for range 3 {
				defer w.budget.Try(memory.MaxBuffer).Free()
			}
			began, last := time.Now(), take(w.t.Context(), w.budget)
			defer last.Free()
			if last == nil || time.Since(began) > 0 {
				t.Errorf("%s did not get the last buffer at once", name)
			}
		})
	}
}

func TestMemoryGoesBack(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.startFetch(20)
		time.Sleep(2 * idleTime)
		w.atMost("bytes held when idle", int(w.budget.Used()), 0)
		if stats := w.Stats(); stats.Unused == 0 || stats.Unused != stats.Fetched || stats.Misses != 2 {
			t.Errorf("got %+v", stats)
		}

		w.startFetch(20)
		for range 2 * keepTime / time.Second {
			w.read(w.files[0])
			time.Sleep(time.Second)
		}
		w.atMost("bytes held while other files are read", int(w.budget.Used()), 0)
	})
}

// The model is bytesOf: a read gets those bytes or none, soon, and the cache keeps to its share of memory.
func TestRandomReadsFaultsAndWriters(t *testing.T) {
	for seed := range uint64(20) {
		inWorld(t, 4*memory.MaxBuffer, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			w.addRandomFiles(random)
			w.fault = func(block uint64) (time.Duration, bool) {
				if block%61 == seed {
					return time.Second, false
				}
				return 0, block%7 == seed%7
			}
			var written []*memory.Buffer
			next, served := 0, 0
			for range 1000 {
				switch n := random.IntN(100); {
				case n < 3 && len(written) < 4:
					began := time.Now()
					buffer, err := w.budget.Wait(w.t.Context(), memory.MaxBuffer)
					require.OK(t, err)
					if written = append(written, buffer); time.Since(began) > 0 {
						t.Fatalf("seed %d: a writer waited for the cache", seed)
					}
				case n < 8 && len(written) > 0:
					written[0].Free()
					written = written[1:]
				case n == 8:
					time.Sleep(time.Duration(random.Int64N(int64(2 * idleTime))))
				case n < 20:
					next = random.IntN(len(w.files))
				default:
					next = (next + 1) % len(w.files)
					served += w.readParts(random, w.files[next])
				}
				if held := w.budget.Used() - int64(len(written))*memory.MaxBuffer; held > w.budget.Limit()/4 {
					t.Fatalf("seed %d: the cache holds %d bytes", seed, held)
				}
			}
			for _, buffer := range written {
				buffer.Free()
			}
			if stats := w.Stats(); served == 0 || stats.Unused > stats.Fetched {
				t.Fatalf("seed %d: %d reads were served, with %+v", seed, served, stats)
			}
		})
	}
}

// addRandomFiles adds files of several extents, which overlap in shared blocks. Some are too large to fetch.
func (w *world) addRandomFiles(random *rand.Rand) {
	for range 10 {
		w.directories = append(w.directories, nil)
		for range 1 + random.IntN(60) {
			list := make([]*rpc.Extent, 1+random.IntN(3))
			for i := range list {
				list[i] = &rpc.Extent{Block: 1 + random.Uint64N(300), BlockOffset: random.Uint64N(5000), Length: 1 + random.Uint64N(1<<random.IntN(19))}
			}
			w.addFile(list...)
		}
	}
}

// readParts reads each of a file's extents, or a part of it, and returns how many were served.
func (w *world) readParts(random *rand.Rand, file File) (served int) {
	w.NoteRead(file.Inode, extentOf(file, 0))
	for i := range file.Layout.Extents {
		extent, began := extentOf(file, i), time.Now()
		if random.IntN(2) == 0 {
			start := random.Uint64N(extent.Length)
			extent = extent.Slice(start, start+1+random.Uint64N(extent.Length-start))
		}
		if w.readExtent(extent) {
			served++
		}
		if time.Since(began) > patience {
			w.t.Fatalf("a read waited for %v", time.Since(began))
		}
	}
	return served
}
