package rpc

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

func withUnknownField[M proto.Message](message M) M {
	message.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	return message
}

func commitOf(extent *Extent) *Request {
	return &Request{Id: 1, Caller: &Caller{Uid: 1, Groups: []uint32{1, 2}}, Op: &Request_Commit{Commit: &Commit{
		Inode: 2, Blocks: []*BlockUpdate{{Block: 3, Next: BlockUpdate_CLOSE}}, Splices: []*Splice{{Extents: []*Extent{extent}}},
	}}}
}

func TestOnlyWhatALevelKnowsMayBeLogged(t *testing.T) {
	raise := &Edit{Op: &Edit_RaiseLevel{RaiseLevel: &RaiseLevel{Level: 2, Defaults: map[string]int64{"a": 1}}}}
	for name, test := range map[string]struct {
		level   Level
		message proto.Message
		refusal string
	}{
		"a plain request":          {FirstLevel, commitOf(&Extent{Length: 1}), ""},
		"a later edit":             {FirstLevel, raise, "needs feature level 2, and the cluster is at level 1"},
		"the same, at its level":   {2, raise, ""},
		"an unknown request":       {LatestLevel, withUnknownField(&Request{}), "newer than the namenodes"},
		"an unknown field, nested": {LatestLevel, commitOf(withUnknownField(&Extent{})), "in dfs.Extent"},
		"an unknown enum value":    {LatestLevel, &Request{Op: &Request_Remove{Remove: &Remove{Kind: 99}}}, "in dfs.Remove.Kind"},
	} {
		got := test.level.Check(test.message)
		if (got == nil) != (test.refusal == "") || !strings.Contains(got.GetMessage(), test.refusal) {
			t.Errorf("%s: got %v, want %q", name, got, test.refusal)
		}
	}
}

func BenchmarkLevelCheck(b *testing.B) {
	request := commitOf(&Extent{Length: 1})
	for b.Loop() {
		if refusal := LatestLevel.Check(request); refusal != nil {
			b.Fatal(refusal)
		}
	}
}
