package faults

import (
	"bytes"
	"fmt"
	"slices"
)

// versions is what a file may hold: its last acknowledged contents, and those after
// each change since. A crash may come in the middle of a change.
type versions [][]byte

func (v versions) newest() []byte { return v[len(v)-1] }

// written adds the version that a write makes.
func (v versions) written(data []byte, offset int) versions {
	next := resized(v.newest(), max(len(v.newest()), offset+len(data)))
	copy(next[offset:], data)
	return append(v, next)
}

// truncated adds the version that a truncate makes.
func (v versions) truncated(size int) versions { return append(v, resized(v.newest(), size)) }

func resized(data []byte, size int) []byte {
	next := make([]byte, size)
	copy(next, data)
	return next
}

// check returns an error unless got lies between two versions that follow each
// other: in its length, and in every byte.
func (v versions) check(got []byte) error {
	for i, after := range v {
		if bytes.Equal(got, after) || i > 0 && between(got, v[i-1], after) {
			return nil
		}
	}
	want, at := v[0], 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Errorf("read %d bytes where %d were acknowledged (with %d changes since); from offset %d they are %.16x, not %.16x",
		len(got), len(want), len(v)-1, at, got[at:], want[at:])
}

func between(got, before, after []byte) bool {
	if lengths := []int{len(before), len(after)}; len(got) < slices.Min(lengths) || len(got) > slices.Max(lengths) {
		return false
	}
	for i, b := range got {
		if (i >= len(before) || b != before[i]) && (i >= len(after) || b != after[i]) {
			return false
		}
	}
	return true
}

// doubt is a file that was being changed when its mount died.
type doubt struct {
	names     []string // it has one of these
	contents  versions
	mayBeGone bool
}
