package hdfs

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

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
