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

// step is one path of a deletion that is to be restored.
type step struct {
	from           *Deletion
	name           string
	withoutEntries bool
}

// stepsFor returns the fewest steps that restore the selected entries of a deletion, and no others.
// None of them moves a container whose path is in restoredElsewhere.
func stepsFor(d *Deletion, selected selection, restoredElsewhere map[string]bool) (steps []step) {
	mixed := map[string]bool{}
	for _, entry := range d.Entries {
		if entry.Container && restoredElsewhere[string(entry.Path)] || !entry.Container && !selected(entry) {
			for name := string(entry.Path); !mixed[name]; name = path.Dir(name) {
				mixed[name] = true
			}
		}
	}
	var tree string // the last that is restored whole
	for _, entry := range d.Entries {
		switch name := string(entry.Path); {
		case mixed[name] && !entry.Container && selected(entry):
			steps = append(steps, step{d, name, true})
		case !mixed[name] && (tree == "" || !rpc.IsUnder(name, tree)):
			steps, tree = append(steps, step{d, name, false}), name
		}
	}
	return steps
}

// newestFirst returns the steps of one deletion after another.
func newestFirst(deletions []Deletion, selected selection, restoredElsewhere map[string]bool) (steps []step) {
	for i := range deletions {
		steps = append(steps, stepsFor(&deletions[i], selected, restoredElsewhere)...)
	}
	return steps
}

// directoriesFirst returns the steps for a selection that has each file only once. A directory comes
// back before what other deletions hold of it, because their containers lack its quota and attributes.
func directoriesFirst(deletions []Deletion, selected selection) []step {
	directories := map[string]bool{}
	for _, d := range deletions {
		for _, entry := range d.Entries {
			if entry.Directory && !entry.Container && selected(entry) {
				directories[string(entry.Path)] = true
			}
		}
	}
	steps := newestFirst(deletions, selected, directories)
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(len(a.name), len(b.name)) })
	return steps
}
