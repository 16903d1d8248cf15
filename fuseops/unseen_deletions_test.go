package fuseops

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhichRemovalsOfUnseenCallersBelongTogether(t *testing.T) {
	root, top, sub := userDirectory{}, userDirectory{name: name{1, "top"}}, userDirectory{name: name{10, "sub"}}
	file := userDirectory{name: name{11, "file"}}
	var table *traversalTable
	list := func(dir, parent userDirectory) { table.release(table.openListing(dir, parent)) }
	remove := func(removed, dir userDirectory) uint64 {
		by := table.beginRemoval(removed, dir)
		table.release(by)
		return by.process
	}
	// Each scenario follows a listing of top and a removal from it, and returns the process of one more removal.
	for title, scenario := range map[string]struct {
		together bool
		run      func() uint64
	}{
		"in the same directory":                  {true, func() uint64 { return remove(file, top) }},
		"in a listed subdirectory":               {true, func() uint64 { list(sub, top); return remove(file, sub) }},
		"of the directory itself":                {true, func() uint64 { return remove(top, root) }},
		"in one not listed":                      {false, func() uint64 { return remove(file, sub) }},
		"by another user":                        {false, func() uint64 { return remove(userDirectory{7, file.name}, userDirectory{7, top.name}) }},
		"after another listing":                  {false, func() uint64 { list(top, root); return remove(file, top) }},
		"after a pause":                          {false, func() uint64 { time.Sleep(traversalIdleTime); return remove(file, top) }},
		"of the directory itself, after a pause": {true, func() uint64 { time.Sleep(2 * traversalIdleTime); return remove(top, root) }},
		"after a pause with a listing open": {true, func() uint64 {
			table.openListing(sub, top)
			time.Sleep(time.Hour)
			return remove(file, top)
		}},
		"in the next batch": {true, func() uint64 {
			for range minBatch {
				remove(file, top)
			}
			list(top, root)
			return remove(file, top)
		}},
		"after a long time below": {true, func() uint64 {
			list(sub, top)
			for i := range 2 * maxCacheEntries {
				list(userDirectory{name: name{11, strconv.Itoa(i)}}, sub)
			}
			remove(sub, top)
			return remove(top, root)
		}},
	} {
		t.Run(title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table = newTraversalTable()
				list(top, root)
				if first := remove(file, top); (scenario.run() == first) != scenario.together {
					t.Errorf("want together to be %v", scenario.together)
				}
			})
		})
	}
}
