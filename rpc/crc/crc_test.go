package crc

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCheckValue(t *testing.T) {
	if got := Sum([]byte("123456789")); got != 0xe3069283 {
		t.Fatalf("got %08x", got)
	}
}

func TestDerivedSumsEqualComputedOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SliceOf(rapid.Byte()).Draw(t, "first")
		second := rapid.SliceOf(rapid.Byte()).Draw(t, "second")
		hole := rapid.Uint64Range(0, 1<<20).Draw(t, "hole")

		got := Join(Sum(first), Zeros(hole), hole)
		got = Join(got, Sum(second), uint64(len(second)))
		if want := Sum(slices.Concat(first, make([]byte, hole), second)); got != want {
			t.Fatalf("got %08x, want %08x", got, want)
		}
	})
}
