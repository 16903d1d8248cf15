package trash

import (
	"cmp"
	"path"
	"slices"

	"dfs/rpc"
)

// A selection says which entries a restore brings back. It is not asked about containers.
type selection func(*rpc.DeletedEntry) bool

func everything(*rpc.DeletedEntry) bool { return true }

// latest returns the deletion that a plain restore undoes. Old versions of files that lie
// under the path count only if nothing there was removed.
func latest(deletions []Deletion) Deletion {
	rank := func(d Deletion) int {
		if d.Replaced && (d.Top != d.under || !d.isTop) {
			return 0
		}
		return 1
	}
	return slices.MaxFunc(deletions, func(a, b Deletion) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.removed, b.removed))
	})
}

func removedSince(time int64) selection {
	return func(entry *rpc.DeletedEntry) bool { return entry.Removed >= time }
}

// existingAt selects what existed at a time. Of the versions of one file, it selects the first that went after then.
func existingAt(time int64, deletions []Deletion) selection {
	type history struct {
		before, after *rpc.DeletedEntry // the nearest versions that went on each side of the time
		continued     bool              // before was replaced, so the path did not end with it
	}
	files := map[string]history{}
	for _, d := range deletions {
		for _, entry := range d.Entries {
			h := files[string(entry.Path)]
			switch {
			case entry.Directory:
				continue
			case entry.Removed > time && (h.after == nil || entry.Removed < h.after.Removed):
				h.after = entry
			case entry.Removed <= time && (h.before == nil || entry.Removed > h.before.Removed):
				h.before, h.continued = entry, d.Replaced
			}
			files[string(entry.Path)] = h
		}
	}
	return func(entry *rpc.DeletedEntry) bool {
		if entry.Directory {
			return entry.Birth <= time && entry.Removed > time
		}
		// If the version of that time has been thinned, the next one stands in for it.
		h := files[string(entry.Path)]
		return h.after == entry && (entry.Birth <= time || h.continued)
	}
}

// wholeTrees returns the fewest paths of a deletion that cover the selected entries, and no others.
func wholeTrees(d Deletion, selected selection) (tops []string) {
	mixed := map[string]bool{}
	for _, entry := range d.Entries {
		if entry.Container || selected(entry) {
			continue
		}
		for name := string(entry.Path); !mixed[name]; name = path.Dir(name) {
			mixed[name] = true
		}
	}
	for _, entry := range d.Entries {
		if name := string(entry.Path); !mixed[name] && (len(tops) == 0 || !rpc.IsUnder(name, tops[len(tops)-1])) {
			tops = append(tops, name)
		}
	}
	return tops
}
