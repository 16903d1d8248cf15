package store

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
)

const (
	// compactDelay lets a burst of deletions end before what is left gets copied.
	compactDelay = time.Second
	// moveSize is how much compaction adds to one commit, which writers may share.
	moveSize = 512 << 10
	// However short of room a disk is, a pack must have this many dead bytes, and this share of them.
	// That is more than the padding that compaction itself leaves, and it bounds what is copied for a byte.
	leastDead      = 16 * pageSize
	leastDeadShare = 1.0 / 32
)

// compactor frees the space of deleted records. It commits again what is live in a pack that
// is wasteful, and then removes the pack. One goroutine runs it, and any may call request.
type compactor struct {
	volume    *volume
	wanted    wake.Signal
	requested atomic.Bool // a round is on its way

	// What one round tells the next.
	activeEnd int              // where the active pack ended
	stuck     map[uint32]int64 // packs with something unreadable, and their weight then
}

// run also keeps a spare pack ready. It sleeps while nothing is committed.
func (c *compactor) run() {
	v := c.volume
	var due <-chan time.Time
	for {
		select {
		case <-v.upkeep.quit:
			return
		case <-v.log.needsSpare:
			v.renewPacks()
		case <-c.wanted:
			due = time.After(compactDelay)
		case <-due:
			c.requested.Store(false)
			c.round()
		}
	}
}

// request asks for a round soon.
func (c *compactor) request() {
	if !c.requested.Swap(true) {
		c.wanted.Raise()
	}
}

// round compacts the wasteful packs, the emptiest first: they need the
// least room, and the dead need none.
func (c *compactor) round() {
	v := c.volume
	c.retireIfWasteful()
	v.sealRetired()
	for _, number := range c.wastefulPacks() {
		select {
		case <-v.upkeep.quit:
			return
		default:
		}
		if !c.hasRoomFor(number) {
			continue
		}
		if err := c.compact(number); err != nil {
			if v.err() == nil {
				c.request() // there may be room later
			}
			return
		}
		v.renewPacks()
	}
}

