package compaction

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/require"
	"dfs/internal/settings"
	"dfs/nn/leader"
	"dfs/nn/memlog"
	"dfs/nn/namespace"
	"dfs/nn/repair"
	"dfs/nn/replicated"
	"dfs/rpc"
	"dfs/rpc/crc"
)

const (
	session  = 1
	fileSize = 2 << 20
)

// world is a real namespace, with blocks in memory and one file that a writer keeps leased. It is
// the compactor's Log and Blocks, so that it can do something at random between any two steps.
type world struct {
	t      *testing.T
	random *rand.Rand
	log    *memlog.Log
	blocks map[uint64][]byte
	proven map[uint64]bool
	free   uint64

	file     uint64
	want     []byte
	frozen   map[string][]byte // the contents of clones and snapshots, by path
	requests uint64

	meddle          func() // runs before each step of the compactor
	written, copied int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), log: memlog.New(t), meddle: func() {}, free: 1 << 40,
		blocks: map[uint64][]byte{}, proven: map[uint64]bool{}, frozen: map[string][]byte{}, want: make([]byte, fileSize),
	}
	require.OK(t, w.log.Term.Commit(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: &rpc.RaiseLevel{Level: 2, Defaults: settings.Defaults()}}}))
	w.do(&rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}})
	w.file = w.do(&rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{Ref: at("/f"), Mode: 0o644, BlockSize: 1 << 20}}}).Attr.Inode
	require.OK(t, w.compactor().prepare())
	return w
}

func at(path string) *rpc.Ref { return &rpc.Ref{Path: []byte(path)} }

func (w *world) compactor() *Compactor {
	return New(Config{
		Log: w, State: w.log.State, Blocks: w, Allowed: func() bool { return true }, Now: time.Now,
		Metrics: NewMetrics(), Logger: slog.New(slog.DiscardHandler),
	})
}

func (w *world) do(request *rpc.Request) (reply *rpc.Reply) {
	w.t.Helper()
	w.requests++
	request.Id, request.Caller = w.requests, &rpc.Caller{Admin: true}
	edit := &rpc.Edit{Time: time.Now().UnixNano(), Op: &rpc.Edit_Client{Client: &rpc.ClientEdit{Session: session, Floor: request.Id, Request: request}}}
	w.log.State.Update(func(s replicated.Writer) { reply = s.Apply(s.Namespace().Index()+1, edit) })
	require.OK(w.t, reply.Error.Err())
	return reply
}

func (w *world) Commit(edits ...*rpc.Edit) error {
	w.meddle()
	for _, edit := range edits {
		for _, move := range edit.GetMoveExtents().GetMoves() {
			if !w.proven[move.ToBlock] {
				w.t.Fatalf("an extent moves to block %x, which is not proven", move.ToBlock)
			}
		}
	}
	return w.log.Term.Commit(edits...)
}

func (w *world) Assemble(block uint64, parts []namespace.Extent) ([]string, <-chan error, error) {
	w.meddle()
	for _, part := range parts {
		data := w.bytesOf(part.Block, part.BlockOffset, part.Length, part.CRC)
		w.blocks[block], w.copied = append(w.blocks[block], data...), w.copied+len(data)
	}
	outcome := make(chan error, 1)
	outcome <- nil
	return nil, outcome, nil
}

// IsProven says no when it is first asked.
func (w *world) IsProven(block uint64, _ bool) bool {
	_, asked := w.proven[block]
	w.proven[block] = asked
	return asked
}

func (w *world) Space() *rpc.Space { return &rpc.Space{FreeBytes: w.free} }

func (w *world) bytesOf(block, offset, length uint64, sum uint32) []byte {
	w.t.Helper()
	data := w.blocks[block][offset : offset+length]
	if _, liveness := w.log.State.Block(block); liveness != namespace.Live || crc.Sum(data) != sum {
		w.t.Fatalf("block %x has liveness %d, or not the bytes of its extent", block, liveness)
	}
	return data
}

