package delegation

import (
	"time"
)

const (
	maxHoldersOfDirectory = 1024
	// MaxHoldings bounds the delegations of one holder. A client evicts some before it has that many.
	MaxHoldings    = 32 << 10
	maxAllHoldings = 1 << 20

	// After a change, a directory is not granted to other clients for a pause. The pause
	// doubles each time that a change has to recall the directory.
	minPause = 250 * time.Millisecond
	maxPause = time.Minute
	// rememberedPauses is for how many pauses without a change a directory's pause is remembered.
	rememberedPauses = 8
	// maxWaitingReads is how many of others' queries wait for a directory's writer, before that loses it too.
	maxWaitingReads = 8
)

// directoryTree has the directories that are delegated or were lately, and all those above them.
// So a change to a tree finds the delegations in it without a search. Table.mu guards it.
type directoryTree struct {
	byID map[uint64]*directory
	// vacant has the directories that may be needed for nothing but their pause.
	vacant map[*directory]struct{}
	// linked has the holdings that cover a file with names in several directories.
	linked   map[*holding]struct{}
	holdings int
}

type directory struct {
	id       uint64
	parent   *directory
	children map[*directory]struct{}
	holdings map[*Holder]*holding

	pause     time.Duration
	changedAt time.Time
	// writer made every change since the directory was last quiet. It is nil if several clients did.
	writer *Holder
	// waitingReads counts the queries that have had to wait since then.
	waitingReads int
}

// holding is one holder's delegation of one directory.
type holding struct {
	holder *Holder
	dir    *directory
	// recalledBy is the notice that recalls it, or 0. It stays in the tree until that is obeyed, so that later edits wait too.
	recalledBy uint64
	// The last range of names that the holder got, and when it last got layouts. They only save sending the same again.
	sent      nameRange
	layoutsAt time.Time
	// sawLeased says that it has been sent a leased file since that range. Nobody tells it when the lease ends.
	sawLeased bool
	entered   int // how many of its subdirectories the holder has had to look up
}

// nameRange is a namespace.NameRange without its entries.
type nameRange struct {
	from, to string
	valid    bool
}

func (r nameRange) has(name string) bool {
	return r.valid && r.from <= name && (r.to == "" || name < r.to)
}

func newDirectoryTree() directoryTree {
	return directoryTree{byID: map[uint64]*directory{}, vacant: map[*directory]struct{}{}, linked: map[*holding]struct{}{}}
}

// place returns the last directory of a path from the root, and records where each of them is now.
func (t *directoryTree) place(path []uint64) (dir *directory) {
	for _, id := range path {
		parent := dir
		if dir = t.byID[id]; dir == nil {
			dir = &directory{id: id}
			t.byID[id] = dir
		}
		if dir.parent == parent {
			continue
		}
		t.detach(dir)
		if parent.children == nil {
			parent.children = map[*directory]struct{}{}
		}
		dir.parent, parent.children[dir] = parent, struct{}{}
	}
	return dir
}

func (t *directoryTree) detach(dir *directory) {
	if dir.parent != nil {
		delete(dir.parent.children, dir)
		t.vacant[dir.parent], dir.parent = struct{}{}, nil
	}
}

// visit calls do for a directory, which may be nil, and for all under it.
func (d *directory) visit(do func(*directory)) {
	if d == nil {
		return
	}
	do(d)
	for child := range d.children {
		child.visit(do)
	}
}

// mayGrant says whether a holder may have a directory that it does not have now.
func (t *directoryTree) mayGrant(h *Holder, id uint64, now time.Time) bool {
	if len(h.holdings) >= MaxHoldings || t.holdings >= maxAllHoldings {
		return false
	}
	dir := t.byID[id]
	return dir == nil || len(dir.holdings) < maxHoldersOfDirectory && (dir.writer == h || dir.isQuiet(now))
}

func (d *directory) isQuiet(now time.Time) bool {
	return now.Sub(d.changedAt) >= max(d.pause, minPause)
}

// noteChange notes a change by a holder, which may be nil. A client that writes alone
// keeps its directory, and clients that take turns all ask the namenode.
func (d *directory) noteChange(by *Holder, recallsOthers bool, now time.Time) {
	if d.isQuiet(now) {
		d.writer, d.waitingReads = by, 0
	} else if d.writer != by {
		d.writer = nil
	}
	if d.hasForgottenPause(now) {
		d.pause = 0
	}
	if recallsOthers {
		d.pause = min(max(2*d.pause, minPause), maxPause)
	}
	d.changedAt = now
}

// noteWaitingReader is told what a query that must wait has read. While a writer keeps
// its directory, each such query costs the writer a message, and the reader a round trip.
func (t *directoryTree) noteWaitingReader(read []uint64) {
	for _, id := range read {
		dir := t.byID[id]
		if dir == nil || dir.writer.held(id) == nil {
			continue
		}
		if dir.waitingReads++; dir.waitingReads >= maxWaitingReads {
			dir.writer.held(id).recall()
			dir.writer = nil
		}
	}
}

func (d *directory) hasForgottenPause(now time.Time) bool {
	return now.Sub(d.changedAt) >= rememberedPauses*max(d.pause, minPause)
}

// hold returns a holder's holding of a directory, which it makes or revives if need be.
func (t *directoryTree) hold(h *Holder, path []uint64) *holding {
	dir := t.place(path)
	held := dir.holdings[h]
	if held == nil {
		if dir.holdings == nil {
			dir.holdings = map[*Holder]*holding{}
		}
		if h.holdings == nil {
			h.holdings = map[uint64]*holding{}
		}
		held = &holding{holder: h, dir: dir}
		dir.holdings[h], h.holdings[dir.id] = held, held
		t.holdings++
	}
	held.recalledBy = 0
	return held
}

// held returns a holder's holding of a directory, or nil if there is none or it is being recalled. The holder may be nil.
func (h *Holder) held(dir uint64) *holding {
	if h == nil || h.holdings[dir] == nil || h.holdings[dir].recalledBy != 0 {
		return nil
	}
	return h.holdings[dir]
}

// recall queues a recall, unless there has been one, and returns it.
func (held *holding) recall() awaited {
	h := held.holder
	if held.recalledBy == 0 {
		*held = holding{holder: h, dir: held.dir, recalledBy: h.queue(notice{recall: held.dir.id}).notice}
		h.recalled = append(h.recalled, recalledHolding{held, held.recalledBy})
	}
	return awaited{h, held.recalledBy}
}

// markLinked adds all holdings of a directory to linked.
func (t *directoryTree) markLinked(id uint64) {
	if dir := t.byID[id]; dir != nil {
		for _, held := range dir.holdings {
			t.linked[held] = struct{}{}
		}
	}
}

// release forgets a holding that its holder can no longer use.
func (t *directoryTree) release(held *holding) {
	delete(held.dir.holdings, held.holder)
	delete(held.holder.holdings, held.dir.id)
	delete(t.linked, held)
	t.vacant[held.dir] = struct{}{}
	t.holdings--
}

func (t *directoryTree) sweep(now time.Time) {
	for dir := range t.vacant {
		switch {
		case len(dir.holdings) > 0 || len(dir.children) > 0:
			delete(t.vacant, dir)
		case dir.hasForgottenPause(now):
			t.detach(dir)
			delete(t.vacant, dir)
			delete(t.byID, dir.id)
		}
	}
}
