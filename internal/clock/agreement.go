package clock

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfs/rpc"
)

// Node names the owner of a clock.
type Node struct {
	Role rpc.Role
	Name string
}

// Agreement finds the time that the largest group of nodes agree on. This node is one
// of them, and its group wins a tie. The zero value knows only this node's clock.
type Agreement struct {
	outcome atomic.Pointer[outcome]

	mu     sync.Mutex // guards others
	others map[Node]Reading
}

// outcome is what this node's clock and the agreed one showed at the last vote.
type outcome struct{ own, agreed Reading }

// Hear notes what another node's clock shows now. It ignores 0, which an older node sends.
// It returns true if the node is new or its clock has jumped. The caller should then call Vote.
func (a *Agreement) Hear(node Node, shown int64) (changed bool) {
	if shown == 0 {
		return false
	}
	reading := Read(shown)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.others == nil {
		a.others = map[Node]Reading{}
	}
	last, known := a.others[node]
	a.others[node] = reading
	return !known || !reading.Agrees(last)
}

// Vote works out the agreed time again, without the nodes that have been silent for too long.
// It says whether the agreed clock or this node's own has jumped since the last vote.
func (a *Agreement) Vote(silence time.Duration) (jumped bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(a.others, func(_ Node, r Reading) bool { return now.Sub(r.taken) > silence })
	offsets := []time.Duration{0}
	for _, reading := range a.others {
		offsets = append(offsets, reading.Offset(now))
	}
	next := &outcome{own: Reading{now.UnixNano(), now}, agreed: Reading{now.Add(agreedOffset(offsets)).UnixNano(), now}}
	last := a.outcome.Swap(next)
	return last != nil && (!next.own.Agrees(last.own) || !next.agreed.Agrees(last.agreed))
}

// agreedOffset returns the median of the largest group of offsets that agree, or 0
// if this node's own offset of 0 is in that group.
func agreedOffset(offsets []time.Duration) (agreed time.Duration) {
	slices.Sort(offsets)
	largest, first := 0, 0
	for last, offset := range offsets {
		for offset-offsets[first] > Tolerance {
			first++
		}
		group := offsets[first : last+1]
		if group[0] <= 0 && offset >= 0 && len(group) >= largest {
			agreed, largest = 0, len(group)
		} else if len(group) > largest {
			agreed, largest = group[len(group)/2], len(group)
		}
	}
	return agreed
}

// Now returns the agreed time. That is this node's own time, unless it differs by more than Tolerance.
func (a *Agreement) Now() time.Time {
	now := time.Now()
	return now.Round(0).Add(a.correction(now))
}

// Correction returns what Now adds to this node's own clock.
func (a *Agreement) Correction() time.Duration { return a.correction(time.Now()) }

func (a *Agreement) correction(now time.Time) time.Duration {
	if last := a.outcome.Load(); last != nil {
		if offset := last.agreed.Offset(now); offset.Abs() > Tolerance {
			return offset
		}
	}
	return 0
}

// Offset returns how far another node's clock is ahead of the agreed one.
func (a *Agreement) Offset(node Node) (ahead time.Duration, known bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	reading, known := a.others[node]
	return reading.Offset(now) - a.correction(now), known
}
