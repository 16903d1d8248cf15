package namespace

import (
	"bytes"
	"flag"
	"fmt"
	"testing"
	"time"

	"dfs/rpc"
)

var benchFiles = flag.Int("files", 1_000_000, "how many files the benchmarks' namespace has")

// filler writes one-block files, a thousand to a directory three levels down, with
// no more overhead than a server has.
type filler struct {
	*user
	dir   uint64
	count int
}

func newFiller(tb testing.TB, files int) *filler {
	c := newCluster(tb)
	c.login(0).ok(chmod("/", 0o777))
	f := &filler{user: c.login(1000)}
	for range files {
		f.add()
	}
	return f
}

func filePath(i int) (dir, name string) {
	return fmt.Sprintf("/data/%d/%d", i/100_000, i/1000), fmt.Sprintf("%08x.dat", uint32(ownerHash(uint32(i))&^0x3ff)|uint32(i%1000))
}

func (f *filler) send(request *rpc.Request) *rpc.Reply {
	f.lastRequest++
	f.now += 700_001
	request.Id, request.Caller = f.lastRequest, f.caller
	edit := &rpc.ClientEdit{Session: f.session, Floor: request.Id, Request: request}
	reply := f.Apply(f.Index()+1, &rpc.Edit{Time: f.now, Op: &rpc.Edit_Client{Client: edit}})
	f.TakeChanges()
	if reply.Error != nil {
		f.Fatal(reply.Error)
	}
	return reply
}

func (f *filler) add() {
	dir, name := filePath(f.count)
	f.count++
	if f.count%1000 == 1 {
		f.dir = f.ok(mkdir(dir, 0o755)).Attr.Inode
	}
	create := &rpc.Create{Ref: &rpc.Ref{Inode: f.dir, Path: []byte(name)}, Mode: 0o644, Lease: true}
	made := f.send(&rpc.Request{Op: &rpc.Request_Create{Create: create}})
	f.send(&rpc.Request{Op: &rpc.Request_Commit{Commit: appended(made.Attr, made.Grant, 8000)}})
}

func (f *filler) memory() (total float64) {
	for _, table := range f.tables {
		total += float64(table.Bytes())
	}
	return total
}

func BenchmarkCreateAndCommit(b *testing.B) {
	f := newFiller(b, 0)
	for b.Loop() {
		f.add()
	}
}

func BenchmarkLargeTree(b *testing.B) {
	f := newFiller(b, *benchFiles)
	randomFile := func(i int) string {
		dir, name := filePath(int(ownerHash(uint32(i)) % uint64(*benchFiles)))
		return dir + "/" + name
	}
	b.Run("Load", func(b *testing.B) {
		image := f.image()
		b.SetBytes(int64(len(image)))
		for b.Loop() {
			if _, err := Read(bytes.NewReader(image)); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(f.memory()/float64(*benchFiles), "B/file")
	})
	b.Run("Stat", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			f.Query(&rpc.Request{Caller: f.caller, Op: &rpc.Request_Stat{Stat: stat(randomFile(i))}})
		}
	})
	b.Run("RenameTree", func(b *testing.B) {
		f.ok(mkdir("/other", 0o755))
		for b.Loop() {
			f.ok(mv("/data", "/other/data"))
			f.ok(mv("/other/data", "/data"))
		}
	})
	b.Run("HundredSnapshotsOfHundredChanges", func(b *testing.B) {
		for b.Loop() {
			u := f.fork()
			for i := range 100 * 100 {
				if i%100 == 0 {
					u.ok(snap("/data", fmt.Sprint(i)))
				}
				u.ok(chmod(randomFile(i), 0o600))
			}
			u.restart()
			b.ReportMetric(100*(u.memory()/f.memory()-1), "%grown")
		}
	})
	b.Run("TakeAndDeleteSnapshot", func(b *testing.B) {
		for u := f.fork(); b.Loop(); {
			u.ok(snap("/data", "s"))
			u.ok(unsnap("/data", "s"))
		}
	})
	b.Run("Purge", func(b *testing.B) {
		for b.Loop() {
			u, start := f.fork(), time.Now()
			u.ok(destroy("/data"))
			u.observe = func(*rpc.Edit) { u.TakeChanges() }
			edits := u.finishMaintenance()
			b.ReportMetric(float64(time.Since(start).Microseconds())/float64(edits+1), "µs/edit")
		}
	})
}

// fork returns a filler of a copy of the namespace.
func (f *filler) fork() *filler {
	c := *f.cluster
	c.State = f.Clone()
	return &filler{user: &user{&c, f.session, f.caller}}
}

func BenchmarkRemoveToTrash(b *testing.B) {
	f := newFiller(b, b.N)
	b.ResetTimer()
	for i := range b.N {
		dir, name := filePath(i)
		f.send(&rpc.Request{Op: &rpc.Request_Remove{Remove: rm(dir + "/" + name)}})
	}
}

func BenchmarkAppendToFileOfManyBlocks(b *testing.B) {
	f := newFiller(b, 0)
	f.write("/big", 1)
	for range 100_000 {
		f.grow("/big", usualBlockSize)
	}
	for b.Loop() {
		f.grow("/big", usualBlockSize)
		f.TakeChanges()
	}
}

// BenchmarkScatteredCommit is the dearest edit: as many splices as a commit takes,
// each in a branch of its own.
func BenchmarkScatteredCommit(b *testing.B) {
	const splices = rpc.MaxSplices
	f := newFiller(b, 0)
	made := f.ok(&rpc.Create{Ref: at("f"), Lease: true})
	commit := func(first, count, stride int) *rpc.Commit {
		c := &rpc.Commit{Inode: made.Attr.Inode, Blocks: []*rpc.BlockUpdate{{Block: made.Grant.Block, Length: 4096}}}
		for i := range count {
			e := &rpc.Extent{Offset: uint64(first+i*stride) * 4096, Length: 4096, Block: made.Grant.Block}
			c.Splices = append(c.Splices, &rpc.Splice{Start: e.Offset, End: e.End(), Extents: []*rpc.Extent{e}})
		}
		return c
	}
	for i := range maxFanout {
		f.ok(commit(i*splices, splices, 1))
	}
	for scattered := commit(1, splices, maxFanout); b.Loop(); {
		f.ok(scattered)
	}
}
