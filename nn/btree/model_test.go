package btree

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// pair is a tree and the map that it must equal.
type pair struct {
	tree  *Tree
	model map[string]string
}

func (p pair) check(t *testing.T, from string) {
	t.Helper()
	checkNode(t, &p.tree.root, nil)
	if p.tree.Len() != len(p.model) {
		t.Fatalf("Len is %d, want %d", p.tree.Len(), len(p.model))
	}
	keys := slices.Sorted(maps.Keys(p.model))
	p.checkOrder(t, p.tree.Ascend(nil), keys)
	i, found := slices.BinarySearch(keys, from)
	p.checkOrder(t, p.tree.Ascend([]byte(from)), keys[i:])
	if found {
		i++
	}
	slices.Reverse(keys[:i])
	p.checkOrder(t, p.tree.Descend([]byte(from)), keys[:i])
}

func (p pair) checkOrder(t *testing.T, entries iter.Seq2[[]byte, []byte], keys []string) {
	t.Helper()
	for key, value := range entries {
		if len(keys) == 0 || string(key) != keys[0] || string(value) != p.model[keys[0]] {
			t.Fatalf("unexpected entry %q with %d to go", key, len(keys))
		}
		keys = keys[1:]
	}
	if len(keys) > 0 {
		t.Fatalf("the loop ended before %q", keys[0])
	}
}

// checkNode checks the invariants under n, and returns its height.
func checkNode(t *testing.T, n *node, least []byte) (height int) {
	if n.page.count() > 0 && (!n.page.valid() || bytes.Compare(n.page.appendKey(nil, 0), least) < 0) {
		t.Fatalf("bad page %x", n.page)
	}
	if n.isLeaf() {
		return 0
	}
	if len(n.children) != n.page.count() || len(n.children) > maxChildren || !bytes.Equal(n.page.appendKey(nil, 0), least) {
		t.Fatalf("bad inner node with %d children: %x", len(n.children), n.page)
	}
	for i := range n.children {
		below := checkNode(t, &n.children[i], n.page.appendKey(nil, i))
		if i > 0 && below != height {
			t.Fatal("leaves are at different depths")
		}
		height = below
	}
	return height + 1
}

func image(t testing.TB, tree *Tree) []byte {
	t.Helper()
	var buffer bytes.Buffer
	if n, err := tree.WriteTo(&buffer); err != nil || n != int64(buffer.Len()) {
		t.Fatalf("WriteTo returned %d, %v for %d bytes", n, err, buffer.Len())
	}
	return buffer.Bytes()
}

func reload(t *testing.T, tree *Tree) *Tree {
	t.Helper()
	r := bytes.NewReader(append(image(t, tree), "rest"...))
	loaded, err := Read(r)
	if err != nil || r.Len() != len("rest") {
		t.Fatalf("Read returned %v and left %d bytes", err, r.Len())
	}
	return loaded
}

func TestAgainstModel(t *testing.T) {
	shapes := map[string]func(random *rand.Rand, step int) string{
		"short": func(random *rand.Rand, _ int) string { return fmt.Sprint(random.IntN(5000))[1:] },
		"runs":  func(random *rand.Rand, step int) string { return fmt.Sprintf("%d/%06d", random.IntN(3), step) },
		"long": func(random *rand.Rand, _ int) string {
			return fmt.Sprint(random.IntN(9), strings.Repeat("x", random.IntN(5)*250), random.IntN(200))
		},
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				runModel(t, rand.New(rand.NewPCG(seed, 0)), shape)
			}
		})
	}
}

func runModel(t *testing.T, random *rand.Rand, newKey func(*rand.Rand, int) string) {
	pairs := []pair{{New(), map[string]string{}}}
	var used []string
	for step := range 20000 {
		p := &pairs[random.IntN(len(pairs))*random.IntN(2)]
		key := newKey(random, step)
		used = append(used, key)
		switch choice := random.IntN(2000); {
		case choice == 0:
			pairs = append(pairs, pair{p.tree.Clone(), maps.Clone(p.model)})
		case choice == 1:
			p.tree = reload(t, p.tree)
		case choice < 6:
			p.check(t, key)
		case choice < 600:
			p.delete(t, used[random.IntN(len(used))])
		default:
			if choice < 800 {
				key = used[random.IntN(len(used))]
			}
			limit := []int{1, 20, 60, 300}[random.IntN(4)]
			if random.IntN(200) == 0 {
				limit = []int{2 * pageSize, 130 << 10}[random.IntN(2)]
			}
			value := strings.Repeat(string(rune('a'+step%26)), random.IntN(limit))
			p.tree.Set([]byte(key), []byte(value))
			p.model[key] = value
		}
	}
	for _, p := range pairs {
		p.check(t, used[0])
		random.Shuffle(len(used), func(i, j int) { used[i], used[j] = used[j], used[i] })
		for _, key := range used {
			p.delete(t, key)
		}
		p.check(t, "")
		if p.tree.Bytes() > 256<<10 {
			t.Fatalf("an emptied tree holds %d bytes", p.tree.Bytes())
		}
	}
}

func (p pair) delete(t *testing.T, key string) {
	want, present := p.model[key]
	if got, ok := p.tree.Get([]byte(key)); ok != present || string(got) != want {
		t.Fatalf("Get(%q) returned %q, %v", key, got, ok)
	}
	if p.tree.Delete([]byte(key)) != present {
		t.Fatalf("Delete(%q) did not return %v", key, present)
	}
	delete(p.model, key)
}
