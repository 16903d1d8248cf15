package delegation

import (
	"slices"
	"time"

	"dfs/nn/namespace"
)

// awaited is a notice, by its number on a holder's stream.
type awaited struct {
	holder *Holder
	notice uint64
}

// isOpen says that the holder may still be using what the notice takes back. The caller holds Table.mu.
func (a awaited) isOpen(now time.Time) bool {
	return a.holder.seen < a.notice && now.Before(a.holder.expires)
}

// openNotices collects open notices. It keeps only the latest of each holder, which obeys them in order.
type openNotices struct {
	now    time.Time
	latest map[*Holder]uint64
}

func (o *openNotices) add(notices ...awaited) {
	for _, a := range notices {
		if !a.isOpen(o.now) {
			continue
		}
		if o.latest == nil {
			o.latest = map[*Holder]uint64{}
		}
		o.latest[a.holder] = max(o.latest[a.holder], a.notice)
	}
}

// anyBut says whether a holder other than the given one has an open notice.
func (o *openNotices) anyBut(h *Holder) bool {
	_, has := o.latest[h]
	return len(o.latest) > 1 || len(o.latest) == 1 && !has
}

// without returns the notices of all holders but one, which may be nil.
func (o *openNotices) without(h *Holder) (notices []awaited) {
	for holder, notice := range o.latest {
		if holder != h {
			notices = append(notices, awaited{holder, notice})
		}
	}
	return notices
}

// unsettled says, for what recent edits have changed, which notices must be obeyed before anyone may see that.
type unsettled struct {
	inodes map[uint64][]awaited
	trees  map[uint64][]awaited // for everything under a directory
	all    []awaited
}

func newUnsettled() unsettled {
	return unsettled{inodes: map[uint64][]awaited{}, trees: map[uint64][]awaited{}}
}

func (u *unsettled) isEmpty() bool { return len(u.inodes)+len(u.trees)+len(u.all) == 0 }

// of returns the open notices of the edits that a footprint has read.
func (u *unsettled) of(f *namespace.Footprint, now time.Time) openNotices {
	open := openNotices{now: now}
	open.add(u.all...)
	for _, of := range []struct {
		notices map[uint64][]awaited
		read    []uint64
	}{{u.inodes, f.Read}, {u.trees, f.Above}} {
		switch {
		case len(of.notices) == 0:
		case f.ReadAll:
			for _, notices := range of.notices {
				open.add(notices...)
			}
		default:
			for _, id := range of.read {
				open.add(of.notices[id]...)
			}
		}
	}
	return open
}

func (u *unsettled) sweep(now time.Time) {
	isOpen := func(a awaited) bool { return a.isOpen(now) }
	for _, byInode := range []*map[uint64][]awaited{&u.inodes, &u.trees} {
		left := map[uint64][]awaited{} // a new map, because one never shrinks
		for id, notices := range *byInode {
			if slices.ContainsFunc(notices, isOpen) {
				left[id] = notices
			}
		}
		*byInode = left
	}
	if !slices.ContainsFunc(u.all, isOpen) {
		u.all = nil
	}
}

// Wait is what a reply must wait for. The zero value is nothing.
type Wait struct {
	table   *Table
	notices []awaited
}

// waitFor returns the wait of a reply that goes to a holder, which may be nil. That holder
// is not waited for, because it obeys its notices before it reads the reply.
func (t *Table) waitFor(open openNotices, recipient *Holder) Wait {
	return Wait{t, open.without(recipient)}
}

// IsNone says that the reply may be sent at once.
func (w Wait) IsNone() bool { return len(w.notices) == 0 }

// Then calls release when the wait is over: at once, or else from another goroutine. Release must not wait.
func (w Wait) Then(release func()) {
	if w.IsNone() {
		release()
		return
	}
	t, now := w.table, time.Now()
	p := &parked{since: now, release: release}
	t.mu.Lock()
	for _, a := range w.notices {
		// A holder whose timer has run out gets the notice before its next renewal, so it is never waited for again.
		if a.isOpen(now) {
			p.notices = append(p.notices, a)
			a.holder.hurry(a.notice, now)
		}
	}
	waits := p.parkAtNextHolder(now)
	t.mu.Unlock()
	if !waits {
		release()
	}
}

// parked is a reply that waits. It is listed at one holder at a time.
type parked struct {
	notices []awaited // that were open when it last looked
	since   time.Time
	release func()
}

// parkAtNextHolder returns false if no notice is open any more. The caller holds Table.mu.
func (p *parked) parkAtNextHolder(now time.Time) bool {
	for ; len(p.notices) > 0; p.notices = p.notices[1:] {
		if next := p.notices[0]; next.isOpen(now) {
			next.holder.park(p, now)
			return true
		}
	}
	return false
}

// release lets replies go. The caller does not hold mu.
func (t *Table) release(replies []*parked) {
	for _, p := range replies {
		t.metrics.waits.Observe(time.Since(p.since).Seconds())
		p.release()
	}
}
