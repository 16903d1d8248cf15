package dn

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"dfs/rpc"
)

func rangeOf(block, offset, length uint64) *rpc.BlockRange {
	return &rpc.BlockRange{Block: block, Offset: offset, Length: length, Token: token(block, false)}
}

func (d *datanode) readRanges(ranges ...*rpc.BlockRange) (data [][]byte, codes []rpc.Code, err error) {
	request, buffer := &rpc.BlockRequest{Ranges: ranges}, make([]byte, rpc.MaxRangeBytes)
	err = d.nn.pool.ReadRanges(d.nn.t.Context(), d.Datanode, request, buffer, testTimeout, func(_ int, got []byte, err error) {
		data, codes = append(data, slices.Clone(got)), append(codes, rpc.CodeOf(err))
	})
	return data, codes, err
}

func TestEachRangeSucceedsOrFailsAlone(t *testing.T) {
	t.Parallel()
	d := newNamenode(t).datanode()
	blocks := [][]byte{1: randomBytes(1, 9000), 2: randomBytes(2, 2<<20)}
	put(1, 0, blocks[1][:5000], d)
	put(1, 5000, blocks[1][5000:], d)
	put(2, 0, blocks[2], d)
	signed := func(permit rpc.Permit, at time.Time) *rpc.BlockRange {
		return &rpc.BlockRange{Block: 1, Length: 100, Token: secret.Sign(permit, at)}
	}
	cases := []struct {
		*rpc.BlockRange
		want rpc.Code
	}{
		{rangeOf(1, 0, 9000), rpc.Code_OK},
		{rangeOf(3, 0, 1), rpc.Code_NO_REPLICA},
		{rangeOf(2, 4095, 1<<20+7), rpc.Code_OK},
		{rangeOf(1, 8000, 1001), rpc.Code_NO_REPLICA},
		{&rpc.BlockRange{Block: 1, Length: 1}, rpc.Code_BAD_TOKEN},
		{signed(rpc.Permit{Block: 2, End: 100}, time.Now()), rpc.Code_BAD_TOKEN},
		{signed(rpc.Permit{Block: 1, End: 99}, time.Now()), rpc.Code_BAD_TOKEN},
		{signed(rpc.Permit{Block: 1, End: 100}, time.Now().Add(-time.Hour)), rpc.Code_BAD_TOKEN},
		{rangeOf(1, 4999, 2), rpc.Code_OK},
	}
	var ranges []*rpc.BlockRange
	for _, c := range cases {
		ranges = append(ranges, c.BlockRange)
	}
	data, codes, err := d.readRanges(ranges...)
	check(t, err)
	for i, c := range cases {
		if codes[i] != c.want || c.want == rpc.Code_OK && !bytes.Equal(data[i], blocks[c.Block][c.Offset:][:c.Length]) {
			t.Errorf("range %d: got %d bytes and %v, want %v", i, len(data[i]), codes[i], c.want)
		}
	}
	d.holds(keyOf(&rpc.Replica{Block: 1}), blocks[1]) // on the same connection
}

func TestRangesOutOfBoundsAreRefused(t *testing.T) {
	t.Parallel()
	d := newNamenode(t).datanode()
	most := slices.Repeat([]*rpc.BlockRange{rangeOf(1, 0, rpc.MaxRangeBytes/rpc.MaxRanges)}, rpc.MaxRanges)
	for _, c := range []struct {
		ranges []*rpc.BlockRange
		want   rpc.Code
	}{
		{nil, rpc.Code_OK},
		{most, rpc.Code_OK},
		{slices.Repeat([]*rpc.BlockRange{rangeOf(1, 0, 1)}, rpc.MaxRanges+1), rpc.Code_TOO_BIG},
		{[]*rpc.BlockRange{rangeOf(1, 0, rpc.MaxRangeBytes), rangeOf(1, 0, 1)}, rpc.Code_TOO_BIG},
		{[]*rpc.BlockRange{rangeOf(1, 0, 1), rangeOf(1, 0, math.MaxUint64)}, rpc.Code_TOO_BIG},
		{[]*rpc.BlockRange{rangeOf(1, 0, 0)}, rpc.Code_INVALID},
		{[]*rpc.BlockRange{rangeOf(1, math.MaxUint64, 2)}, rpc.Code_INVALID},
	} {
		_, _, err := d.readRanges(c.ranges...)
		wantCode(t, err, c.want)
	}
}
