package rpc

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestABatchIsRefusedBeforeItIsDecoded(t *testing.T) {
	commit := func(splices int) *Request {
		splice := &Splice{Start: 1, End: 2, Extents: slices.Repeat([]*Extent{{Offset: 1, Length: 1, Block: 1, Crc: 1}}, MaxExtents/MaxSplices)}
		return &Request{Op: &Request_Commit{Commit: &Commit{Splices: slices.Repeat([]*Splice{splice}, splices)}}}
	}
	for name, test := range map[string]struct {
		batch *Requests
		want  Code
	}{
		"the most requests":     {&Requests{Requests: slices.Repeat([]*Request{{Id: 1}}, MaxBatch)}, Code_OK},
		"one more":              {&Requests{Requests: slices.Repeat([]*Request{{}}, MaxBatch+1)}, Code_TOO_BIG},
		"2 MiB of full commits": {&Requests{Requests: slices.Repeat([]*Request{commit(MaxSplices)}, 2*MaxRequest/proto.Size(commit(MaxSplices)))}, Code_OK},
		"one huge commit":       {&Requests{Requests: []*Request{commit(MaxBatchParts / 4)}}, Code_TOO_BIG},
		"empty strings":         {&Requests{Requests: []*Request{{Op: &Request_Lease{Lease: &Lease{Avoid: make([]string, MaxBatchParts)}}}}}, Code_TOO_BIG},
		"numbers":               {&Requests{Holder: &HolderReport{Evicted: make([]uint64, MaxMessage/2)}}, Code_TOO_BIG},
	} {
		encoded, _ := proto.Marshal(test.batch)
		if got := CodeOf(CheckBatch(encoded)); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func FuzzCheckBatch(f *testing.F) {
	f.Add([]byte{0x22, 0})
	f.Add([]byte{0x22, 2, 8, 1, 0x0a, 0xff})
	f.Fuzz(func(t *testing.T, piece []byte) {
		encoded, batch := bytes.Repeat(piece, 4*MaxBatch/(len(piece)+1)+1), new(Requests)
		if CheckBatch(encoded) == nil && proto.Unmarshal(encoded, batch) == nil && len(batch.Requests) > MaxBatch {
			t.Errorf("%d requests passed", len(batch.Requests))
		}
	})
}
