package fuseops

import (
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/client"
	"dfs/rpc"
)

const (
	// rememberedEntries is the fewest of its latest entries that a listing keeps.
	rememberedEntries = 8192
	// markInterval is how many older entries share one remembered name.
	markInterval = 1024
)

// listPage asks the namenode for the entries that follow a name.
type listPage func(after string, limit int) (client.Page, error)

// listing gives each entry of an open directory its offset for readdir. It numbers the
// entries in the order in which it first sees them. So the numbers are small, and a
// change to the directory does not move them.
//
// It remembers the latest entries, and serves a seek among them from memory. Of older
// entries it keeps one name in markInterval. A seek among those lists again from that name.
type listing struct {
	mu     sync.Mutex // guards the other fields; FS.readDir holds it for a whole request
	first  int        // the number of window[0]
	window []fuse.DirEntry
	last   string   // the name after which the next page starts
	ended  bool     // no entry follows last
	marks  []string // marks[i] precedes entry number i*markInterval

	traversal *traversal // nil unless an unseen caller has read the listing
}

// read passes entries to add, starting at the number from, until add returns false.
// Only entries that it has just fetched come with attributes. It never keeps attributes
// for a later read, as this mount may change them in between.
func (l *listing) read(from, limit int, list listPage, add func(fuse.DirEntry, *rpc.Attr) bool) error {
	if from < l.first || l.marks == nil {
		l.rewind(from)
	}
	if from < l.next() {
		for _, entry := range l.window[from-l.first:] {
			if !add(entry, nil) {
				break
			}
		}
		return nil
	}
	for !l.ended && l.next() <= from {
		page, err := list(l.last, min(from-l.next(), markInterval)+limit)
		if err != nil {
			return err
		}
		for _, listed := range page.Entries {
			entry := fuse.DirEntry{Name: string(listed.Name), Mode: listed.Attr.Mode, Ino: inodeNumber(listed.Attr)}
			if l.next() >= from && !add(entry, listed.Attr) {
				return nil
			}
			l.remember(entry)
		}
		l.last, l.ended = string(page.Next), !page.More
	}
	return nil
}

func (l *listing) next() int { return l.first + len(l.window) }

// rewind goes back to the last mark at or before an entry.
func (l *listing) rewind(to int) {
	if l.marks == nil {
		l.marks = []string{""}
	}
	mark := min(to/markInterval, len(l.marks)-1)
	l.first, l.window, l.last, l.ended = mark*markInterval, nil, l.marks[mark], false
	l.marks = l.marks[:mark+1]
}

func (l *listing) remember(entry fuse.DirEntry) {
	if len(l.window) == 2*rememberedEntries {
		l.window = slices.Delete(l.window, 0, rememberedEntries)
		l.first += rememberedEntries
	}
	l.window, l.last = append(l.window, entry), entry.Name
	if l.next()%markInterval == 0 {
		l.marks = append(l.marks, entry.Name)
	}
}
