package replicated

import (
	"bytes"
	"strings"
	"testing"

	"dfs/rpc"
)

func TestAnImageCarriesTheWayBack(t *testing.T) {
	s := New()
	w := Writer{s}
	w.Apply(1, &rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: &rpc.NewEpoch{Epoch: 1, Cluster: "c"}}})
	write := func() []byte {
		var written bytes.Buffer
		if n, err := s.Image().WriteTo(&written); err != nil || int(n) != written.Len() {
			t.Fatalf("wrote %d of %d bytes: %v", n, written.Len(), err)
		}
		return written.Bytes()
	}
	plain := write()
	w.Apply(2, &rpc.Edit{Time: 0x0102, Op: &rpc.Edit_KeepBlocks{KeepBlocks: &rpc.KeepBlocks{Keep: true}}})
	w.Apply(3, &rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}})
	during := write()
	at := bytes.Index(during, []byte("dfsupgrd\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01\x02dfsspace"))
	if at < 0 {
		t.Fatalf("the format has changed: %q", during)
	}

	if read, err := ReadImage(bytes.NewReader(plain)); err != nil || read.upgrade != nil {
		t.Errorf("a plain image gave %+v, %v", read, err)
	}
	if read, err := ReadImage(bytes.NewReader(during)); err != nil || read.state.Index() != 3 || read.upgrade.before.Index() != 2 {
		t.Errorf("an image of an upgrade gave %+v, %v", read, err)
	}
	for end := at + 1; end < len(during); end++ {
		if _, err := ReadImage(bytes.NewReader(during[:end])); err == nil {
			t.Fatalf("an image cut at byte %d of %d was read", end, len(during))
		}
	}
	during[at+11]++
	if _, err := ReadImage(bytes.NewReader(during)); err == nil || !strings.Contains(err.Error(), "newer dfs") {
		t.Errorf("a newer version gave %v", err)
	}
}
