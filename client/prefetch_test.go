package client_test

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"dfs/client"
	"dfs/client/internal/prefetch"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// smallFiles is one directory, and a reader that knows its layouts as they were when it was made.
type smallFiles struct {
	*cluster
	files    []prefetch.File
	contents [][]byte
	reader   *client.Client
	stats    func() prefetch.Stats
}

func newSmallFiles(t *testing.T, count int) *smallFiles {
	s := &smallFiles{cluster: newCluster(t, 3)}
	for i := range count {
		data := randomBytes(uint64(i), 2*rpc.ChunkSize+i*3001)
		check(t, s.admin.WriteFile(ctx, s.name(i), data, 0o644))
		reply := must(s.admin.Do(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: client.PathRef(s.name(i)), Access: 4}}}))
		s.files, s.contents = append(s.files, prefetch.File{Inode: reply.Attr.Inode, Directory: 1, Layout: reply.Layout}), append(s.contents, data)
	}
	s.reader = s.client(0)
	s.stats = s.reader.UseNeighbours(s)
	return s
}

func (s *smallFiles) name(i int) string       { return fmt.Sprintf("/%02d", i) }
func (s *smallFiles) Directory(uint64) uint64 { return 1 }

func (s *smallFiles) Neighbours(inode uint64, limit int, _ bool) []prefetch.File {
	i := slices.IndexFunc(s.files, func(file prefetch.File) bool { return file.Inode == inode })
	others := slices.Concat(s.files[i+1:], s.files[:i])
	return others[:min(len(others), limit)]
}

func (s *smallFiles) read(from, to int) {
	for i := from; i < to; i++ {
		same(s.t, must(s.reader.ReadFile(ctx, s.name(i))), s.contents[i])
	}
}

// awaitFetched waits until the files from one on have arrived.
func (s *smallFiles) awaitFetched(from int) {
	eventually(s.t, "the neighbours", func() bool { return s.stats().Fetched == uint64(len(slices.Concat(s.contents[from:]...))) })
}

func TestFetchedNeighboursNeedNoDatanode(t *testing.T) {
	t.Parallel()
	s := newSmallFiles(t, 12)
	s.read(0, 2)
	s.awaitFetched(2)
	for _, name := range []string{"dn1", "dn2", "dn3"} {
		s.cut(name)
	}
	s.read(2, 11)
	f := must(s.reader.Open(ctx, s.name(11)))
	defer f.Close()
	same(t, must(io.ReadAll(iotest.HalfReader(f))), s.contents[11]) // in pieces, which would start read-ahead
	if stats := s.stats(); stats.Hits != 10 || stats.Misses != 2 || stats.Unused != 0 || s.reader.MemoryUsed() != 0 {
		t.Fatalf("got %+v, with %d bytes held", stats, s.reader.MemoryUsed())
	}
}

func TestAFileThatChangedAfterItWasFetchedIsReadAsItIsNow(t *testing.T) {
	t.Parallel()
	s := newSmallFiles(t, 4)
	s.read(0, 2)
	s.awaitFetched(2)
	s.contents[2] = randomBytes(99, len(s.contents[2]))
	check(t, s.admin.WriteFile(ctx, s.name(2), s.contents[2], 0o644))
	s.read(2, 4)
}

func TestABadReplicaInABatchIsReportedAndReadFromAnother(t *testing.T) {
	t.Parallel()
	s := newSmallFiles(t, 6)
	for _, file := range s.files { // so that one batch has them all
		location := file.Layout.Locations[0]
		location.Holders = slices.DeleteFunc(location.Holders, func(holder *rpc.Holder) bool { return holder.Node.Name != "dn1" })
	}
	s.corrupt("dn1", s.contents[2][5000:5032])
	s.read(0, 2)
	s.awaitFetched(3)
	if !s.warned.Load() {
		t.Fatal("the corrupt replica was not reported")
	}
	s.read(2, 6)
	if stats := s.stats(); stats.Hits != 3 {
		t.Fatalf("got %+v", stats)
	}
}

func TestReadsGoOnWhileABatchHangs(t *testing.T) {
	t.Parallel()
	s := newSmallFiles(t, 8)
	s.hang(s.files[2].Layout.Locations[0].Holders[0].Node.Name, faultdisk.Read)
	s.read(0, 8)
}

func TestDelegatedDirectoriesSupplyTheNeighbours(t *testing.T) {
	t.Parallel()
	s := newSmallFiles(t, 12)
	eventually(t, "a new client to read fetched files", func() bool { // a delegation may lapse on a busy machine
		s.reader = must(client.Connect(ctx, client.Config{Namenodes: s.namenodes, Delegations: true}))
		defer s.reader.Close()
		s.read(0, 12)
		return s.reader.CacheStats().Prefetch.Hits == 10
	})
}
