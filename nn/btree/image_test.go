package btree

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

// released is version 1 of the format, which must open for ever.
const released = "dfsB\x01\x00\x00\x00" +
	"\x11\x00\x00\x00" + "\x02\x00" + "\x02\x00" + "ab" + "\x00\x00\x02\x00" + "\x02X" + "\x03cYYY" +
	"\x00\x00\x00\x00"

func TestFormat(t *testing.T) {
	tree, err := Read(strings.NewReader(released))
	if err != nil {
		t.Fatal(err)
	}
	pair{tree, map[string]string{"ab": "X", "abc": "YYY"}}.check(t, "")
	if got := image(t, tree); string(got) != released {
		t.Errorf("wrote %q", got)
	}
}

func TestReadRefuses(t *testing.T) {
	for i := range len(released) {
		if _, err := Read(strings.NewReader(released[:i])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the first %d bytes gave %v", i, err)
		}
	}
	for name, input := range map[string]string{
		"magic":           "x" + released[1:],
		"a repeated page": released[:len(released)-4] + released[8:],
		"a repeated key":  strings.Replace(released, "\x03c", "\x02c", 1),
		"a long key":      strings.Replace(released, "\x03c", "\x09c", 1),
		"a huge page":     released[:8] + "\xff\xff\xff\xff",
	} {
		if _, err := Read(strings.NewReader(input)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if _, err := Read(strings.NewReader("dfsB\x02" + released[5:])); err == nil || !strings.Contains(err.Error(), "newer dfs") {
		t.Errorf("a newer version gave %v", err)
	}
}

func TestWriteToStopsAtAnError(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	for _, count := range []int{0, 20_000} {
		if _, err := ascending(count, 40).WriteTo(w); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("with %d entries, WriteTo returned %v", count, err)
		}
	}
}

// FuzzRead checks that whatever Read accepts is a tree that works.
func FuzzRead(f *testing.F) {
	f.Add([]byte(released))
	f.Add([]byte(released[:len(released)-4] + strings.Replace(released[8:], "ab", "cd", 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		tree, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		p := pair{tree, map[string]string{}}
		for key, value := range tree.Ascend(nil) {
			p.model[string(key)] = string(value)
		}
		p.check(t, "b")
		tree.Set([]byte("b"), data[:8])
		p.model["b"] = string(data[:8])
		p.check(t, "b")
		for key := range p.model {
			p.delete(t, key)
		}
		p.check(t, "")
	})
}
