package btree

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
)

// idKey is a key like an inode's: a table, then a number.
func idKey(table byte, id int) (key [9]byte) {
	key[0] = table
	binary.BigEndian.PutUint64(key[1:], uint64(id))
	return key
}

func ascending(count, valueLength int) *Tree {
	tree, value := New(), make([]byte, valueLength)
	for i := range count {
		key := idKey(0, i)
		tree.Set(key[:], value)
	}
	return tree
}

func TestMemoryPerEntry(t *testing.T) {
	const count, valueLength = 100_000, 40
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(count)
	value := make([]byte, valueLength)
	set := func(tree *Tree, table, id int, value []byte) {
		key := idKey(byte(table), id)
		tree.Set(key[:], value)
	}
	// A key and its value are 49 bytes.
	for name, order := range map[string]struct {
		step  func(tree *Tree, i int)
		limit float64
	}{
		"ascending":   {func(tree *Tree, i int) { set(tree, 0, i, value) }, 46.5},
		"interleaved": {func(tree *Tree, i int) { set(tree, i%7, i/7, value) }, 47},
		"descending":  {func(tree *Tree, i int) { set(tree, 0, count-i, value) }, 51},
		"random":      {func(tree *Tree, i int) { set(tree, 0, shuffled[i], value) }, 50},
		"growing soon after": {func(tree *Tree, i int) {
			set(tree, 0, i+50, value[:20])
			set(tree, 0, i, value)
		}, 50},
	} {
		tree := New()
		for i := range count {
			order.step(tree, i)
		}
		perEntry := func() float64 { return float64(tree.Bytes()) / float64(tree.Len()) }
		full := perEntry()
		for key := range tree.Clone().Ascend(nil) {
			if key[8]%16 != 0 {
				tree.Delete(key)
			}
		}
		t.Logf("%s: %.1f bytes an entry, and %.1f after deleting most", name, full, perEntry())
		if full > order.limit || perEntry() > 62 {
			t.Errorf("%s takes too much memory", name)
		}
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	tree := ascending(10_000, 40)
	allocations := testing.AllocsPerRun(100, func() {
		key, value := idKey(0, 5000), [40]byte{1}
		tree.Get(key[:])
		tree.Delete(key[:])
		tree.Set(key[:], value[:])
	})
	if allocations != 0 {
		t.Errorf("Get, Delete and Set made %v allocations", allocations)
	}
}

func TestSetMayBeGivenWhatGetReturned(t *testing.T) {
	tree := New()
	tree.Set([]byte("b"), []byte("0123456789"))
	tree.Set([]byte("c"), make([]byte, 100))
	tree.Delete([]byte("c"))
	value, _ := tree.Get([]byte("b"))
	tree.Set(value[:2], value)
	if got, _ := tree.Get([]byte("01")); string(got) != "0123456789" {
		t.Errorf("got %q", got)
	}
}

func TestCloneIsWrittenOutWhileTheTreeChanges(t *testing.T) {
	tree := ascending(20_000, 10)
	want, clone := image(t, tree), tree.Clone()
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range 20_000 {
			if key := idKey(0, i); i%3 == 0 {
				tree.Set(key[:], []byte("changed"))
			} else {
				tree.Delete(key[:])
			}
		}
	})
	during := image(t, clone)
	writer.Wait()
	if !bytes.Equal(during, want) || !bytes.Equal(image(t, clone), want) {
		t.Error("the clone changed")
	}
}

func BenchmarkGet(b *testing.B) {
	for _, count := range []int{1e4, 1e6, 1e7} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			tree := ascending(count, 40)
			for b.Loop() {
				key := idKey(0, rand.IntN(count))
				tree.Get(key[:])
			}
		})
	}
}

func BenchmarkSet(b *testing.B) {
	for name, id := range map[string]func(int) int{
		"ascending": func(i int) int { return i },
		"random":    func(int) int { return rand.IntN(1e6) },
	} {
		b.Run(name, func(b *testing.B) {
			tree, value := New(), make([]byte, 40)
			for i := 0; b.Loop(); i++ {
				key := idKey(0, id(i))
				tree.Set(key[:], value)
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	data := image(b, ascending(2e6, 40))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := Read(bytes.NewReader(data)); err != nil {
			b.Fatal(err)
		}
	}
}