// retireIfWasteful lets an active pack be compacted once it is idle and
// wasteful. It also gives back zeros that far outweigh all that the disk holds.
func (c *compactor) retireIfWasteful() {
	v := c.volume
	l := &v.log
	l.writing.Lock()
	defer l.writing.Unlock()
	p := l.active
	if p != nil && p.end != c.activeEnd {
		c.activeEnd = p.end
		c.request()
		return
	}
	v.mu.Lock()
	ample := max(v.minPack, 4*int(v.index.bytes))
	wasteful := p != nil && (p.size > ample || p.end >= v.minPack/4 && isWasteful(v.index.live[p.number], int64(p.end), v.tolerableShare()))
	v.mu.Unlock()
	if wasteful {
		v.retire(0)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if spare := l.spare; spare != nil && spare.size > ample {
		spare.size = v.minPack
		_ = v.writeError(spare.file.Truncate(int64(spare.size)))
	}
}

// tolerableShare returns the share of a pack that may be dead. It is a half while the disk has
// as much room as its packs take, and falls with the room. The caller holds volume.mu.
func (v *volume) tolerableShare() float64 {
	packs := int64(1)
	for _, size := range v.sealed {
		packs += size
	}
	return max(float64(v.space.room.Load())/float64(2*packs), leastDeadShare)
}

func isMostlyDead(live, size int64) bool { return 2*live < size }

func isWasteful(live, size int64, tolerableShare float64) bool {
	return isMostlyDead(live, size) || size-live >= leastDead && float64(size-live) > tolerableShare*float64(size)
}

// hasRoomFor keeps a pack that is mostly live from using up the headroom, where deletions are logged.
func (c *compactor) hasRoomFor(number uint32) bool {
	v := c.volume
	v.mu.Lock()
	live, size := v.index.live[number], v.sealed[number]
	v.mu.Unlock()
	return isMostlyDead(live, size) || v.measure() == nil && v.space.unreserved.Load() >= live+int64(v.minPack)
}

func (c *compactor) wastefulPacks() []uint32 {
	v := c.volume
	v.mu.Lock()
	defer v.mu.Unlock()
	live, tolerable := v.index.live, v.tolerableShare()
	numbers := slices.DeleteFunc(slices.Collect(maps.Keys(v.sealed)), func(number uint32) bool {
		weight, stuck := c.stuck[number]
		return !isWasteful(live[number], v.sealed[number], tolerable) || stuck && weight == live[number]
	})
	slices.SortFunc(numbers, func(a, b uint32) int { return cmp.Or(cmp.Compare(live[a], live[b]), cmp.Compare(a, b)) })
	return numbers
}

// compact commits again what is live in a sealed pack, and removes the pack once
// the index needs nothing of it.
func (c *compactor) compact(number uint32) error {
	v := c.volume
	if err := v.err(); err != nil {
		return err
	}
	p, _, err := v.readPack(number)
	if err != nil {
		return v.writeError(err)
	}
	_ = p.file.Close()
	if err := v.evacuate(p); err != nil {
		return err
	}
	v.mu.Lock()
	live := v.index.live[number]
	v.mu.Unlock()
	if live > 0 {
		c.stuck[number] = live
		return nil
	}
	if err := v.removeFile(fileID{pack: number}); err != nil {
		return err
	}
	// The deletions that cancel its records must outlast them.
	if err := v.syncDir(packsName); err != nil {
		return v.fail(err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range p.records {
		v.index.forget(r)
	}
	delete(v.sealed, number)
	delete(v.index.live, number)
	delete(c.stuck, number)
	c.request()
	return nil
}

func (v *volume) evacuate(p *pack) error {
	var changes []change
	size := 0
	seen := map[Key]bool{}
	for _, r := range p.records {
		if seen[r.key] {
			continue
		}
		seen[r.key] = true
		for c := range v.survivors(p.number, r.key) {
			changes = append(changes, c)
			if size += recordSize + c.payloadSize(); size < moveSize {
				continue
			}
			if err := v.commit(changes...); err != nil {
				return err
			}
			changes, size = changes[:0], 0
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return v.commit(changes...)
}

// survivors yields what a replica needs of a pack. Checksums move with their
// bytes, so damage stays plain to see.
func (v *volume) survivors(number uint32, key Key) iter.Seq[change] {
	return func(yield func(change) bool) {
		v.mu.Lock()
		e := v.index.entries[key]
		var runs []run
		for _, r := range v.index.runs(key, &e) {
			if r.pack == number {
				runs = append(runs, r)
			}
		}
		v.mu.Unlock()
		if e.markPack == number {
			mark := change{record: record{key: key, serial: e.serial, kind: kindCorrupt}}
			if e.state == rpc.Replica_GONE {
				mark.kind = kindDeleted
			}
			if !yield(mark) {
				return
			}
		}
		for _, r := range runs {
			c := change{record: record{key: key, serial: e.serial, kind: kindBytes, offset: r.offset, split: r.offset, end: r.end}}
			if r.inFile() {
				c.split = r.end
			}
			read := func() error { return v.readPayload(&c, r) }
			if err := read(); err != nil && v.confirmDamage(key, e.serial, read) != nil {
				continue
			}
			if !yield(c) {
				return
			}
		}
	}
}

// readPayload adds to a change what a run has in its pack.
func (v *volume) readPayload(c *change, r run) error {
	sums := make([]byte, sumsSize(r.end-r.offset))
	if err := v.readFile(fileID{pack: r.pack}, sums, r.sums); err != nil {
		return err
	}
	if !r.inFile() {
		data := make([]byte, r.end-r.offset)
		if err := v.readFile(fileID{pack: r.pack}, data, r.data); err != nil {
			return err
		}
		c.data = append(c.data, data...)
	}
	c.sums = append(c.sums, sums...)
	return nil
}