// write overwrites a random range, or fills it, as a client would.
func (w *world) write(length int) {
	leased := w.do(&rpc.Request{Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: w.file, Block: rpc.Lease_TAIL}}})
	start, grant := uint64(w.random.IntN(fileSize-length+1)), leased.Grant
	end := start + uint64(length)
	_, _ = rand.NewChaCha8([32]byte{byte(w.requests), byte(w.requests >> 8)}).Read(w.want[start:end]) // it never fails
	w.blocks[grant.Block], w.written = append(w.blocks[grant.Block], w.want[start:end]...), w.written+length

	splice := &rpc.Splice{Start: start, End: end}
	add := func(from, to, block, blockOffset uint64) {
		splice.Extents = append(splice.Extents, &rpc.Extent{Offset: from, Length: to - from, Block: block, BlockOffset: blockOffset, Crc: crc.Sum(w.want[from:to])})
		splice.Start, splice.End = min(splice.Start, from), max(splice.End, to)
	}
	if old := w.extentAcross(start); old.Length > 0 {
		add(old.Offset, start, old.Block, old.BlockOffset)
	}
	add(start, end, grant.Block, grant.Offset)
	if old := w.extentAcross(end); old.Length > 0 {
		add(end, old.End(), old.Block, old.BlockOffset+end-old.Offset)
	}
	w.do(&rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{
		Inode: w.file, Version: &leased.Attr.Version, Splices: []*rpc.Splice{splice}, Size: new(uint64(fileSize)),
		Blocks: []*rpc.BlockUpdate{{Block: grant.Block, Length: grant.Offset + uint64(length), Next: rpc.BlockUpdate_CLOSE}},
	}}})
}

func (w *world) extentAcross(offset uint64) namespace.Extent {
	for extent := range w.log.State.Frozen().ExtentsOf(w.file, offset) {
		if extent.Offset < offset {
			return extent
		}
		break
	}
	return namespace.Extent{}
}

func (w *world) writeAny() { w.write(1 + w.random.IntN(1<<w.random.IntN(20))) }

// share makes a clone or a snapshot, or deletes all of them.
func (w *world) share() {
	name := fmt.Sprint("n", w.requests)
	switch w.random.IntN(3) {
	case 0:
		w.do(&rpc.Request{Op: &rpc.Request_Clone{Clone: &rpc.Clone{From: at("/f"), To: at("/" + name)}}})
		w.frozen["/"+name] = bytes.Clone(w.want)
	case 1:
		w.do(&rpc.Request{Op: &rpc.Request_CreateSnapshot{CreateSnapshot: &rpc.CreateSnapshot{Ref: at("/"), Name: []byte(name)}}})
		w.frozen["/.snapshot/"+name+"/f"] = bytes.Clone(w.want)
	default:
		w.unshare()
	}
}

func (w *world) unshare() {
	for _, path := range slices.Sorted(maps.Keys(w.frozen)) {
		if parts := strings.Split(path, "/"); len(parts) > 2 {
			w.do(&rpc.Request{Op: &rpc.Request_DeleteSnapshot{DeleteSnapshot: &rpc.DeleteSnapshot{Ref: at("/"), Name: []byte(parts[2])}}})
		} else {
			w.do(&rpc.Request{Op: &rpc.Request_Remove{Remove: &rpc.Remove{Ref: at(path), SkipTrash: true}}})
		}
	}
	clear(w.frozen)
	for replicated.View(w.log.State, func(s *namespace.State) bool { return s.MaintenanceDue(0) }) {
		require.OK(w.t, w.log.Term.Commit(&rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}}))
	}
}

// check compares a file with its model, and returns how many breaks it has.
func (w *world) check(path string, want []byte) (breaks int) {
	attr := w.log.State.Query(&rpc.Request{Caller: &rpc.Caller{Admin: true}, Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: at(path)}}}).Attr
	got, end := make([]byte, fileSize), uint64(fileSize)
	for e := range w.log.State.Extents(attr) {
		copy(got[e.Offset:], w.bytesOf(e.Block, e.BlockOffset, e.Length, e.Crc))
		if e.Offset == end {
			breaks++
		}
		end = e.End()
	}
	if !bytes.Equal(got, want) {
		w.t.Fatalf("%s does not hold what was written", path)
	}
	return breaks
}

// held returns the bytes of the live blocks, and forgets the others.
func (w *world) held() (total uint64) {
	for id := range w.blocks {
		if block, liveness := w.log.State.Block(id); liveness == namespace.Live {
			total += block.Length
		} else {
			delete(w.blocks, id)
		}
	}
	return total
}

// sweep does what a new leader would, one file at a time.
func (w *world) sweep() {
	c := w.compactor()
	require.OK(w.t, c.prepare())
	for _, listing := range []namespace.Listing{namespace.Changed, namespace.Shared} {
		found := c.examine(c.page(listing, 0), listing)
		c.settle(found.settled)
		for _, file := range found.due {
			if err := c.compact(context.Background(), file); err != nil && !slices.Contains(expectedFailures, rpc.CodeOf(err)) {
				w.t.Fatal(err)
			}
		}
	}
}

// dyingLog loses the lead after some commits.
type dyingLog struct {
	Log
	left int
}

