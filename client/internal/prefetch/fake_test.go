package prefetch

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"dfs/client/internal/extents"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

const roundTrip = time.Millisecond

// world is a cache with fake directories and datanodes. It runs on synctest's clock.
type world struct {
	*Cache
	t           *testing.T
	budget      *memory.Budget
	directories [][]File
	files       []File // in name order; a file's inode is its index + 1
	places      []place
	buffer      []byte // the reader's
	listed      int    // files that Neighbours has returned
	requests    atomic.Int64
	// fault, if set, says how much longer a range takes, and whether it then fails.
	fault func(block uint64) (delay time.Duration, fails bool)
}

type place struct{ directory, index int }

// inWorld runs a test, and checks that the cache then holds no memory.
func inWorld(t *testing.T, limit int64, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		w := &world{t: t, budget: memory.NewBudget(limit)}
		w.Cache = New(ctx, Config{Neighbours: w, Datanodes: w, Memory: w.budget, Spawn: running.Go})
		defer func() {
			stop()
			running.Wait()
			if w.budget.Used() != 0 || w.store.cost != 0 || w.store.arrived != 0 || w.Cache.requests != 0 {
				t.Errorf("a closed cache holds %d bytes, and counts %d", w.budget.Used(), w.store.cost)
			}
		}()
		test(w)
	})
}

// addDirectories adds files of 1 to 16 KB, each in a block of its own.
func (w *world) addDirectories(directories, files int) {
	for range directories {
		w.directories = append(w.directories, nil)
		for range files {
			block := uint64(len(w.files) + 1)
			w.addFile(&rpc.Extent{Block: block, Length: 1000 + block*7919%15000})
		}
	}
}

var locations = func() (each [4]*rpc.Location) {
	for i := range each {
		each[i] = &rpc.Location{Holders: []*rpc.Holder{{Node: &rpc.Datanode{Name: fmt.Sprint("dn", i)}}}}
	}
	return each
}()

// addFile adds a file to the last directory.
func (w *world) addFile(list ...*rpc.Extent) {
	file, last := File{Inode: uint64(len(w.files) + 1), Layout: &rpc.Layout{Extents: list}}, len(w.directories)-1
	file.Directory = uint64(last + 1)
	for _, extent := range list {
		file.Layout.Locations = append(file.Layout.Locations, locations[extent.Block%4])
	}
	w.places = append(w.places, place{last, len(w.directories[last])})
	w.files, w.directories[last] = append(w.files, file), append(w.directories[last], file)
}

func (w *world) Directory(inode uint64) uint64 { return uint64(w.places[inode-1].directory + 1) }

func (w *world) Neighbours(inode uint64, limit int, _ bool) []File {
	at := w.places[inode-1]
	after, before := w.directories[at.directory][at.index+1:], w.directories[at.directory][:at.index]
	after = after[:min(len(after), limit)]
	files := slices.Concat(after, before[:min(len(before), limit-len(after))])
	w.listed += len(files)
	return files
}

func (w *world) RangeHolder(_ uint64, location *rpc.Location) *rpc.Datanode {
	return location.Holders[0].Node
}

func (w *world) ReadRanges(ctx context.Context, _ *rpc.Datanode, ranges []*rpc.BlockRange, receive func(int, []byte)) {
	w.requests.Add(1)
	if err := rpc.CheckRanges(ranges, rpc.MaxRangeBytes); err != nil {
		w.t.Error(err)
	}
	time.Sleep(roundTrip)
	for i, r := range ranges {
		if w.fault != nil {
			delay, fails := w.fault(r.Block)
			select {
			case <-time.After(delay):
			case <-ctx.Done():
				return
			}
			if fails {
				continue
			}
		}
		receive(i, bytesOf(r.Block, r.Offset, r.Length))
	}
}

var noise = func() []byte {
	data := make([]byte, 1<<20)
	for i := range data {
		data[i] = byte(uint32(i) * 2654435761 >> 13)
	}
	return data
}()

// bytesOf is the model: what every datanode has in a block.
func bytesOf(block, offset, length uint64) []byte { return noise[block*31%(1<<19)+offset:][:length] }

func extentOf(file File, i int) extents.Extent {
	e := file.Layout.Extents[i]
	return extents.Extent{Length: e.Length, Block: e.Block, BlockOffset: e.BlockOffset, Location: file.Layout.Locations[i]}
}

// readExtent says whether the cache served an extent, and fails the test if it gave wrong bytes.
func (w *world) readExtent(extent extents.Extent) bool {
	w.buffer = slices.Grow(w.buffer[:0], int(extent.Length))
	p := w.buffer[:extent.Length]
	clear(p)
	served := w.Read(w.t.Context(), extent, p)
	if served && !bytes.Equal(p, bytesOf(extent.Block, extent.BlockOffset, extent.Length)) {
		w.t.Fatalf("got wrong bytes for %+v", extent)
	}
	return served
}

// read reads files as a program would, and returns how many it had to ask the datanodes for.
func (w *world) read(files ...File) (misses int) {
	for _, file := range files {
		w.NoteRead(file.Inode, extentOf(file, 0))
		if !w.readExtent(extentOf(file, 0)) {
			misses++
			time.Sleep(roundTrip)
		}
		time.Sleep(roundTrip / 10)
	}
	return misses
}

func (w *world) atMost(what string, got, most int) {
	w.t.Helper()
	if got > most {
		w.t.Errorf("%s: got %d, want at most %d", what, got, most)
	}
}
