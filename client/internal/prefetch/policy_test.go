package prefetch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func shuffled(files []File) []File {
	files = slices.Clone(files)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	return files
}

func everyNth(files []File, n int) (some []File) {
	for chunk := range slices.Chunk(files, n) {
		some = append(some, chunk[0])
	}
	return some
}

func TestReadingEveryFile(t *testing.T) {
	for _, c := range []struct {
		directories, files int
		shuffle            bool
		misses, requests   int
		listed             int // for each file that is read
	}{
		{8, 100, false, 9, 50, 2},
		{8, 100, true, 40, 100, 2},
		{1, 50_000, false, 2, 1700, 3},
		{400, 5, false, 401, 1600, 1}, // grep -r: only the first file of each directory
		{400, 5, true, 750, 1600, 1},
		{50, 100, true, 650, 700, 4},
		{1, 5000, true, 650, 700, 8},
	} {
		t.Run(fmt.Sprintf("%d of %d, shuffled %v", c.directories, c.files, c.shuffle), func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				w.addDirectories(c.directories, c.files)
				order := w.files
				if c.shuffle {
					order = shuffled(order)
				}
				w.atMost("misses", w.read(order...), c.misses)
				w.atMost("requests", int(w.requests.Load()), c.requests)
				w.atMost("files listed", w.listed, c.listed*len(order))
				w.atMost("unused bytes", int(w.Stats().Unused), 0)
				w.atMost("bytes held", int(w.budget.Used()), 0)
			})
		})
	}
}

func TestAShuffledDirectoryOfEightTimesTheCacheStillGains(t *testing.T) {
	inWorld(t, 16<<20, func(w *world) {
		w.addDirectories(1, 3000)
		w.atMost("misses", w.read(shuffled(w.files)...), 2100)
		w.atMost("unused bytes", int(w.Stats().Unused), int(w.Stats().Fetched/2))
	})
}

func TestOneFileOfADirectoryFetchesNothing(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.addDirectories(50, 10)
		for _, file := range everyNth(w.files, 10) {
			w.read(file, file, file, file, file)
		}
		w.atMost("requests", int(w.requests.Load()), 0)
	})
}

func TestASecondPassIsFetchedToo(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.addDirectories(1, 1000)
		w.read(w.files...)
		w.atMost("misses", w.read(w.files...), 5)
	})
}

func TestSkippedFilesDoNotFillTheCache(t *testing.T) {
	inWorld(t, 16<<20, func(w *world) {
		w.addDirectories(1, 10_000)
		w.atMost("misses", w.read(everyNth(w.files, 2)...), 100)
	})
}

func TestUnusedFetchingStopsAndUsefulFetchingStartsAgain(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.addDirectories(1, 100_000)
		wasteful := everyNth(w.files, 300)
		w.read(wasteful[:100]...)
		w.atMost("bytes fetched at first", int(w.Stats().Fetched), maxCredit)
		before := w.Stats().Fetched
		w.read(wasteful[100:]...)
		w.atMost("bytes fetched later", int(w.Stats().Fetched-before), 2*minBatch)

		w.addDirectories(1, 2000)
		w.atMost("misses", w.read(w.directories[1]...), 300)
	})
}

func TestFirstFilesStopFetchingWhenItNoLongerPays(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.addDirectories(200, 10)
		w.read(w.files[:100]...)
		time.Sleep(roundTrip)
		before := w.requests.Load()
		w.read(everyNth(w.files[100:], 10)...)
		w.atMost("requests", int(w.requests.Load()-before), 12*len(locations))
	})
}
