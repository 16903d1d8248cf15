package store

import (
	"slices"
	"sort"

	"dfs/rpc"
)

// run is a range of a replica that lies in one place. It starts at a chunk, and
// only a replica's last run ends within one.
type run struct {
	offset, end uint32
	pack        uint32
	sums        uint32 // the position in the pack of the checksums
	data        uint32 // that of the bytes, or 0 if they are in the replica's file
}

func (r run) inFile() bool { return r.data == 0 }

// from returns the part of the run from a chunk on.
func (r run) from(offset uint32) run {
	skipped := offset - r.offset
	r.offset, r.sums = offset, r.sums+sumsSize(skipped)
	if !r.inFile() {
		r.data += skipped
	}
	return r
}

// weight is what it would take in a pack to move the run.
func (r run) weight() int64 {
	weight := 2*recordSize + int64(sumsSize(r.end-r.offset))
	if !r.inFile() {
		weight += int64(r.end - r.offset)
	}
	return weight
}

const markWeight = 2 * recordSize

// entry is what the log says of one name.
type entry struct {
	serial uint64
	only   run // the replica's run, if it has just one
	// records counts the records of this name, of any serial, that are in packs
	// and are not deletions. A deletion must be kept while there are any.
	records uint32
	// markPack holds the record that says corrupt or deleted, if one does.
	markPack uint32
	state    rpc.Replica_State
	filed    bool // the replica has a file
}

// index is the sum of a disk's records. The common entry holds no pointer, so a
// million of them cost the garbage collector nothing.
type index struct {
	entries map[Key]entry
	several map[Key][]run    // the runs of replicas that have more than one, in order
	live    map[uint32]int64 // by pack, the weight of what is still needed

	replicas, bytes int64
	newest          uint64 // the highest serial
}

func newIndex() index {
	return index{entries: map[Key]entry{}, several: map[Key][]run{}, live: map[uint32]int64{}}
}

// runs returns a replica's runs, which last until the next change.
func (x *index) runs(key Key, e *entry) []run {
	if e.only.end != 0 {
		return []run{e.only}
	}
	return x.several[key]
}

func lengthOf(runs []run) uint32 {
	if len(runs) == 0 {
		return 0
	}
	return runs[len(runs)-1].end
}

// runAfter returns the index of the first run that ends after offset.
func runAfter(runs []run, offset uint32) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].end > offset })
}

// apply takes in a record that lies in a pack. Records give the same replicas in
// any order. Pack 0 is for a fact that was not logged.
func (x *index) apply(pack uint32, r record) {
	e, known := x.entries[r.key]
	if !known {
		e.state = rpc.Replica_GONE
	}
	if r.kind != kindDeleted && pack != 0 {
		e.records++
	}
	if r.serial > e.serial {
		x.empty(r.key, &e)
		e.serial, e.state = r.serial, rpc.Replica_GOOD
		x.replicas++
		x.newest = max(x.newest, r.serial)
	}
	switch {
	case r.serial < e.serial:
	case r.kind == kindDeleted:
		x.empty(r.key, &e)
		x.mark(&e, pack)
	case e.state == rpc.Replica_GONE:
	case r.kind == kindCorrupt:
		e.state = rpc.Replica_CORRUPT
		if pack != 0 {
			x.mark(&e, pack)
		}
	default:
		e.filed = e.filed || r.split > r.offset
		inFile := run{offset: r.offset, end: r.split, pack: pack, sums: r.position}
		inPack := run{r.split, r.end, pack, r.position + sumsSize(r.split-r.offset), r.position + sumsSize(r.end-r.offset)}
		x.setRuns(r.key, &e, x.overlay(x.overlay(x.runs(r.key, &e), inFile), inPack))
	}
	x.entries[r.key] = e
}

// empty makes an entry's replica gone.
func (x *index) empty(key Key, e *entry) {
	if e.state != rpc.Replica_GONE {
		x.replicas--
	}
	x.weigh(x.runs(key, e), -1)
	x.setRuns(key, e, nil)
	x.mark(e, 0)
	e.state, e.filed = rpc.Replica_GONE, false
}

func (x *index) mark(e *entry, pack uint32) {
	if e.markPack != 0 {
		x.live[e.markPack] -= markWeight
	}
	e.markPack = pack
	if pack != 0 {
		x.live[pack] += markWeight
	}
}

func (x *index) setRuns(key Key, e *entry, runs []run) {
	e.only = run{}
	if len(runs) > 1 {
		x.several[key] = runs
		return
	}
	delete(x.several, key)
	if len(runs) == 1 {
		e.only = runs[0]
	}
}

func (x *index) weigh(runs []run, sign int64) {
	for _, r := range runs {
		x.live[r.pack] += sign * r.weight()
		x.bytes += sign * int64(r.end-r.offset)
	}
}

// overlay puts a run in place of whatever covered its range.
func (x *index) overlay(runs []run, added run) []run {
	if added.end < lengthOf(runs) {
		added.end = floorChunk(added.end) // its last chunk has grown since
	}
	if added.offset >= added.end {
		return runs
	}
	first := runAfter(runs, added.offset)
	last := first
	for last < len(runs) && runs[last].offset < added.end {
		last++
	}
	pieces := make([]run, 0, 3)
	if first < last && runs[first].offset < added.offset {
		before := runs[first]
		before.end = added.offset
		pieces = append(pieces, before)
	}
	pieces = append(pieces, added)
	if first < last && runs[last-1].end > added.end {
		pieces = append(pieces, runs[last-1].from(added.end))
	}
	x.weigh(runs[first:last], -1)
	x.weigh(pieces, +1)
	return slices.Replace(runs, first, last, pieces...)
}

// forget notes that a record's pack is gone for good.
func (x *index) forget(r record) {
	if e, ok := x.entries[r.key]; ok && r.kind != kindDeleted && e.records > 0 {
		e.records--
		x.entries[r.key] = e
		x.prune(r.key)
	}
}

// prune drops a deletion that has nothing left to cancel.
func (x *index) prune(key Key) {
	if e := x.entries[key]; e.state == rpc.Replica_GONE && e.records == 0 {
		x.mark(&e, 0)
		delete(x.entries, key)
	}
}

// hasGap says whether some of a replica's records were lost.
func hasGap(runs []run) bool {
	var end uint32
	for _, r := range runs {
		if r.offset != end {
			return true
		}
		end = r.end
	}
	return false
}
