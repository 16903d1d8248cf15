package delegation

import (
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
)

const (
	// overdueAfter is how long a holder may leave an urgent notice unanswered, and still renew its
	// timer. So a holder delays a reply for at most this and Lifetime together.
	overdueAfter = 250 * time.Millisecond
	// banTime is how long a holder gets nothing after its timer ran out on a waiting
	// reply, or after its overdue answers have added up to a Lifetime.
	banTime = 30 * time.Second
	// idleTime is how long a holder keeps its delegations after its timer has run out. It cannot
	// use them meanwhile, but one late renewal does not cost it all that it knows.
	idleTime = 5 * time.Second
)

// Holder is a client's stream, as far as delegations go. Every stream has one, even if it never holds any.
type Holder struct {
	table  *Table
	outbox outbox

	// Table.mu guards the rest.
	seen        uint64    // how many notices it has obeyed
	expires     time.Time // when it can no longer use a delegation
	bannedUntil time.Time
	closed      bool
	holdings    map[uint64]*holding // by directory
	recalled    []recalledHolding   // that it may still be using, oldest first

	// urgent has the notices that replies have been waiting for, oldest first.
	urgent []urgentNotice
	parked []*parked   // the replies that wait for it now
	timer  *time.Timer // fires at expires, while replies are parked
	// lateBy adds up the waits for its overdue answers. It starts again after a banTime with none.
	lateBy time.Duration
	lateAt time.Time // of the last such answer
}

type recalledHolding struct {
	*holding
	notice uint64
}

type urgentNotice struct {
	notice uint64
	since  time.Time
}

// NewHolder returns the holder for a new stream. Close it when the stream ends.
func (t *Table) NewHolder() *Holder {
	return &Holder{table: t, outbox: outbox{ready: wake.New()}}
}

// Close says that the stream has ended. The client may not know that yet, so its timer is still waited for.
func (h *Holder) Close() {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	h.closed = true
	h.outbox.discard()
}

// Hear takes a report, but for its request to renew. It never waits for the log or for another client.
func (h *Holder) Hear(report *rpc.HolderReport) {
	t, now := h.table, time.Now()
	t.mu.Lock()
	h.seen = max(h.seen, min(report.Seen, h.outbox.queued))
	if report.Leaving {
		h.expires, h.closed = time.Time{}, true
	}
	if len(h.urgent) > 0 && h.urgent[0].notice <= h.seen {
		h.noteAnswer(now.Sub(h.urgent[0].since), now)
	}
	for len(h.urgent) > 0 && h.urgent[0].notice <= h.seen {
		h.urgent = h.urgent[1:]
	}
	for ; len(h.recalled) > 0 && h.recalled[0].notice <= h.seen; h.recalled = h.recalled[1:] {
		if oldest := h.recalled[0]; oldest.recalledBy == oldest.notice { // and not granted again since
			t.tree.release(oldest.holding)
		}
	}
	for _, dir := range report.Evicted {
		if held := h.holdings[dir]; held != nil {
			held.recall()
		}
	}
	released := h.unpark(now)
	t.mu.Unlock()
	t.release(released)
}

// Renew restarts the holder's timer, if it may have that. The report must have come at the given time,
// and a majority must have confirmed the leader since.
func (h *Holder) Renew(report *rpc.HolderReport, received time.Time) {
	t := h.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.closed || received.Before(h.bannedUntil) || len(h.urgent) > 0 && received.Sub(h.urgent[0].since) > overdueAfter {
		return
	}
	h.expires = received.Add(Lifetime)
	t.holders[h] = struct{}{}
	t.inUse.Store(true)
	h.outbox.renew(report.Renew)
}

// isActive says whether the holder may be granted anything. The caller holds Table.mu, as for all methods below.
func (h *Holder) isActive(now time.Time) bool {
	keepsUp := !h.outbox.isFull() && len(h.recalled) < MaxHoldings
	return keepsUp && !h.closed && now.Before(h.expires) && !now.Before(h.bannedUntil)
}

// noteAnswer bans a holder that keeps answering late, but just before its timer would run out.
func (h *Holder) noteAnswer(waited time.Duration, now time.Time) {
	if waited <= overdueAfter || !now.Before(h.expires) {
		return
	}
	if now.Sub(h.lateAt) >= banTime {
		h.lateBy = 0
	}
	h.lateBy, h.lateAt = h.lateBy+waited, now
	if h.lateBy > Lifetime {
		h.bannedUntil = now.Add(banTime)
	}
}

func (h *Holder) isGone(now time.Time) bool {
	keep := idleTime
	if h.closed || now.Before(h.bannedUntil) {
		keep = 0
	}
	return now.Sub(h.expires) >= keep
}

func (h *Holder) queue(n notice) awaited { return awaited{h, h.outbox.add(n, h.closed)} }

// hurry asks the holder to report as soon as it has obeyed a notice.
func (h *Holder) hurry(notice uint64, now time.Time) {
	if len(h.urgent) == 0 || h.urgent[len(h.urgent)-1].notice < notice {
		h.urgent = append(h.urgent, urgentNotice{h.outbox.queued, now})
		h.outbox.hurry()
	}
}

// timerFired releases the replies that have waited in vain, or waits on if the timer has been renewed.
func (h *Holder) timerFired() {
	t, now := h.table, time.Now()
	t.mu.Lock()
	if len(h.parked) > 0 && !now.Before(h.expires) {
		h.bannedUntil = now.Add(banTime)
		t.metrics.missed.Inc()
	}
	released := h.unpark(now)
	t.mu.Unlock()
	t.release(released)
}

// unpark has each reply that is parked here go on waiting wherever it must. It returns those that need not.
func (h *Holder) unpark(now time.Time) (released []*parked) {
	waiting := h.parked
	h.parked = nil
	for _, p := range waiting {
		if !p.parkAtNextHolder(now) {
			released = append(released, p)
		}
	}
	return released
}

func (h *Holder) park(p *parked, now time.Time) {
	h.parked = append(h.parked, p)
	switch {
	case h.timer == nil:
		h.timer = time.AfterFunc(h.expires.Sub(now), h.timerFired)
	case len(h.parked) == 1:
		h.timer.Reset(h.expires.Sub(now))
	}
}
