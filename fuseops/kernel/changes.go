package kernel

import "sync/atomic"

// changeCounter counts the requests that may change a file, or make the mount learn of a change.
type changeCounter struct{ begun, ended atomic.Uint64 }

// onlyLooks says that a request changes nothing, and is not an open, which must see the latest state.
func (m message) onlyLooks() bool {
	switch m.header().Opcode {
	case opLookup, opGetAttr, opStatx, opReadlink, opGetXattr, opListXattr, opOpenDir, opReadDir, opReadDirPlus, opReleaseDir, opForget, opBatchForget:
		return true
	}
	return false
}

// Changes counts the requests so far that did more than look at names and attributes, and
// says whether all of them are over. If the count is the same later, no program has changed
// or opened a file through the mount in between.
func (d *Device) Changes() (count uint64, over bool) {
	ended := d.changes.ended.Load()
	count = d.changes.begun.Load()
	return count, count == ended
}
