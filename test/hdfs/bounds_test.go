package hdfs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"dfs/gateway/hdfs/wire"
	"dfs/internal/require"
)

// tooManyWriters has a program that never closes its files.
func (s site) tooManyWriters(t *testing.T) {
	const leaker, most, atOnce = 7003, 8192, 256
	s.Shell("mkdir -m 777 $M/many")
	p, other := connect(t, s.second, leaker, ""), connect(t, s.second, alice, "")
	p.write("/many/kept", "old")
	first := p.create("/many/0")
	for i := 1; i < most; {
		sent := 0
		for ; i < most && sent < atOnce; i, sent = i+1, sent+1 {
			p.send(p.frame("create", p.creation(fmt.Sprint("/many/", i), 1)))
		}
		for range sent {
			require.OK(t, p.receive(new(wire.Empty)))
		}
		p.do("renewLease", &wire.RenewLeaseRequest{Writer: &p.name})
	}
	fails(t, p.try("create", p.creation("/many/kept", 3)), "open for writing")
	equal(t, "after a refused overwrite", p.read("/many/kept"), "old")
	other.write("/many/other", "fine")
	require.OK(t, first.complete())
	p.write("/many/again", "fine")

	other.name = strings.Repeat("n", 600)
	fails(t, other.try("create", other.creation("/many/other", 3)), "512 bytes")
	equal(t, "after a bad name", other.read("/many/other"), "fine")
}

// largeAnswers asks at once for three answers, of which one user's share of memory holds only one.
func (s site) largeAnswers(t *testing.T) {
	const reader, blocks = 7004, 70000
	s.Shell(fmt.Sprintf("mkdir $M/large; cd $M/large; setfattr -n user.dfs.block_size -v 1m .; truncate -s %dM fits; truncate -s 1T huge", blocks))
	p := connect(t, s.second, reader, "")
	whole := func(path string) *wire.LocateRequest {
		return &wire.LocateRequest{Path: &path, Length: new(uint64(1 << 62))}
	}
	fails(t, p.try("getBlockLocations", whole("/large/huge")), "more memory")
	for range 3 {
		p.send(p.frame("getBlockLocations", whole("/large/fits")))
	}
	for range 3 {
		var length uint32
		require.OK(t, binary.Read(p.in, binary.BigEndian, &length))
		_, err := p.in.Discard(int(length))
		require.OK(t, err)
		if length < 50*blocks {
			t.Errorf("an answer of %d bytes cannot describe %d blocks", length, blocks)
		}
	}
}

// burst sends more calls than a user may have begun, each of which needs more memory for its answer.
func (s site) burst(t *testing.T) {
	const reader, calls = 7005, 1500
	s.Shell("mkdir $M/burst; cd $M/burst; setfattr -n user.dfs.block_size -v 1m .; truncate -s 200M f")
	p := connect(t, s.second, reader, "")
	frame, err := p.frame("getBlockLocations", &wire.LocateRequest{Path: new("/burst/f"), Length: new(uint64(1 << 62))})
	require.OK(t, err)
	s.Pause("nn1")
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() { _, _ = p.Write(bytes.Repeat(frame, calls)) }) // if it fails, answers are missing
	time.Sleep(300 * time.Millisecond)                                // for the calls to pile up
	s.Resume("nn1")
	for range calls {
		require.OK(t, p.receive(new(wire.Empty)))
	}
}

func (s site) pagesOfLargeFiles(t *testing.T) {
	s.Shell("mkdir $M/pages; cd $M/pages; setfattr -n user.dfs.block_size -v 1m .; seq 40 | xargs truncate -s 4G")
	p, files := connect(t, s.second, root, "root"), 0
	for request, more := (&wire.ListRequest{Path: new("/pages"), WithBlocks: new(true)}), true; more; {
		page := call(p, "getListing", request, new(wire.ListReply)).Page
		for _, entry := range page.Entries {
			equal(t, "blocks", len(entry.Blocks.Blocks), 4096)
			files, request.After = files+1, entry.Name
		}
		more = page.GetRemaining() > 0
	}
	equal(t, "files", files, 40)

	s.Shell("cd $M/pages; truncate -s 1T private; chmod 600 private")
	rest := &wire.ListRequest{Path: new("/pages"), After: []byte("9"), WithBlocks: new(true)}
	listed := call(connect(t, s.second, alice, ""), "getListing", rest, new(wire.ListReply)).Page.Entries
	equal(t, "a file that the user may not read", listed[0].GetLength(), 1<<40)
}
