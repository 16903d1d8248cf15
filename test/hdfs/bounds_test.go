package hdfs

import (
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
