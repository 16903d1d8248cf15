package hadoop

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/rpc/crc"
)

func TestMD5SumAgreesWithItsDefinition(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 200 {
		data, blockSize := make([]byte, 1+random.IntN(10_000)), 256*(1+random.IntN(8))+random.IntN(2)
		_, _ = source.Read(data)
		var digests []byte
		for block := range slices.Chunk(data, blockSize) {
			var crcs []byte
			for chunk := range slices.Chunk(block, BytesPerChecksum) {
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

		sum := newMD5Sum(uint64(blockSize))
		for part := range slices.Chunk(data, 1+random.IntN(3000)) {
			_, _ = sum.Write(part)
		}
		if got := sum.finish().Bytes; !bytes.HasSuffix(got, want[:]) {
			t.Fatalf("%d bytes in blocks of %d: %x, want %x", len(data), blockSize, got, want)
		}
	}
}
