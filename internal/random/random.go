// Package random makes ids and secrets, which nobody may be able to guess.
package random

import (
	"crypto/rand"
	"encoding/binary"
)

// Bytes returns n random bytes.
func Bytes(n int) []byte {
	random := make([]byte, n)
	_, _ = rand.Read(random) // it never fails
	return random
}

// ID returns a random number that is not 0.
func ID() uint64 { return max(1, binary.LittleEndian.Uint64(Bytes(8))) }
