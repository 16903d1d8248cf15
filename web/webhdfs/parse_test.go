package webhdfs

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/rpc"
	"dfs/rpc/crc"
)

func FuzzParams(f *testing.F) {
	f.Add("op=OPEN&offset=5&LENGTH=null&permission=1777&overwrite=True&x=a;b")
	f.Add("replication=-1&%zz")
	f.Fuzz(func(t *testing.T, query string) {
		p, err := parseParams(query)
		if err != nil {
			if rpc.CodeOf(err) != rpc.Code_INVALID {
				t.Fatal(err)
			}
			return
		}
		if p.offset < 0 || p.length < 0 || p.mode(0) > hadoopModes || p.modified > maxTime {
			t.Fatalf("out of range: %+v", p)
		}
		// A redirect must mean to the datanode what the request meant.
		again, err := parseParams(p.values.Encode())
		if err != nil || again.values.Encode() != p.values.Encode() || again.op != p.op || again.offset != p.offset || again.overwrite != p.overwrite {
			t.Fatalf("%+v became %+v, %v", p, again, err)
		}
	})
}

func TestHDFSSumAgreesWithItsDefinition(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 200 {
		data, blockSize := make([]byte, 1+random.IntN(10_000)), 256*(1+random.IntN(8))+random.IntN(2)
		_, _ = source.Read(data)
		var digests []byte
		for block := range slices.Chunk(data, blockSize) {
			var crcs []byte
			for chunk := range slices.Chunk(block, hdfsChunk) {
				crcs = binary.BigEndian.AppendUint32(crcs, crc.Sum(chunk))
			}
			digest := md5.Sum(crcs)
			digests = append(digests, digest[:]...)
		}
		room := 32
		for room < len(digests) {
			room *= 2
		}
		want := md5.Sum(append(digests, make([]byte, room-len(digests))...))

		sum := newHDFSSum(uint64(blockSize))
		for part := range slices.Chunk(data, 1+random.IntN(3000)) {
			_, _ = sum.Write(part)
		}
		if _, got := sum.finish(); !bytes.HasSuffix(got, want[:]) {
			t.Fatalf("%d bytes in blocks of %d: %x, want %x", len(data), blockSize, got, want)
		}
	}
}
