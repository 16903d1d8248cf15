package erasure_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"dfs/internal/erasure"
	"dfs/rpc"
	"dfs/rpc/crc"
)

var codings = []*rpc.Coding{{Data: 3, Parity: 2}, {Data: 6, Parity: 3}, {Data: 10, Parity: 4}}

// stored is a coded block. shards[0] is the block itself.
type stored struct {
	*erasure.Block
	shards  [][]byte
	sums    []uint32
	fetched atomic.Int64 // bytes
}

func encode(t testing.TB, coding *rpc.Coding, length int) *stored {
	t.Helper()
	block, err := erasure.NewBlock(coding, uint64(length))
	if err != nil {
		t.Fatal(err)
	}
	s := &stored{Block: block, shards: make([][]byte, 1+coding.Shards())}
	s.shards[0] = make([]byte, length)
	for i := range s.shards[0] {
		s.shards[0][i] = byte(uint64(i) * uint64(i) * 0x9e3779b97f4a7c15 >> 56)
	}
	s.sums, err = block.Encode(t.Context(), s.without(0), func(offset uint64, shards [][]byte) error {
		for i, shard := range shards {
			s.shards[i+1] = append(s.shards[i+1][:offset], shard...)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	s.fetched.Store(0)
	return s
}

// without fetches any shard but those whose numbers are bits of lost.
func (s *stored) without(lost uint) erasure.Fetch {
	return func(_ context.Context, shard uint32, offset uint64, buffer []byte) error {
		if lost&(1<<shard) != 0 {
			copy(buffer, "half-read garbage")
			return errors.New("its holder is down")
		}
		s.fetched.Add(int64(copy(buffer, s.shards[shard][offset:][:len(buffer)])))
		return nil
	}
}

func (s *stored) check(t *testing.T, r *erasure.Reader, shard, offset, length int) {
	t.Helper()
	got := bytes.Repeat([]byte{'?'}, length+1)
	err := r.Read(t.Context(), uint32(shard), uint64(offset), got[:length])
	if err != nil || !bytes.Equal(got[:length], s.shards[shard][offset:offset+length]) || got[length] != '?' {
		t.Fatalf("%d bytes at %d of shard %d are wrong, with error %v", length, offset, shard, err)
	}
}

// TestFormat pins what datanodes have on their disks. Its values must never change.
func TestFormat(t *testing.T) {
	for i, want := range []string{
		"[46528877 dd8d10eb]",
		"[3fdd7e6c 2103f810 d478ffa5]",
		"[866cde50 65dedd15 89c9f9c3 71ff53a0]",
	} {
		s := encode(t, codings[i], 1_000_003)
		data := int(codings[i].Data)
		if got := fmt.Sprintf("%08x", s.sums[data:]); got != want {
			t.Errorf("%s: the parity's checksums are %s, want %s", codings[i].Name(), got, want)
		}
		joined := slices.Concat(s.shards[1 : 1+data]...)
		if !bytes.Equal(joined, slices.Concat(s.shards[0], make([]byte, len(joined)-len(s.shards[0])))) {
			t.Error("the data shards are not the block followed by zeros")
		}
		for j, shard := range s.shards[1:] {
			if crc.Sum(shard) != s.sums[j] || uint64(len(shard)) != codings[i].ShardLength(1_000_003) {
				t.Errorf("shard %d has the wrong checksum or length", j+1)
			}
		}
	}
}

func TestEveryPatternOfLoss(t *testing.T) {
	for _, coding := range codings {
		s := encode(t, coding, int(coding.Data)*rpc.ChunkSize-1)
		for lost := uint(0); lost < 2<<coding.Shards(); lost += 2 {
			r := s.NewReader(s.without(lost))
			if count := bits.OnesCount(lost); count <= int(coding.Parity) {
				for shard := range s.shards {
					s.check(t, r, shard, 5, 100)
				}
			} else if count == int(coding.Parity)+1 {
				err := r.Read(t.Context(), uint32(bits.TrailingZeros(lost)), 0, make([]byte, 1))
				if rpc.CodeOf(err) != rpc.Code_NO_REPLICA || strings.Count(err.Error(), "holder is down") != count {
					t.Fatalf("%s without %b: %v", coding.Name(), lost, err)
				}
			}
		}
	}
}

func TestRandomRanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		coding := codings[random.IntN(len(codings))]
		s := encode(t, coding, random.IntN([]int{2, 5000, 100_000, 4 << 20}[random.IntN(4)]))
		var lost uint
		for range coding.Parity {
			lost |= 2 << random.IntN(coding.Shards())
		}
		r := s.NewReader(s.without(lost))
		for shard, data := range s.shards {
			offset := random.IntN(len(data) + 1)
			s.check(t, r, shard, offset, random.IntN(len(data)-offset+1))
			s.check(t, r, shard, 0, len(data))
		}
	}
}

func TestFetchesOnlyWhatItNeeds(t *testing.T) {
	s := encode(t, codings[1], 1<<20)
	s.check(t, s.NewReader(s.without(0)), 0, 1000, 500_000)
	if n := s.fetched.Swap(0); n != 500_000 {
		t.Errorf("a healthy read fetched %d bytes", n)
	}
	failures := 0
	r := s.NewReader(func(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
		if shard == 1 {
			failures++
		}
		return s.without(1<<1)(ctx, shard, offset, buffer)
	})
	s.check(t, r, 0, 0, 100)
	s.check(t, r, 0, 100, 100)
	if n := s.fetched.Load(); n != 6*200 || failures != 1 {
		t.Errorf("two degraded reads fetched %d bytes, and asked the lost shard %d times", n, failures)
	}
}

func TestShardsComeBack(t *testing.T) {
	s := encode(t, codings[0], 100_000)
	lost := ^uint(0)
	r := s.NewReader(func(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
		return s.without(lost)(ctx, shard, offset, buffer)
	})
	if r.Read(t.Context(), 0, 0, make([]byte, 10)) == nil {
		t.Fatal("read a block that has no shards")
	}
	lost = ^uint(1 << 1)
	s.check(t, r, 0, 0, 10)
}

func TestRefusals(t *testing.T) {
	for _, coding := range []*rpc.Coding{nil, {Data: 3}, {Data: 200, Parity: 200}} {
		if _, err := erasure.NewBlock(coding, 1); rpc.CodeOf(err) != rpc.Code_INVALID {
			t.Errorf("NewBlock(%v) returned %v", coding, err)
		}
	}
	s := encode(t, codings[0], 100)
	r := s.NewReader(s.without(0))
	for _, bad := range []erasure.Range{{Offset: 100}, {Shard: 6}, {Shard: 1, Offset: 4096}, {Offset: ^uint64(0)}} {
		if err := r.Read(t.Context(), bad.Shard, bad.Offset, make([]byte, 1)); rpc.CodeOf(err) != rpc.Code_INVALID {
			t.Errorf("reading %v returned %v", bad, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Read(ctx, 0, 0, make([]byte, 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled read returned %v", err)
	}
}

func BenchmarkDegradedRead(b *testing.B) {
	s := encode(b, codings[1], 12<<20)
	r := s.NewReader(s.without(1 << 1))
	buffer := make([]byte, 1<<20)
	b.SetBytes(int64(len(buffer)))
	b.ReportAllocs()
	for b.Loop() {
		if err := r.Read(b.Context(), 0, 0, buffer); err != nil {
			b.Fatal(err)
		}
	}
}
