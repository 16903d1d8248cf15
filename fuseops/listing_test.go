package fuseops

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/client"
	"dfs/rpc"
)

// directory is a sorted list of names, served in pages that are sometimes short or empty.
type directory struct {
	names  []string
	random *rand.Rand
}

func newDirectory(size int) *directory {
	d := &directory{random: rand.New(rand.NewPCG(1, 2))}
	for i := range size {
		d.names = append(d.names, fmt.Sprintf("%07d", i))
	}
	return d
}

func (d *directory) list(after string, limit int) (client.Page, error) {
	start, _ := slices.BinarySearch(d.names, after+"\x00")
	end := min(start+d.random.IntN(limit+1), len(d.names))
	page := client.Page{More: end < len(d.names), Next: []byte(after)}
	for _, name := range d.names[start:end] {
		page.Entries = append(page.Entries, &rpc.Entry{Name: []byte(name), Attr: new(rpc.Attr)})
		page.Next = []byte(name)
	}
	return page, nil
}

// read returns what one request, with room for some entries, gets.
func (d *directory) read(t *testing.T, l *listing, from, room int) (names []string) {
	t.Helper()
	err := l.read(from, room+3, d.list, func(entry fuse.DirEntry, _ *rpc.Attr) bool {
		if len(names) == room {
			return false
		}
		names = append(names, entry.Name)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func TestOffsetsHoldWhileTheDirectoryChanges(t *testing.T) {
	d, l := newDirectory(3000), new(listing)
	kept := slices.DeleteFunc(slices.Clone(d.names), func(name string) bool { return name[6] == '7' })
	var seen []string
	for {
		got := d.read(t, l, len(seen), 1+d.random.IntN(40))
		if len(got) == 0 {
			break
		}
		seen = append(seen, got...)
		if at := d.random.IntN(len(d.names)); d.names[at][6] == '7' {
			d.names = slices.Delete(d.names, at, at+1)
		} else {
			d.names = slices.Compact(slices.Sorted(slices.Values(append(d.names, d.names[at]+"+"))))
		}
		back := d.random.IntN(len(seen))
		if again := d.read(t, l, back, 1); again[0] != seen[back] {
			t.Fatalf("entry %d was %s and is now %s", back, seen[back], again[0])
		}
	}
	if !slices.IsSorted(seen) || len(slices.Compact(slices.Clone(seen))) != len(seen) {
		t.Error("a name was listed twice")
	}
	for _, name := range kept {
		if _, found := slices.BinarySearch(seen, name); !found {
			t.Fatalf("%s was never listed", name)
		}
	}
}

func TestSeeksAnywhereInAHugeDirectory(t *testing.T) {
	d, l := newDirectory(5*rememberedEntries), new(listing)
	for range 100 {
		from := d.random.IntN(len(d.names) + 2000)
		got := d.read(t, l, from, 50)
		rest := d.names[min(from, len(d.names)):]
		if !slices.Equal(got, rest[:len(got)]) || len(got) == 0 && len(rest) > 0 {
			t.Fatalf("from %d: got %v", from, got)
		}
		if len(l.window) > 2*rememberedEntries || len(l.marks) > len(d.names)/markInterval+1 {
			t.Fatalf("it holds %d entries and %d marks", len(l.window), len(l.marks))
		}
	}
}