func (l *dyingLog) Commit(edits ...*rpc.Edit) error {
	l.left--
	if l.left < 0 {
		return leader.ErrNotLeader
	}
	return l.Log.Commit(edits...)
}

func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *world)) {
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, seed)) })
		})
	}
}

func TestNoOrderOfWritesSharingAndFailoversLosesOrLeaksBytes(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, w *world) {
		meddle := func() {
			switch n := w.random.IntN(20); {
			case n == 0:
				w.share()
			case n < 12:
				w.writeAny()
			}
		}
		for range 12 {
			for range 60 {
				w.writeAny()
			}
			time.Sleep(time.Minute)
			w.meddle = meddle
			dying := w.compactor()
			dying.Log = &dyingLog{w, w.random.IntN(6)}
			_ = dying.compact(context.Background(), w.file)
			time.Sleep(time.Minute)
			w.sweep()

			w.meddle = func() {}
			w.share()
			time.Sleep(time.Minute)
			before := w.held()
			w.sweep()
			if after := w.held(); after > before {
				t.Fatalf("compaction took the blocks from %d to %d bytes", before, after)
			}
			w.check("/f", w.want)
			for path, want := range w.frozen {
				w.check(path, want)
			}
		}

		w.unshare()
		for range 3 {
			w.sweep()
		}
		if held, breaks := w.held(), w.check("/f", w.want); held > 2*fileSize+namespace.TolerableDead || breaks > tolerableBreaks+fileSize/namespace.TolerableExtent {
			t.Errorf("the file ends with %d bytes in its blocks, and %d breaks", held, breaks)
		}
		state := w.log.State.Frozen()
		for listing := range namespace.Compacting + 1 {
			if files := slices.Collect(state.Listed(listing, 0)); len(files) > 0 {
				t.Errorf("listing %d still has %v", listing, files)
			}
		}
		if used := len(state.BlocksOf(w.file)); uint64(used) != state.BlockCount() {
			t.Errorf("the file uses %d of %d blocks", used, state.BlockCount())
		}
	})
}

func TestABusyFileIsBoundedAndCopiesLessThanIsWritten(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, w *world) {
		w.meddle = func() { w.write(4096) }
		for range 40 {
			for range 30 {
				w.write(64 << 10)
			}
			w.sweep()
			if held := w.held(); held > 2*fileSize+busyDead+1<<20 {
				t.Fatalf("the blocks hold %d bytes", held)
			}
		}
		w.check("/f", w.want)
		if w.copied > w.written {
			t.Errorf("%d bytes were copied for %d that were written", w.copied, w.written)
		}
	})
}

func TestAWriterThatHadAConflictCommitsBeforeMoreIsMoved(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, w *world) {
		for range 1500 {
			w.write(2000)
		}
		time.Sleep(time.Minute)
		c, turns, lastTurn := w.compactor(), 0, time.Time{}
		c.schedule.claim(w.file)
		w.log.Applied = func(edit *rpc.Edit) {
			if edit.GetMoveExtents() == nil || time.Now().Equal(lastTurn) {
				return
			}
			if turns > 0 && time.Since(lastTurn) < writerPatience {
				t.Errorf("more was moved after %v", time.Since(lastTurn))
			}
			turns, lastTurn = turns+1, time.Now()
			c.NoteConflict(w.file)
		}
		require.OK(t, c.compact(context.Background(), w.file))
		if turns < 2 {
			t.Errorf("the extents were moved in %d turns, with no wait between", turns)
		}
	})
}

func TestAFileInMoreBlocksThanAStageReadsIsJoinedInOneRun(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, w *world) {
		w.write(fileSize)
		for range 2 * namespace.MaxSources {
			w.write(100)
		}
		if blocks := w.log.State.BlockCount(); blocks <= namespace.MaxSources {
			t.Fatalf("the file is in only %d blocks", blocks)
		}
		time.Sleep(time.Minute)
		require.OK(t, w.compactor().compact(context.Background(), w.file))
		if held, breaks := w.held(), w.check("/f", w.want); held != fileSize || breaks > tolerableBreaks {
			t.Errorf("the file ends with %d bytes in its blocks, and %d breaks", held, breaks)
		}
	})
}

func TestAFullClusterEmptiesBlocksALittleAtATime(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, w *world) {
		w.free = 0
		for range 200 {
			w.write(100 << 10)
		}
		time.Sleep(time.Minute)
		before := w.held()
		w.sweep()
		if after := w.held(); after >= before || w.copied > repair.SmallAssembly {
			t.Errorf("copying %d bytes took the blocks from %d to %d", w.copied, before, after)
		}
		w.check("/f", w.want)
	})
}
