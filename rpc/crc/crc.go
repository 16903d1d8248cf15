// Package crc computes CRC32C, the only checksum that dfs uses, and derives the
// checksum of joined bytes from those of their parts.
package crc

import (
	"hash/crc32"
	"math/bits"
)

var table = crc32.MakeTable(crc32.Castagnoli)

// Sum returns the checksum of data.
func Sum(data []byte) uint32 { return crc32.Checksum(data, table) }

// Update returns the checksum of the bytes that gave sum, followed by data.
func Update(sum uint32, data []byte) uint32 { return crc32.Update(sum, table, data) }

// Join returns the checksum of two runs of bytes, one after the other.
func Join(first, second uint32, secondLength uint64) uint32 {
	return shift(first, secondLength) ^ second
}

// Zeros returns the checksum of n zero bytes.
func Zeros(n uint64) uint32 { return ^shift(^uint32(0), n) }

// A checksum is a polynomial over GF(2), with x^0 in the highest bit. Feeding it
// n zero bytes multiplies it by x^8n, modulo the generator.

// powers[i] is x^(8·2^i).
var powers = func() (powers [64]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return powers
}()

// tableLength is the length that is joined most often: that of a chunk.
const tableLength = 1 << 12

// shifted[i][b] is what feeding tableLength zero bytes makes of a checksum that has only its byte i, with the value b.
var shifted = func() (shifted [4][256]uint32) {
	for i := range shifted {
		for b := range shifted[i] {
			shifted[i][b] = multiply(uint32(b)<<(8*i), powers[bits.TrailingZeros(tableLength)])
		}
	}
	return shifted
}()

func shift(sum uint32, n uint64) uint32 {
	if n == tableLength {
		return shifted[0][byte(sum)] ^ shifted[1][byte(sum>>8)] ^ shifted[2][byte(sum>>16)] ^ shifted[3][sum>>24]
	}
	for i := 0; n != 0 && sum != 0; i, n = i+1, n>>1 {
		if n&1 != 0 {
			sum = multiply(sum, powers[i])
		}
	}
	return sum
}

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
